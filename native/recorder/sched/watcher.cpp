// The thread in the launcher that puts the kernel's records in order, and what starts and stops it.

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/control.hpp"
#include "core/recorder.hpp"
#include "sched/threads.hpp"

namespace longpole::recorder::sched {
namespace {

constexpr Time kTick = 25 * kMillisecond;
// By then a record that was stamped on another CPU has been written.
constexpr Time kSettled = 2 * kMillisecond;

class Watcher {
 public:
  explicit Watcher(const Request& request)
      : request_(request),
        control_(*open_control(request.output)),
        rings_(request),
        trace_(request.output, control_.boot_at_epoch, request.keep_last),
        threads_(request, trace_),
        gate_changes_(control_.gate_changes.count) {}
  ~Watcher() { close(bell_); }

  int start() {
    if (bell_ < 0) return EMFILE;
    if (const int error = rings_.open()) return error;
    follow_schedule(boot_time());
    const auto run = [](void* self) -> void* {
      return static_cast<Watcher*>(self)->run(), nullptr;
    };
    return pthread_create(&thread_, nullptr, run, this);
  }

  void stop() {
    is_stopping_ = true;
    eventfd_write(bell_, 1);
    pthread_join(thread_, nullptr);
    take_until(kNever);
    threads_.finish(boot_time());
    note_loss(rings_.lost());
  }

 private:
  void run() {
    pthread_setname_np(pthread_self(), "longpole-sched");
    while (!is_stopping_) {
      rings_.wait(bell_, kTick);
      take_until(boot_time() - kSettled);
      note_loss(rings_.reported_loss());
    }
  }

  void take_until(Time until) {
    rings_.drain(events_);
    read_gate_changes();
    std::ranges::stable_sort(events_, {}, &Event::time);
    const auto past = std::ranges::lower_bound(events_, until, {}, &Event::time);
    for (const Event& event : std::span(events_.begin(), past)) {
      follow_schedule(event.time);
      threads_.take(event);
    }
    events_.erase(events_.begin(), past);
    follow_schedule(std::min(until, boot_time()));
  }

  void follow_schedule(Time time) {
    const Time start = request_.start_at_epoch - control_.boot_at_epoch;
    const Time stop = request_.stop_at_epoch - control_.boot_at_epoch;
    const uint32_t commands = control_.commands;
    const bool is_paused = commands ? commands & 1 : request_.starts_paused;
    const bool is_in_time = time >= start && time < stop;
    if (is_in_time != std::exchange(was_in_time_, is_in_time) && threads_.now() > 0) {
      time = is_in_time ? start : stop;
    }
    threads_.set_schedule(time, is_in_time, !is_paused && !request_.needs_range);
  }

  // If changes come faster than they are read, all gates count as open until their next change.
  void read_gate_changes() {
    const GateChanges& changes = control_.gate_changes;
    const uint32_t count = changes.count;
    if (count - gate_changes_ > GateChanges::kKept) {
      gate_changes_ = count - GateChanges::kKept / 2;
      events_.push_back({.time = threads_.now(), .type = Event::GATE_OPENS});
    }
    for (; gate_changes_ != count; ++gate_changes_) {
      const auto change = changes.read(gate_changes_);
      // One that is still not written a tick later is of a process that was killed.
      if (!change && std::exchange(awaited_change_, gate_changes_) != gate_changes_) return;
      if (!change) continue;
      events_.push_back({.time = change->time,
                         .type = change->opens ? Event::GATE_OPENS : Event::GATE_CLOSES,
                         .pid = change->pid});
    }
  }

  void note_loss(uint64_t lost) {
    if (lost <= lost_) return;
    trace_.define(threads_.now(), Definition::LOSS, 0, 0, lost - lost_, "");
    lost_ = lost;
  }

  Request request_;
  Control& control_;
  Rings rings_;
  Trace trace_;
  Threads threads_;
  uint32_t gate_changes_;
  int64_t awaited_change_ = -1;
  std::vector<Event> events_;
  uint64_t lost_ = 0;
  bool was_in_time_ = false;
  const int bell_ = eventfd(0, EFD_CLOEXEC);
  std::atomic<bool> is_stopping_ = false;
  pthread_t thread_ = {};
};

}  // namespace

// Gives an errno, or 0 and the watcher.
LONGPOLE_EXPORT int longpole_sched_start(const Request* request, void** started) {
  auto watcher = std::make_unique<Watcher>(*request);
  const int error = watcher->start();
  if (!error) *started = watcher.release();
  return error;
}

LONGPOLE_EXPORT void longpole_sched_stop(void* started) {
  std::unique_ptr<Watcher>(static_cast<Watcher*>(started))->stop();
}

}  // namespace longpole::recorder::sched
