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
    changes_.push_back(changes_.empty() ? correlation : std::max(correlation, changes_.back()));
    if (changes_.size() > kMostChanges) changes_.erase(changes_.begin(), changes_.begin() + 2);
    last_change_ = changes_.back();
  }

  bool keeps(int64_t correlation) {
    if (last_change_ == 0) return true;
    const Locked locked(mutex_);
    return (std::ranges::upper_bound(changes_, correlation) - changes_.begin()) % 2 == 0;
  }

 private:
  static constexpr size_t kMostChanges = 1 << 20;

  std::atomic<bool> keeps_ = true;
  std::atomic<int64_t> last_change_ = 0;
  std::mutex mutex_;
  std::deque<int64_t> changes_;  // the first one stops
};

}  // namespace longpole::recorder
