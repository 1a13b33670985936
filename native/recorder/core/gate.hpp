#pragma once

#include <atomic>

#include "core/clock.hpp"

namespace longpole::recorder {

// Tells the launcher. A gate opens only once the control page has been mapped.
void announce_gate(bool opens);

// Whether events are kept now. It takes no lock, so that a signal handler may use it.
class Gate {
 public:
  enum Reason : uint64_t { PAUSED = 1, OUT_OF_TIME = 2, FAILED = 4 };

  bool is_open() const { return admits(state_.load(std::memory_order_relaxed)); }
  // An event would have been kept, had the disk not failed.
  bool loses() const { return admits(state_ ^ FAILED); }
  bool has(Reason reason) const { return state_ & reason; }
  Time closed_at() const { return closed_at_; }
  // How often it has closed and opened again.
  uint32_t pauses() const { return pauses_; }

  void reset(uint64_t reasons, bool needs_range) {
    state_ = reasons + (needs_range ? 0 : kRange);
    closed_at_ = 0, pauses_ = 0;
  }
  void set(Reason reason, bool holds) {
    if (has(reason) == holds) return;
    change([&](uint64_t state) { return holds ? state | reason : state & ~reason; });
  }
  void enter_range() {
    change([](uint64_t state) { return state + kRange; });
  }
  void leave_range() {
    change([](uint64_t state) { return state - kRange; });
  }

 private:
  // Above the reasons lies a count of the open ranges to which recording is limited.
  static constexpr uint64_t kRange = 256;
  static bool admits(uint64_t state) { return state != 0 && state % kRange == 0; }

  template <class Change>
  void change(Change changed) {
    uint64_t state = state_;
    do {
      // Whoever finds it closed must find the time too.
      if (admits(state) && !admits(changed(state))) closed_at_ = now();
    } while (!state_.compare_exchange_weak(state, changed(state)));
    if (!admits(state) && admits(changed(state)) && closed_at_ != 0) ++pauses_;
    if (admits(state) != admits(changed(state))) announce_gate(!admits(state));
  }

  std::atomic<uint64_t> state_ = 0;
  std::atomic<Time> closed_at_ = 0;
  std::atomic<uint32_t> pauses_ = 0;
};

inline constinit Gate gate;

}  // namespace longpole::recorder
