#pragma once

#include <algorithm>
#include <vector>

#include "link/work.hpp"

namespace longpole {

// A point that lies ahead in a span that has started.
template <class Owner>
struct Due {
  Time time = kNever;
  int64_t order = 0;  // at one time
  Owner* owner = nullptr;

  bool operator>(const Due& other) const {
    return time != other.time ? time > other.time : order > other.order;
  }
};

// A new point is mostly among the next few, which are therefore kept in order, outside the heap.
template <class Owner>
class DuePoints {
 public:
  using Due = longpole::Due<Owner>;

  DuePoints() = default;
  DuePoints(const DuePoints&) = delete;

  // At kNever if there is none.
  const Due& next() const { return *next_; }

  void add(Due due) {
    if (next_ == near_ + kMostNear) put_off_half();
    if (!far_.empty() && due > far_.front()) return put_off(due);
    Due* place = ++next_;
    for (; due > place[-1] && place > near_ + 1; --place) *place = place[-1];
    *place = due;
  }

  Due take() {
    const Due due = *next_--;
    if (next_ == near_ && !far_.empty()) bring_near();
    return due;
  }

 private:
  static constexpr size_t kMostNear = 32;

  [[gnu::noinline, gnu::cold]] void put_off(Due due) {
    far_.push_back(due);
    std::ranges::push_heap(far_, std::greater());
  }
  [[gnu::noinline, gnu::cold]] void put_off_half() {
    for (size_t index = 1; index <= kMostNear / 2; ++index) put_off(near_[index]);
    next_ = std::copy(near_ + kMostNear / 2 + 1, next_ + 1, near_ + 1) - 1;
  }
  [[gnu::noinline, gnu::cold]] void bring_near() {
    std::ranges::pop_heap(far_, std::greater());
    *++next_ = far_.back();
    far_.pop_back();
  }

  Due near_[kMostNear + 1];  // latest first, after one that never comes
  Due* next_ = near_;
  std::vector<Due> far_;  // all later than those
};

}  // namespace longpole
