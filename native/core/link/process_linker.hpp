#pragma once

#include "link/device_points.hpp"
#include "link/due_points.hpp"
#include "link/linker.hpp"
#include "link/meetings.hpp"
#include "link/stream_rules.hpp"

namespace longpole {

// Where each open flow between threads began, by its id.
using Flows = FlatMap<std::shared_ptr<Anchor>>;

// Goes through one process in order of time, and writes each point with the edges into it.
class ProcessLinker {
 public:
  ProcessLinker(Scribe& scribe, Pools& pools, Flows& flows, WakeUps& wake_ups,
                SharedGpus& shared_gpus, ProcessInput input);
  ~ProcessLinker();

  // Writes the points up to and at `until`. Gives the time of the next, or kNever.
  Time run(Time until);

  std::array<Time, kEdgeKinds> typical_lags() { return device_.typical_lags(); }

 private:
  // Where a thread let others go on. Any number of them may.
  struct Release {
    std::shared_ptr<Anchor> anchor;
    // Where the main thread then waited for them, and until when.
    int32_t asker = kUntraced;
    Time until = kLongAgo;
  };

  [[gnu::noinline]] bool run_ahead(Time until);
  [[gnu::noinline]] void run_device(Time before);
  void take_next(Time time, Time until);
  void start_spans(Time next_other);
  // Whether it is too late to guess who started it.
  bool has_started(const Thread& thread) const {
    return stated_.handoffs || thread.first != kNever;
  }
  bool is_plain(const Thread& thread) const;
  bool may_call_simply(const Thread& thread) const;
  static bool is_simple_call(const Thread& thread, const HostRow& row, Time last);
  template <bool runs_ahead>
  bool make_simple_calls(Time next_other);
  [[gnu::noinline]] void open_simple_call(Thread& thread, const HostRow& row, int32_t context);
  void rest_after(Thread& thread, const SpanRow& call, Time between);
  void note_ended_call(const Thread& thread, const SpanRow& call);
  void end_simple_call(Thread& thread, Time time);
  OpenSpan& open_span(Thread& thread, const HostRow& row, int32_t context, bool found_queue_full);
  [[gnu::noinline]] void start_span(HostRow& row, Time alone_until);
  bool is_calm(const Thread& thread, const HostRow& row) const;
  bool ends_calmly(const Thread& thread, const SpanRow& span, Role role) const;
  void pass(Thread& thread, const HostRow& row, int32_t context, int32_t out);
  [[gnu::noinline]] void find_sources(Thread& thread, const HostRow& row);
  [[gnu::noinline]] void find_end_sources(Thread& thread, const OpenSpan& open);
  int32_t enter(int32_t parent, const HostRow& row);
  [[gnu::noinline]] void learn_statements(Time until);
  bool may_be_awaited(const Work* work) const;
  void start_work(Time alone_until);
  [[gnu::noinline]] void start_unusual_work(const WorkRef& work);
  void end_work();
  [[gnu::noinline]] void start_flow();
  [[gnu::noinline]] void take_due();
  [[gnu::noinline]] void take_due_of(Thread& thread, const Due<Thread>& due);
  void end_span(Thread& thread, OpenSpan& open, Time time);
  void wake(Thread& thread, Time time, int64_t flow, bool is_delegated);
  void resume(Thread& thread, const HostRow& row);
  void go_on(Thread& thread, Time until);
  void take_release(Thread& thread, Time time, int64_t flow, bool was_idle);
  void meet(Thread& thread, const OperationRow& row);
  void arrive(Thread& thread, const OperationRow& row);
  void await(Thread& thread, const OperationRow& first);
  [[gnu::noinline]] void add_awaited(Thread& thread, Time time);
  ThreadCall thread_call(const SpanRow& span) const {
    const bool may_be = stated_.handoffs && span.kind == Kind::FUNCTION;
    return may_be ? scribe_.thread_call(span) : ThreadCall::NONE;
  }
  bool queues_callback(const SpanRow& span) const {
    return stated_.waits && scribe_.thread_call(span) == ThreadCall::QUEUES_CALLBACK;
  }
  Time make_call(Thread& thread, HostRow& row, int32_t context);
  [[gnu::noinline]] void await_polled(Thread& thread, HostRow& first);
  void await_found_done(Thread& thread, HostRow& first);
  [[gnu::noinline]] void await_retried(Thread& thread, HostRow& first);
  void add_waits(Thread& thread, Time time, bool call_ends);
  [[gnu::noinline]] void note_full_queue(const SpanRow& stall);
  void explain_long_call(const Thread& thread, const OpenSpan& call);
  void explain_silence(const Thread& thread, Time time);
  int32_t place(Anchor* anchor, Time time) {
    return anchor ? anchor->place(scribe_, time) : kNoSlot;
  }
  void write(Thread& thread, Time time, int64_t span, Side side, int32_t out, bool opaque = false);
  void write_plain(Thread& thread, NewPoint point);
  void note_activity(Thread& thread);
  void move_on(Thread& thread, Time time, int64_t span);
  [[gnu::noinline]] void write_point(Thread& thread, Time time, int64_t span, Side side,
                                     int32_t out, bool opaque);
  [[gnu::noinline]] Anchor* start_rank_waits(Thread& thread, const HostRow& row);
  bool end_rank_waits(Thread& thread, Time time, int64_t span, Side side);
  Thread* thread_for(const SpanRow& span);

