#pragma once

#include <algorithm>
#include <deque>

#include "core/recorder.hpp"

namespace longpole::recorder {

// GPU work is kept if it was launched while recording, whenever it runs or is reported. A runtime's
// correlation ids only grow, so it is enough to know at which ones recording stopped or started.
class LaunchFilter {
 public:
  // For every call that may launch work, whether or not the call itself is recorded.
  void note(int64_t correlation) {
    const bool keeps = is_recording();
    if (keeps == keeps_.load(std::memory_order_relaxed)) return;
    const Locked locked(mutex_);
    if (keeps_.exchange(keeps) == keeps) return;
    // If nothing has been recorded yet, what came before this call is not kept either.
    const Change last = changes_.empty() ? Change{} : changes_.back();
    const bool is_start = changes_.empty() && !has_recorded();
    changes_.push_back(
        is_start ? last
                 : Change{std::max(correlation, last.correlation), std::max(now(), last.time)});
    if (changes_.size() > kMostChanges) changes_.erase(changes_.begin(), changes_.begin() + 2);
    has_changes_ = true;
  }

  bool keeps(int64_t correlation) { return was_open(correlation, &Change::correlation); }
  // For what no call launched, such as a page's migration.
  bool keeps_at(Time time) { return was_open(time, &Change::time); }

 private:
  struct Change {
    int64_t correlation = 0;
    Time time = 0;
  };
  static constexpr size_t kMostChanges = 1 << 20;

  bool was_open(int64_t when, int64_t Change::* key) {
    if (!has_changes_) return true;
    const Locked locked(mutex_);
    return (std::ranges::upper_bound(changes_, when, {}, key) - changes_.begin()) % 2 == 0;
  }

  std::atomic<bool> keeps_ = true, has_changes_ = false;
  std::mutex mutex_;
  std::deque<Change> changes_;  // the first one stops
};

}  // namespace longpole::recorder
