#pragma once

#include <deque>

#include "link/by_track.hpp"
#include "link/feed.hpp"
#include "link/host_rows.hpp"
#include "link/launch_order.hpp"

namespace longpole {

constexpr Time kLongestPollInterval = 20 * kMillisecond;

// Reads a process some rows ahead of the linker. By the time a call is made, it is known which GPU
// work it launches, when that work runs, and how long each thread stays silent.
class Lookahead {
 public:
  Lookahead(const Scribe& scribe, Pools& pools, const std::vector<int32_t>& tracks,
            std::vector<Feed<SpanRow>> spans, std::vector<Feed<OperationRow>> operations,
            Stated stated, size_t rows);
  ~Lookahead();

  // Gives how many rows may be taken before it is called again.
  [[gnu::noinline]] int64_t fill();

  // Of those not taken yet.
  Time next_host_start() const { return next_host_start_; }
  // The row lasts until it is dropped.
  HostRow& take_host_row();
  void drop_host_row() { host_rows_.pop_front(); }
  // Gives a row that was taken its call, if a rule may need that.
  void prepare_call(HostRow& row);
  // The next few, which may be skipped if they have no call and no extras.
  std::span<HostRow> next_host_rows() const { return host_rows_.first_items(); }
  void skip_host_rows(std::span<const HostRow> of_a_thread);
  // The only work of a row that needs no call.
  const WorkRef& prepare_work(HostRow& row);
  // Keeps a call that was made, for GPU work of its own that lies further ahead.
  void retire(HostRow& row, bool expects_work);
  Time next_start(int32_t track) {
    const HostRow* first = tracks_[track].first;
    return first ? first->span.start : kNever;
  }

  Time next_work_start() const { return next_work_start_; }
  const Work* next_work() const { return works_.front().work.get(); }
  WorkRef take_work();
  // Before this time, work that the calls leave behind takes at most a quarter of the rows held.
  Time furthest_ahead() const {
    return works_.size() > rows_ / 4 ? works_[rows_ / 4].span.start : kNever;
  }

  // The next time at which work that may precede its launch, or a row that has no thread, depends
  // on where some thread is.
  Time next_barrier() const { return barriers_.empty() ? kNever : barriers_.front(); }
  void pass_barriers(Time now) {
    while (next_barrier() < now) barriers_.pop_front();
  }

  // The wake-up that ends a thread's blocked span at this time, or kUnknown.
  [[gnu::noinline]] int64_t take_wake(int32_t track, Time time);
  // The flow that ends a wait which was too long for that to be known at its start, or kUnknown.
  int64_t take_release(int32_t track) { return std::exchange(tracks_[track].release, kUnknown); }

  std::deque<OperationRow> flows_out;   // and both sides of meetings
  std::deque<OperationRow> statements;  // of streams' flags and graphs' edges
  // From the tracks beside threads: spans, and the two ends of wake-ups.
  std::deque<SpanRow> cpu_spans;
  std::deque<OperationRow> wakings, wakenings;

 private:
  struct Track {
    int32_t number = 0;
    TrackType type = TrackType::THREAD;
    bool is_watched = false;
    HostRow *first = nullptr, *last = nullptr;  // of those not taken yet
    int64_t flow = kUnknown;
    int64_t release = kUnknown;  // that ends a row which has been taken
    int64_t last_call = 0;       // the id given to its last call, if that had none
    Time last_call_start = kNever;
    int64_t failed_queries = 0;  // in a row, before the last
    // Its latest outermost call, where full queues are stated.
    uint64_t outer_row = 0;
    Time outer_end = kLongAgo;
  };

  size_t held() const;
  bool read_rows(size_t count);
  template <class Row>
  [[gnu::noinline]] void check_batch(const Feed<Row>& feed);
  [[gnu::noinline]] size_t read_usual_calls(Feed<SpanRow>& feed, Time before, size_t most);
  [[gnu::noinline]] size_t read_usual_work(Feed<SpanRow>& feed, Time before, size_t most);
  void add_host_row(Track& track, const Feed<SpanRow>& feed);
  HostRow& queue_host_row(Track& track, const SpanRow& span, int64_t number, Role role);
  void note_outer_call(Track& track, const SpanRow& call);
  HostRow* free_owner_of(const SpanRow& work);
  [[gnu::noinline]] bool needs_row(Track& track, const SpanRow& span);
  void add_call(Track& track, HostRow& row);
  [[gnu::noinline]] bool number_call(Track& track, HostRow& row);
  bool take_id(HostRow& row);
  bool extend_poll(Track& track, const SpanRow& query);
  void add_stall(const SpanRow& stall);
  void add_statement(const OperationRow& row);
  void add_work(const Feed<SpanRow>& feed);
  void join(WorkRow& row, Call& call);
  Work& work_of(WorkRow& row);
  [[gnu::noinline]] void add_operation(const OperationRow& row);
  void add_flow(Track& track, OperationRow row);
  void describe_call(Track& track, const OperationRow& row);
  Call& call_of(HostRow& row);
  Call* find_call(int64_t correlation);
  [[gnu::noinline]] Call& call_of(int64_t correlation);
  [[gnu::noinline]] void forget(int64_t correlation, const Call* call);
  [[gnu::noinline]] void keep_a_while(int64_t correlation, const Call* call);

  const Scribe& scribe_;
  Pools& pools_;
  std::vector<Feed<SpanRow>> spans_;
  std::vector<Feed<OperationRow>> operations_;
  Stated stated_;
  size_t rows_;
  bool is_open_ = false;
  Time next_host_start_ = kNever, next_work_start_ = kNever;
  ByTrack<Track> tracks_;
  HostRows host_rows_;
  Queue<WorkRow> works_;
  Queue<Time> barriers_;
  FlatMap<bool> flagged_streams_;
  LaunchOrder launch_order_;
  std::deque<OperationRow> wakes_;
  FlatMap<CallRef> rowless_;  // calls that are not seen yet, or made already
  std::deque<std::pair<int64_t, const Call*>> kept_;
};

}  // namespace longpole