  void watch_threads(const std::vector<int32_t>& tracks);
  bool is_in_runtime(const Thread& thread, Time time) const;
  bool follows_wake_ups(const Thread& thread, Time time) const;
  [[gnu::noinline]] void find_rare_rows();
  [[gnu::noinline]] void take_cpu_state(Time time);
  void start_cpu_span(Thread& thread, const SpanRow& span);
  void wake_another(Thread& thread, const OperationRow& waking);
  void be_woken(Thread& thread, const OperationRow& wakening);
  void write_unseen(Thread& thread, Time time, Anchor* anchor);
  [[gnu::noinline]] void drop_refuted_guesses(Thread& thread, Time time);
  void divide(Thread& thread, Time time, Time since);

  Scribe& scribe_;
  Pools& pools_;
  Flows& flows_;
  WakeUps& wake_ups_;
  Stated stated_;
  Ports ports_;
  RecentMap<Release> releases_{1 << 14};
  Meetings meetings_;
  Lookahead lookahead_;
  Streams streams_;
  StreamRules rules_;
  DevicePoints device_;
  std::vector<Thread> threads_;
  ByTrack<Thread*> thread_of_;
  Handoffs handoffs_;
  bool hides_syncs_;
  Time gpu_unused_until_, sched_end_;
  DuePoints<Thread> due_;  // at one time, the innermost span first
  DuePoints<Work> running_;
  bool may_run_ahead_;
  int64_t rows_at_hand_ = 0;  // until the lookahead is filled again
  Time next_flow_ = kNever, next_cpu_state_ = kNever, next_rare_ = kNever;
  std::vector<WorkRef> works_;  // of the call being made
  std::vector<Edge> edges_;
  std::vector<Export> exports_;        // of the next point
  const HostRow* starting_ = nullptr;  // likewise
  int32_t starting_context_ = kUntraced;
  std::vector<Awaited> awaited_;
  std::shared_ptr<Anchor> ended_wait_;  // keeps its slot until the point is written
  Thread* active_ = nullptr;
  int64_t started_ = 0;
  Time first_point_ = kNever;
  FlatMap<Thread*> watched_;     // by the track beside it
  std::deque<Thread> unmarked_;  // those that have only such a track
  std::vector<Part> parts_;
  bool queues_callbacks_ = false;
};

}  // namespace longpole
