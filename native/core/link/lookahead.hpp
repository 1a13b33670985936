#pragma once

#include <deque>
#include <functional>

#include "link/launch_order.hpp"

namespace longpole {

constexpr Time kLongestPollInterval = 20 * kMillisecond;

// Rows of one clock in order of time, fetched a batch at a time; an empty batch is the last.
template <class Row>
class Feed {
 public:
  using Fetch = std::function<std::vector<Row>()>;
  explicit Feed(Fetch fetch) : fetch_(std::move(fetch)) {}

  Time next_start() {
    if (next_ == rows_.size() && fetch_) {
      rows_ = fetch_(), next_ = 0;
      if (rows_.empty()) fetch_ = nullptr;
    }
    return next_ < rows_.size() ? rows_[next_].start : kNever;
  }
  const Row& take() { return rows_[next_++]; }

 private:
  Fetch fetch_;
  std::vector<Row> rows_;
  size_t next_ = 0;
};

struct HostRow {
  SpanRow span;
  Time next_start = kNever;  // on its track
  int64_t flow = kUnknown;   // that arrives at its start
  std::shared_ptr<Call> call;
  HostRow* next = nullptr;     // on its track, if that is read yet
  bool in_poll = false;        // it repeats the call before it
  int64_t release = kUnknown;  // the flow that ends it
  // Further queries that it is stretched over, and the time between them.
  int32_t repeats = 0;
  Time between_repeats = 0;
};

// Reads a process some rows ahead of the linker. By the time a call is made, it is known which GPU
// work it launches, when that work runs, and how long each thread stays silent.
class Lookahead {
 public:
  Lookahead(const Scribe& scribe, const std::vector<int32_t>& tracks,
            std::vector<Feed<SpanRow>> spans, std::vector<Feed<OperationRow>> operations,
            Stated stated, size_t rows);

  void fill();
  HostRow take_host_row();
  // Keeps a call that was made, for GPU work of its own that lies further ahead.
  void retire(const HostRow& row, bool expects_work);
  Time next_start(int32_t track) { return tracks_[track].next_start; }

  // The wake-up that ends a thread's blocked span at this time, or kUnknown.
  int64_t take_wake(int32_t track, Time time);
  // The flow that ends a wait which was too long for that to be known at its start, or kUnknown.
  int64_t take_release(int32_t track) { return std::exchange(tracks_[track].release, kUnknown); }

  std::deque<HostRow> host_rows;
  std::deque<WorkRef> works;
  std::deque<OperationRow> flows_out;   // and both sides of meetings
  std::deque<OperationRow> statements;  // of streams' flags and graphs' edges
  // From the tracks beside threads: spans, and the two ends of wake-ups.
  std::deque<SpanRow> cpu_spans;
  std::deque<OperationRow> wakings, wakenings;

 private:
  struct Track {
    HostRow* last = nullptr;  // null once it has been taken
    Time next_start = kNever;
    int64_t flow = kUnknown;
    int64_t release = kUnknown;  // that ends a row which has been taken
    int64_t last_call = 0;       // the id given to its last call, if that had none
    Time last_call_start = kNever;
    int64_t failed_queries = 0;      // in a row, before the last
    std::weak_ptr<Call> outer_call;  // its latest, where full queues are stated
  };

  void add_host_row(const SpanRow& span);
  bool extend_poll(Track& track, const SpanRow& query);
  void add_stall(const SpanRow& stall);
  void add_statement(const OperationRow& row);
  void add_work(SpanRow span);
  void add_operation(OperationRow row);
  std::shared_ptr<Call>& call_of(int64_t correlation);
  void forget(int64_t correlation, const Call* call);
  void keep_a_while(int64_t correlation, const Call* call);

  const Scribe& scribe_;
  std::vector<Feed<SpanRow>> spans_;
  std::vector<Feed<OperationRow>> operations_;
  Stated stated_;
  size_t rows_;
  bool exhausted_ = false;
  FlatMap<Track> tracks_;
  FlatMap<bool> flagged_streams_;
  LaunchOrder launch_order_;
  std::deque<OperationRow> wakes_;
  FlatMap<std::shared_ptr<Call>> calls_;
  std::deque<std::pair<int64_t, const Call*>> kept_;
};

}  // namespace longpole
