#pragma once

#include "link/graph_edges.hpp"
#include "link/streams.hpp"

namespace longpole {

// CUDA's and HIP's rules of order, applied as the host makes its calls: what GPU work waits for,
// and what a call waits for. Where the trace does not say, call order and timing decide.
class StreamRules {
 public:
  StreamRules(Scribe& scribe, Streams& streams, Stated stated, int64_t queue_depth)
      : scribe_(scribe), streams_(streams), stated_(stated), queue_depth_(queue_depth) {}

  // Takes a stream's flags or a graph's edge.
  void learn(const OperationRow& statement);

  // Queues a call's work. Gives the time at which the call hands it over.
  Time submit(Caller& caller, const SpanRow& span, const Call& call,
              const std::vector<WorkRef>& works, Dependencies& host_waits);
  // The same for a short call that names no stream, and whose one operation starts after it.
  void submit_simply(Caller& caller, const SpanRow& span, int32_t context, const WorkRef& work,
                     Dependencies& host_waits);
  [[gnu::noinline]] void record_event(Caller& caller, Call& call);
  [[gnu::noinline]] void wait_event(Caller& caller, const Call& call);

  [[gnu::noinline]] void queue_callback(const Call& call);

  // Each adds what the host waits for in `span`.
  [[gnu::noinline]] void sync_event(const SpanRow& span, const Call& call,
                                    Dependencies& host_waits);
  [[gnu::noinline]] void sync_stream(Caller& caller, const SpanRow& span, const Call& call,
                                     Dependencies& host_waits);
  [[gnu::noinline]] void sync_device(const Caller& caller, const SpanRow& span, const Call& call,
                                     Dependencies& host_waits);
  [[gnu::noinline]] void free_memory(const SpanRow& span, int32_t context,
                                     Dependencies& host_waits);
  void must_wait(const SpanRow& span, Dependencies dependencies, Dependencies& host_waits);
  // The work that a query saw to be complete.
  Dependencies found_done(const Call& query);
  // The work that ended last, by this time, of those that a host callback waited for.
  [[gnu::noinline]] WorkRef last_called_back(Time time);
  // The work, marked by a record or last in its stream, that ends first after `from`, by `until`.
  WorkRef work_ending_in(Time from, Time until) const;
  // `span` is the outermost call, which may be what blocks for work that a nested one submits.
  void block_for(const SpanRow& span, const WorkRef& work, Dependencies& host_waits);

 private:
  void queue(Caller& caller, const WorkRef& work);
  [[gnu::noinline]] void take_held(Stream& stream, Work& work);
  void note_use(Caller& caller, Stream& stream);
  void count_outlasting(const SpanRow& span, const Work& work) {
    const bool outlasts = work.end() - span.end() <= kRounding;
    launches_outlasting_work_ = outlasts ? launches_outlasting_work_ + 1 : 0;
  }
  void link_graph(const std::vector<WorkRef>& nodes);
  [[gnu::noinline]] void link_branches(const std::vector<WorkRef>& nodes, Stream& home);
  Stream* stream_of(const Call& call);
  bool has_stated_order(const std::vector<WorkRef>& works, const Stream& home);
  [[gnu::noinline]] void link_nodes(const std::vector<WorkRef>& nodes, Stream& home);
  void count_action(Stream& stream);
  Dependencies awaited_in(const Stream& stream, Evidence evidence);
  int32_t synced_device(const Caller& caller, const SpanRow& span, const Call& call);
  int32_t blocking_hypothesis(const Stream& one, const Stream& other);
  [[gnu::noinline]] Dependencies default_stream_waits(const Stream& stream);
  bool has_turn_to_await(const Stream& stream) const {
    return stream.last_action < last_turn_ && stream.may_take_turns();
  }
  [[gnu::noinline]] void order_with_default_stream(Work& work);
  [[gnu::noinline]] void queue_marker(Stream& stream);
  void order_with_engine(const Caller& caller, Work& work);
  [[gnu::noinline]] void resolve_blind_waits(std::vector<BlindWait>& waits, Work& work);
  void fill_queue(Stream& stream, const SpanRow& span, bool found_full, const WorkRef& work,
                  Dependencies& host_waits);
  std::optional<Evidence> stated_stall(Stream& stream, const SpanRow& span, bool found_full,
                                       const Work& finished, int64_t queued_at_start);
  bool resolve_blind_wait(const BlindWait& wait, Work& work);
  [[gnu::noinline]] void suppose(Work& work, const WorkRef& source, EdgeKind kind,
                                 int32_t hypothesis);
  bool find_recorded(const Call& call, Dependencies& captured);
  BlindWait blind_wait(const Call& call);

  Scribe& scribe_;
  Streams& streams_;
  Stated stated_;
  GraphEdges graph_edges_;
  int64_t queue_depth_;
  int64_t actions_ = 0;
  int64_t last_turn_ = 0;                    // the last action of a stream that may take turns
  int64_t launches_outlasting_work_ = 0;     // in a row
  std::vector<Stream*> recent_;              // of all threads, latest first
  RecentMap<Dependencies> events_{1 << 16};  // no record says that one is gone
  std::deque<WorkRef> called_back_;
  FlatMap<const Stream*> usual_streams_;  // by the context of an event sync
  // Latest first; each has the last work of its thread's recent streams.
  std::deque<std::vector<WorkRef>> records_;
  bool last_record_is_claimed_ = false;
};

}  // namespace longpole
