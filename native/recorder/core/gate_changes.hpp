#pragma once

#include <atomic>
#include <optional>

#include "core/clock.hpp"

namespace longpole::recorder {

// When processes last paused and resumed, for the launcher, which records their scheduling.
struct GateChanges {
  static constexpr uint32_t kKept = 128;

  struct Change {
    Time time;
    int32_t pid;
    bool opens;
  };

  void add(Change change) {
    const uint32_t number = count++;
    slots[number % kKept].time = change.time;
    slots[number % kKept].mark = uint64_t{number + 1} << 32 | change.pid << 1 | change.opens;
  }

  // Gives nothing if it is still being written, or has been overwritten.
  std::optional<Change> read(uint32_t number) const {
    const uint64_t mark = slots[number % kKept].mark;
    if (mark >> 32 != number + 1) return {};
    return Change{slots[number % kKept].time, int32_t(uint32_t(mark) >> 1), bool(mark & 1)};
  }

  std::atomic<uint32_t> count;
  struct {
    std::atomic<Time> time;
    std::atomic<uint64_t> mark;
  } slots[kKept];
};

}  // namespace longpole::recorder
