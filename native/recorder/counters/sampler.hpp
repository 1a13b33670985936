#pragma once

#include <functional>

#include "counters/series.hpp"

namespace longpole::recorder::counters {

// A thread that reads some counters every period, and once more at exit. It is never freed.
class Sampler {
 public:
  // With private descriptors, the program cannot close or count the thread's files, and what a
  // library prints there is lost.
  enum class Descriptors { SHARED, PRIVATE };

  // Has the thread do this before its next sample. Waits for at most `patience`.
  void ask(std::function<void()> job, Time patience = 0);
  // Takes the last sample. The thread calls no library after it.
  void finish();
  // The same with no lock, as a signal handler needs.
  void finish_silently();

 protected:
  void start(const char* name, Descriptors descriptors);
  virtual void sample() = 0;
  bool is_finishing() const { return must_finish_; }
  // The time from one sample to the next, given how long the last took.
  virtual Time period(Time cost) const;

 private:
  void run();
  void do_jobs();
  void wait_for(uint32_t ticket, Time patience);

  Descriptors descriptors_ = Descriptors::SHARED;
  Bell bell_;
  std::mutex mutex_;
  std::vector<std::function<void()>> jobs_;
  uint32_t asked_ = 0;
  std::atomic<uint32_t> done_ = 0;
  std::atomic<bool> is_running_ = false;
  std::atomic<bool> must_finish_ = false;
};

}  // namespace longpole::recorder::counters
