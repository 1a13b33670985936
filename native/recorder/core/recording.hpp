#pragma once

#include "core/definitions.hpp"
#include "core/free_ranges.hpp"
#include "core/helper.hpp"
#include "core/late_spans.hpp"
#include "core/samples.hpp"
#include "core/status.hpp"
#include "core/thread_log.hpp"

namespace longpole::recorder {

// Whether this thread is between the first and the last of the recorder's fork handlers.
bool is_forking();
// In a child that our handler has not reached yet, does its work. It must come before any lock.
void notice_fork();

// One process's folder and all that writes to it. It is never freed: a forked child abandons its
// parent's and starts another.
class Recording {
 public:
  // Starts it at the first call. Gives null if none was asked for or it could not start.
  static Recording* get();
  static Recording* if_started();

  void add_stream(Stream& stream);
  // These two need the structure lock.
  ThreadLog& take_idle_log();
  void add_idle_log(ThreadLog& log) { idle_logs_.push_back(&log); }

  // Stops the recording with one message. The program goes on.
  void fail(const std::string& path, int error);
  void say_failure();
  void note_alive();
  void flush();
  void finish();

 private:
  std::mutex streams_mutex_;
  std::vector<Stream*> streams_;
  std::vector<ThreadLog*> idle_logs_;
  size_t logs_ = 0;
  std::atomic<const std::string*> unsaid_ = nullptr;

  explicit Recording(std::string path) : folder(std::move(path)) {}
  static Recording* start();

 public:
  const std::string folder;
  Status status;
  Helper helper{*this};
  Definitions definitions{*this};
  LateSpans late_spans{*this};
  FreeRanges free_ranges{*this};
  Samples samples{*this};
};

}  // namespace longpole::recorder
