#include "counters/sampler.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "counters/refusals.hpp"

namespace longpole::recorder::counters {
namespace {

constexpr Time kUsualPeriod = 100 * kMillisecond, kLongestSleep = 200 * kMillisecond;
constexpr Time kPatienceAtExit = 2 * kSecond;
constexpr uint32_t kAllJobs = 1 << 30;

// Whatever writes to the standard streams must not meet a counter's descriptor there.
void leave_programs_descriptors() {
  use_private_descriptors();
  for (int stream = 0; has_private_descriptors() && stream < 3; ++stream) open("/dev/null", O_RDWR);
}

}  // namespace

void Sampler::start(const char* name, Descriptors descriptors) {
  descriptors_ = descriptors;
  // Makes the list on this thread, so that a thread sanitizer sees the order.
  say_refusals();
  // That thread also outlasts this one if the program's last thread leaves by pthread_exit.
  flush_regularly(say_refusals);
  is_running_ = true;
  const auto body = [](void* self) { static_cast<Sampler*>(self)->run(); };
  if (const int error = start_thread(name, body, this)) {
    is_running_ = false;
    refuse(std::string("counters are left out: their thread cannot start (") + strerror(error) +
           ")");
  }
}

Time Sampler::period(Time) const {
  return settings().counter_period ? settings().counter_period : kUsualPeriod;
}

void Sampler::ask(std::function<void()> job, Time patience) {
  if (!is_running_) return;
  const Unseen unseen;
  std::unique_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  const uint32_t ticket = ++asked_;
  lock.unlock();
  wait_for(ticket, patience);
}

void Sampler::wait_for(uint32_t ticket, Time patience) {
  bell_.ring();
  for (const Time end = boot_time() + patience;;) {
    const uint32_t done = done_;
    const Time left = end - boot_time();
    if (static_cast<int32_t>(done - ticket) >= 0 || left <= 0 || !is_running_) return;
    const timespec timeout{left / kSecond, left % kSecond};
    syscall(SYS_futex, &done_, FUTEX_WAIT_PRIVATE, done, &timeout);
  }
}

void Sampler::finish_silently() {
  if (is_inside_recorder() || must_finish_.exchange(true)) return;
  const Unseen unseen;
  wait_for(done_ + kAllJobs, kPatienceAtExit);
}

void Sampler::finish() {
  finish_silently();
  if (!is_inside_recorder()) say_refusals();
}

void Sampler::do_jobs() {
  std::unique_lock lock(mutex_);
  const auto jobs = std::exchange(jobs_, {});
  lock.unlock();
  for (const auto& job : jobs) job();
  done_ += jobs.size();
  if (!jobs.empty()) syscall(SYS_futex, &done_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void Sampler::run() {
  if (descriptors_ == Descriptors::PRIVATE) leave_programs_descriptors();
  Time next = boot_time() + period(0), next_census = boot_time() + kLongestSleep;
  for (do_jobs(); !must_finish_; do_jobs()) {
    const Time time = boot_time();
    if (time >= next) {
      sample();
      const Time wait = period(boot_time() - time);
      next = next + wait > boot_time() ? next + wait : boot_time() + wait;
    }
    if (time >= next_census) {
      next_census = time + kLongestSleep;
      if (only_our_threads_remain()) break;
    }
    bell_.wait(std::max<Time>(std::min(next, next_census) - boot_time(), 0));
  }
  sample();
  is_running_ = false;
  done_ += kAllJobs;
  syscall(SYS_futex, &done_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace longpole::recorder::counters
