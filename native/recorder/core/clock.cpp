#include "core/clock.hpp"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include <cstring>

namespace longpole::recorder {
namespace {

constexpr Time kShortestBaseline = 4 * kMillisecond, kLongestBaseline = kSecond;
constexpr Time kReach = 200 * kMillisecond;

Time read_clock(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

// The kernel has checked that the counter is steady and the same on all cores.
bool kernel_counts_by_tsc() {
  char source[8] = {};
  const int file = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                        O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool was_read = read(file, source, sizeof source - 1) > 0;
  close(file);
  return was_read && strcmp(source, "tsc\n") == 0;
}

uint64_t read_counter() {
#ifdef __x86_64__
  __builtin_ia32_lfence();
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

}  // namespace

constinit CounterScale counter_scale{};

Time boot_time() { return read_clock(CLOCK_BOOTTIME); }

Time boot_at_epoch() { return read_clock(CLOCK_REALTIME) - boot_time(); }

Calibration::Calibration() : is_trusted_(kernel_counts_by_tsc()) { older_ = newer_ = read_both(); }

// The quickest of a few tries was not interrupted.
Calibration::Reading Calibration::read_both() {
  Reading best;
  uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const uint64_t before = read_counter();
    const Time time = boot_time();
    const uint64_t width = read_counter() - before;
    if (width < narrowest) narrowest = width, best = {before + width / 2, time};
  }
  return best;
}

void Calibration::update() {
  if (!is_trusted_) return;
  const Reading reading = read_both();
  const Time baseline = reading.time - older_.time;
  if (baseline < kShortestBaseline || reading.ticks == older_.ticks) return;
  const auto rate =
      static_cast<uint64_t>((__int128{baseline} << 32) / (reading.ticks - older_.ticks));
  // More than NTP ever slews: the host was suspended or moved.
  const uint64_t change = rate > ns_per_tick_ ? rate - ns_per_tick_ : ns_per_tick_ - rate;
  const bool has_jumped = rate == 0 || (ns_per_tick_ != 0 && change > ns_per_tick_ / 1000);
  ns_per_tick_ = has_jumped ? 0 : rate;
  if (has_jumped) older_ = newer_ = reading;
  if (reading.time - newer_.time > kLongestBaseline / 2) older_ = newer_, newer_ = reading;

  // A fork may have caught the version odd.
  const uint64_t version = counter_scale.version | 1;
  counter_scale.version = version;
  counter_scale.ticks = reading.ticks;
  counter_scale.time = reading.time;
  counter_scale.ns_per_tick = ns_per_tick_;
  counter_scale.reach = has_jumped ? 0 : (static_cast<uint64_t>(kReach) << 32) / rate;
  counter_scale.version = version + 1;
}

}  // namespace longpole::recorder
