// Reads one stretch of a trace's time into a lane. Jobs run side by side, and are joined at the
// end.
#pragma once

#include "ctf/open_spans.hpp"
#include "ctf/profiles.hpp"
#include "ctf/rocm.hpp"
#include "ctf/scheduler.hpp"

namespace longpole::ctf {

struct Definition {
  int32_t name;      // its rule's
  std::string json;  // its arguments
  Time time;

  void keep(Archive& archive) { archive(name, json, time); }
};

class Job {
 public:
  // `in_order` merges the streams by time; otherwise they are read one after another.
  Job(const Plan& plan, std::vector<Portion> portions, Lane& lane, int64_t first_id, bool is_first,
      bool in_order);

  // Goes on from the job that read a recording's state. What lies before `keep_from` is left out.
  void follow(const Job& state, Time keep_from);
  // Cuts the spans that are still open to the time that a recording covers.
  void limit_open_spans(Time from, Time until);
  // Maps some more events, and says whether any are left.
  bool advance();
  // Pairs what crosses over to the job that read the next stretch.
  void absorb(Job& later);
  // Ends what is still open.
  void finish();
  // What is left of one of several jobs once it has read all, and its arguments are taken.
  void keep(Archive& archive) {
    archive(output_, launches_, stacks_, open_spans_, definitions_, events_, last_time_);
  }

  Output& output() { return output_; }
  std::vector<Definition> take_definitions() { return std::exchange(definitions_, {}); }
  int64_t events() const { return events_; }
  uint64_t bytes_read() const;

 private:
  void start_merge();
  bool advance_in_order(int count);
  bool advance_by_stream(int count);
  void map(const Cursor& event);
  int map_intervals(Cursor& cursor, int most);
  template <bool is_bare>
  int add_intervals(const Cursor::Intervals& found, int count, int64_t owner);
  void map_rare(const Cursor& event);
  void enter(const Cursor& event);
  void add_node(const SpanRow& work, int64_t node);
  void define(const Cursor& event);
  int32_t track(const Cursor& event) {
    const bool is_running = event.rule().place == Place::RUNNING_THREAD;
    return is_running ? scheduler_.running_track(event) : output_.track(event);
  }

  Output output_;
  Launches launches_;
  Stacks stacks_;
  Scheduler scheduler_{output_, stacks_};
  Rocm rocm_{output_, stacks_, launches_};
  Profiles profiles_{output_, stacks_};
  OpenSpans open_spans_{output_};
  std::vector<Definition> definitions_;

  // A tournament: the first entry is the stream whose event comes next, the rest are the losers.
  struct Entry {
    Time time;
    size_t stream;
  };
  std::vector<Entry> tournament_;
  std::vector<Cursor> cursors_;
  size_t current_ = 0;
  bool in_order_;
  int64_t events_ = 0;
  Time last_time_ = kLongAgo, keep_from_ = std::numeric_limits<Time>::min();
};

// The definitions with which a stream starts, for a format whose events cannot do without them.
std::vector<Definition> leading_definitions(const Plan& plan, Portion portion);
bool has_leading_event(const Plan& plan, Portion portion);

}  // namespace longpole::ctf
