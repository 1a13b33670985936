#pragma once

#include <atomic>
#include <cstdint>

namespace longpole::recorder {

// Nanoseconds on CLOCK_BOOTTIME, which ROCm and the kernel's tracers use too.
using Time = int64_t;
constexpr Time kMillisecond = 1'000'000, kSecond = 1'000'000'000, kNever = INT64_MAX;

Time boot_time();
// When the host booted, in nanoseconds since the epoch.
Time boot_at_epoch();

// Turns the processor's counter into that clock, at a third of the cost of asking the kernel.
struct CounterScale {
  std::atomic<uint64_t> version;  // odd while it changes
  std::atomic<uint64_t> ticks;
  std::atomic<Time> time;
  std::atomic<uint64_t> ns_per_tick;  // times 2^32
  std::atomic<uint64_t> reach;        // in ticks; 0 until the rate is known
};
extern constinit CounterScale counter_scale;

// Within tens of nanoseconds of `boot_time`, and so it may step back by as much.
inline Time now() {
#ifdef __x86_64__
  constexpr auto kOrder = std::memory_order_acquire;
  const CounterScale& scale = counter_scale;
  const uint64_t version = scale.version.load(kOrder);
  const uint64_t ticks = __builtin_ia32_rdtsc() - scale.ticks.load(kOrder);
  const Time time = scale.time.load(kOrder) + (ticks * scale.ns_per_tick.load(kOrder) >> 32);
  if (ticks < scale.reach.load(kOrder) && scale.version.load(kOrder) == (version & ~1ULL))
      [[likely]] {
    return time;
  }
#endif
  return boot_time();
}

// Keeps the scale true. One thread calls it, many times a second.
class Calibration {
 public:
  Calibration();
  void update();

 private:
  struct Reading {
    uint64_t ticks = 0;
    Time time = 0;
  };
  static Reading read_both();

  bool is_trusted_;
  Reading older_, newer_;
  uint64_t ns_per_tick_ = 0;
};

}  // namespace longpole::recorder
