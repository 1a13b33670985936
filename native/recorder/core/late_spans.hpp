#pragma once

#include <vector>

#include "core/recorder.hpp"
#include "core/stream.hpp"

namespace longpole::recorder {

// Spans that runtimes report late and out of order. None is held back, where a crash would lose it:
// each batch is sorted, and a span that ends before what a file already has goes to another file.
class LateSpans {
 public:
  explicit LateSpans(Recording& recording) : recording_(recording) {}

  void write(std::span<LateSpan> batch);
  void close();

 private:
  struct Lane {
    Stream* stream;
    Time until = 0;
  };
  Lane& lane_for(Time end);

  Recording& recording_;
  std::mutex mutex_;
  std::vector<Lane> lanes_;  // latest first
  std::vector<std::pair<Time, const LateSpan*>> order_;
};

// Writes the span, which names its own track, in the narrowest form that holds it.
void write_placed(Stream& stream, const LateSpan& span);

}  // namespace longpole::recorder
