#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "graph/point.hpp"
#include "util/file.hpp"

// The wait graph on disk. A tape holds the points of a process, or of several whose threads wake
// each other, in order of time and of dependency, in blocks that decode alone.
//
// A plain block lies in its shard's file. A packed one is compressed, and has row numbers in place
// of the times that the facts hold already; waits/packed.py keeps those and fetches their rows.

namespace longpole {

// A block is decoded a page at a time, which stays in the processor's cache. A plain one has only
// one page.
constexpr int64_t kPagePoints = 1 << 12;
constexpr int64_t kMostBlockPoints = 1 << 18;

struct TapeBlock {
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t packed_bytes = 0;  // 0 for a plain block
  int64_t points = 0;
  Time first = 0;
  Time last = 0;
  Time reach = kLongAgo;  // the last end of GPU work that starts here or in an earlier block
  uint64_t checksum = 0;  // of a plain block
  int32_t tape = 0;
  int32_t shard = 0;
  bool has_inferred = false;  // edges

  static constexpr auto fields() {
    using Self = TapeBlock;
    return std::tuple{
        LONGPOLE_FIELD(offset), LONGPOLE_FIELD(bytes),       LONGPOLE_FIELD(packed_bytes),
        LONGPOLE_FIELD(points), LONGPOLE_FIELD(first),       LONGPOLE_FIELD(last),
        LONGPOLE_FIELD(reach),  LONGPOLE_FIELD(checksum),    LONGPOLE_FIELD(tape),
        LONGPOLE_FIELD(shard),  LONGPOLE_FIELD(has_inferred)};
  }
};

// A run of one clock's spans, by their numbers in the store's order.
struct RowRange {
  int64_t clock = 0;
  int64_t first = 0;
  int64_t count = 0;

  static constexpr auto fields() {
    using Self = RowRange;
    return std::tuple{LONGPOLE_FIELD(clock), LONGPOLE_FIELD(first), LONGPOLE_FIELD(count)};
  }
};

struct SpanColumns {
  std::span<const int64_t> id, start, dur;
};

// All that decoding a block takes.
struct BlockInput {
  std::span<const uint8_t> bytes;
  std::vector<std::vector<SpanColumns>> rows;  // by the block's row ranges, in pieces
  std::shared_ptr<const void> owner;
};

// Waits for a packed block that another thread is fetching.
using Fetching = std::function<BlockInput()>;

// A file of tapes. Shards are written side by side, so each numbers its own contexts and slots.
struct Shard {
  std::shared_ptr<const File> file;
  std::function<Fetching(const TapeBlock&)> fetch;
  std::vector<uint8_t> refuted;   // by hypothesis
  std::vector<int32_t> contexts;  // the graph's number for each of its own
  int32_t slot_shift = 0;         // added to the slots that are no track's
};

}  // namespace longpole
