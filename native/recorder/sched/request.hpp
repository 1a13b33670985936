#pragma once

// This folder is a library of its own, which the launcher loads: it watches the program's threads
// from outside, so that the program holds no descriptor, thread or locked memory for it.

#include <cstdint>

#include "core/clock.hpp"

namespace longpole::recorder::sched {

// As record/scheduler.py declares it.
struct Request {
  const char* output;
  int64_t pid;  // of a child that has not called exec yet
  int64_t has_switches;
  Time sample_period;  // 0 for no samples
  int64_t buffer_bytes;
  Time start_at_epoch, stop_at_epoch, keep_last;
  int64_t starts_paused, needs_range;
  // The ids of two tracepoints, or 0, and where their fields lie.
  int64_t waking_id, woken_at;
  int64_t switch_id, next_name_at, next_tid_at;
};

}  // namespace longpole::recorder::sched
