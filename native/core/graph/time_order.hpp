#pragma once

#include "graph/open_page.hpp"

namespace longpole {

// Puts a loose page's points in order of time, and leaves those that tie as they are. The GPUs' are
// in order already, and the threads' nearly so.
class TimeOrder {
 public:
  void sort(std::vector<Point>& points, size_t count) {
    hold_at_least(sorted_, count);
    Key* ends[2];
    for (const bool on_device : {false, true}) {
      hold_at_least(keys_[on_device], count + 2);
      keys_[on_device][0] = Key{kLongAgo} << 32, ends[on_device] = &keys_[on_device][1];
    }
    for (uint32_t index = 0; index < count; ++index) {
      const Point& point = points.data()[index];
      const Key key = Key{point.time} << 32 | index;
      Key* place = ends[point.on_device]++;
      for (; place[-1] > key; --place) *place = place[-1];
      *place = key;
    }
    *ends[0] = *ends[1] = Key{kNever} << 32;
    const Key *thread = &keys_[0][1], *device = &keys_[1][1];
    for (Point& point : std::span(sorted_.data(), count)) {
      const bool is_device = *device < *thread;
      point = points.data()[static_cast<uint32_t>(*(is_device ? device : thread))];
      device += is_device, thread += !is_device;
    }
    points.swap(sorted_);
  }

 private:
  using Key = __int128;  // a time and an index

  std::vector<Key> keys_[2];  // each between two that no point has
  std::vector<Point> sorted_;
};

}  // namespace longpole
