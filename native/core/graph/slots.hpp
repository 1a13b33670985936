#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "graph/point.hpp"

namespace longpole {

// Hands out numbers round a ring that is mostly free, so that each is nearly always the one after
// the last.
class Ring {
 public:
  explicit Ring(size_t least = 0) : least_(std::max<size_t>(least, 4)) {}

  size_t size() const { return size_; }

  size_t take() {
    if (at_hand_ == 0) take_word();
    return word_ * 64 + std::countr_zero(std::exchange(at_hand_, at_hand_ & (at_hand_ - 1)));
  }

  void release(size_t number) { free_.data()[number / 64] |= uint64_t{1} << number % 64; }

 private:
  [[gnu::noinline]] void take_word() {
    while (at_hand_ == 0) {
      if (++word_ >= free_.size()) end_lap();
      at_hand_ = std::exchange(free_[word_], 0);
      found_ += std::popcount(at_hand_);
    }
  }

  void end_lap() {
    word_ = 0;
    if (4 * std::exchange(found_, 0) > 3 * size_) return;
    const size_t old = std::exchange(size_, std::max(2 * size_, least_));
    free_.resize((size_ + 63) / 64);
    for (size_t number = old; number < size_; ++number) release(number);
    word_ = old / 64, found_ = old;
  }

  std::vector<uint64_t> free_;  // a bit each
  uint64_t at_hand_ = 0;        // those of `word_`
  size_t word_ = 0, size_ = 0, least_;
  size_t found_ = 0;  // in this lap
};

// A tape's slots, which it need not state where they follow each other. GPU work may keep one for
// long, and has a ring of its own.
class Slots {
 public:
  explicit Slots(int32_t first) : first_(first) {}

  // Leaves the slots so far to earlier tapes.
  void restart(size_t least) { first_ = end(), rings_[0] = rings_[1] = Ring(least); }

  int32_t take(bool for_work) { return first_ + kSlotStep * rings_[for_work].take() + for_work; }
  void release(int32_t slot) {
    const uint32_t own = slot - first_;
    rings_[own % kSlotStep].release(own / kSlotStep);
  }
  int32_t end() const { return first_ + kSlotStep * std::max(rings_[0].size(), rings_[1].size()); }

 private:
  int32_t first_;
  Ring rings_[kSlotStep];
};

}  // namespace longpole
