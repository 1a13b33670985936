#pragma once

#include <linux/perf_event.h>

#include <string>
#include <vector>

#include "sched/kernel_clock.hpp"
#include "sched/request.hpp"

namespace longpole::recorder::sched {

// Something that a thread did, or that was done to it.
struct Event {
  enum Type : uint8_t {
    SWITCH_IN,
    BLOCK,
    PREEMPTION,
    DISPLACED,  // by `other`, which is named `text`
    WAKING,     // of `other`
    INTERRUPT_WAKING,
    FORK,  // by `other`
    EXITING,
    EXIT,
    EXEC,
    RENAME,
    MAP,
    SAMPLE,
    LOSS,
    GATE_OPENS,
    GATE_CLOSES,
  };

  Time time = 0;
  Type type = SWITCH_IN;
  uint16_t cpu = 0;
  int32_t pid = 0, tid = 0, other = 0;
  uint64_t address = 0, size = 0, offset = 0;
  std::string text;
};

// A joiner can be running again this long before the kernel reports the exit that woke it.
constexpr Time kExitNotice = 30'000;

// The kernel's buffers, one a CPU, for a process and all that it starts.
class Rings {
 public:
  explicit Rings(const Request& request) : request_(request) {}
  ~Rings();
  Rings(const Rings&) = delete;

  // Gives an errno, or 0.
  int open();
  // Until a buffer is filling up, or `bell` can be read.
  void wait(int bell, Time most);
  void drain(std::vector<Event>& events);
  uint64_t lost() const;
  uint64_t reported_loss() const { return reported_loss_; }

 private:
  struct Ring {
    int cpu, file;
    perf_event_mmap_page* page = nullptr;
    bool has_hung_up = false;
  };

  int open_event(perf_event_attr attributes, int cpu);
  int open_rings(size_t bytes);
  void close_rings();
  int add_to_rings(const perf_event_attr& attributes, const char* filter = nullptr);
  void decode(const Ring& ring, std::vector<Event>& events);
  void decode_sample(Event& event) const;

  Request request_;
  KernelClock clock_;
  std::vector<Ring> rings_;
  std::vector<int> files_;
  size_t ring_bytes_ = 0;
  std::string record_;
  bool counts_loss_ = true;
  uint64_t reported_loss_ = 0;
};

}  // namespace longpole::recorder::sched
