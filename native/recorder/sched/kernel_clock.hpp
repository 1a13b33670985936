#pragma once

#include <time.h>

#include <cstdio>

#include "core/clock.hpp"

namespace longpole::recorder::sched {

// Records are stamped with the host's monotonic clock. The boot clock is ahead of it by the time
// spent suspended, and by what a time namespace adds.
class KernelClock {
 public:
  KernelClock() {
    FILE* file = fopen("/proc/self/timens_offsets", "re");
    long long seconds, ns;
    if (file && fscanf(file, "%*s %lld %lld", &seconds, &ns) == 2) added_ = seconds * kSecond + ns;
    if (file) fclose(file);
  }

  // It changes only by more than its reading is uncertain, and so is usually exactly 0.
  Time offset() {
    const Time before = monotonic(), boot = boot_time(), after = monotonic();
    if (boot - offset_ < before || boot - offset_ > after) offset_ = boot - (before + after) / 2;
    return offset_;
  }

 private:
  Time monotonic() const {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * kSecond + time.tv_nsec - added_;
  }

  Time added_ = 0, offset_ = 0;
};

}  // namespace longpole::recorder::sched
