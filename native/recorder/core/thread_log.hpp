#pragma once

#include <vector>

#include "core/open_spans.hpp"
#include "core/recorder.hpp"
#include "core/stream.hpp"

namespace longpole::recorder {

// The events of one thread. When it exits, the next new thread takes over its files.
class ThreadLog {
 public:
  ThreadLog(Recording& recording, size_t number);

  // Gives null if nothing is being recorded.
  static ThreadLog* of_this_thread() { return current_ ? current_ : attach(); }
  static ThreadLog* if_attached() { return current_ ? current_ : if_hidden(); }
  static void hide_for_fork();
  static void return_from_fork(bool is_child);
  static void close_own_files();
  static void set_aside(std::string_view name);

  bool begin(Kind kind, Name name, Owner owner, int64_t correlation);
  void describe(std::string_view args) { describe_frame(frames_.size(), args); }
  void describe(std::string_view args, Owner owner) { describe_frame(frames_up_to(owner), args); }
  bool end(Owner owner, int64_t bytes);
  void mark(Name name, std::string_view args);
  void add_sample(TrackId counter, double value);
  Time add_span(Kind kind, Name name, Time start, Time end);
  void state(const Statement& statement, Time time);
  void rename(std::string_view name);
  TrackId track() const { return track_; }
  void close_files();

 private:
  friend class CallSpan;

  enum class Fate : uint8_t { KEPT, LEFT_OUT, LOST };
  struct Frame {
    Time start;
    Name name;
    Owner owner;
    int64_t correlation;
    uint32_t depth;  // among those that are kept
    Kind kind;
    Fate fate;
    bool has_args;
    Name stack;
  };
  struct Polls {
    Stream::Written event;
    Time start;
    uint32_t depth, calls, inside;
  };
  class Busy;

  static ThreadLog* attach();
  static ThreadLog* if_hidden();
  static void detach(void* log);
  // Times differ, so that spans nest beyond doubt.
  Time stamp() { return latest_ = std::max(now(), latest_ + 1); }
  Time stamp(Time past) {
    latest_ = std::max(latest_, past);
    return std::max(past, stream_.last_time());
  }
  // Counts up to and with the owner's latest, and so is 0 if it has none.
  size_t frames_up_to(Owner owner) const;
  void describe_frame(size_t count, std::string_view args);
  void show(const Frame& frame);
  void finish(const Frame& frame, size_t index, int64_t bytes);
  void write_interval(const Frame& frame, Time end, int64_t bytes, std::string_view args);
  bool end_crossed(Owner owner, int64_t bytes);

  static LONGPOLE_THREAD_LOCAL ThreadLog* current_;

  Stream stream_;
  OpenSpans open_;
  std::vector<Frame> frames_;
  std::vector<std::string> args_;  // by frame
  Time latest_ = 0;
  uint32_t depth_ = 0;
  uint64_t too_deep_ = 0;
  bool is_busy_ = false;
  Polls polls_{};
  const bool has_stacks_ = settings().has_stacks;

  Recording& recording_;
  TrackId track_ = 0;
  std::string system_name_;
  bool is_renamed_ = false;
};

// A signal handler that finds its thread in the middle of an event must leave the log alone.
class ThreadLog::Busy {
 public:
  explicit Busy(ThreadLog& log) : flag_(log.is_busy_) {
    flag_ = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ~Busy() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    flag_ = false;
  }

 private:
  bool& flag_;
};

}  // namespace longpole::recorder
