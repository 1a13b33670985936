#pragma once

#include <memory>

#include "link/scribe.hpp"
#include "util/flat_map.hpp"

// A recording keeps what a thread did on and off the CPU on a track beside it. No wait rule sees
// those spans: they only divide what remains of a stretch once its waiting is over. A wake-up makes
// points, where no runtime's rule covers the wait, and the rules do not see those either.

namespace longpole {

struct Thread;

struct CpuStates {
  std::vector<SpanRow> spans;  // that end after the thread's latest point
  int64_t last_span = kUnknown;
  Time first = kNever;
  Time last_point = kLongAgo;  // of those that the rules do not see
  bool awaits_wake_up = false;
  bool was_woken = false;  // since the last point that the rules saw
  // Since when it has had nothing to do with other threads, and its longest sleep in that time.
  Time alone_since = kLongAgo;
  Time longest_sleep = 0;
  Time last_waking = kLongAgo;
};

struct WakeUp {
  std::shared_ptr<Anchor> anchor;
  Thread* waker;
  Time alone;  // how long the waker had gone its own way
};
// Those that have not arrived yet, by their numbers.
using WakeUps = FlatMap<WakeUp>;

}  // namespace longpole
