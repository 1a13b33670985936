#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "graph/point.hpp"
#include "util/checksum.hpp"

// How a block is coded. The writer and the reader keep the same guesses at each next point, and
// only what a guess gets wrong is written. Guesses start anew with each page.
//
// A block has its head, its pages' heads, and four sections that compress better apart: each
// track's shapes, which repeat as the program does; a symbol for each point, which gives its track
// and form; slots; and other numbers.

#include "util/varint.hpp"

namespace longpole::tape_format {

enum Section { kShapes, kSymbols, kSlots, kNumbers, kSections };

struct BlockHead {
  uint32_t pages, slot_times;
  std::array<uint32_t, kSections> section_bytes;
};

struct PageHead {
  Time origin = 0;  // the time of the point that is written first
  Time first = 0, last = 0;
  uint64_t digest = 0;  // of its points' times and spans, which may come from the facts
  uint32_t first_place = 0, points = 0, edges = 0, extras = 0, parts = 0;
  uint32_t ports = 0;  // imports and exports
  std::array<uint32_t, kSections> offsets{};
  uint64_t is_loose = false;  // its points are not all in order of time
};

// Any point can be written in full. The brief forms are for those that are just as guessed, as most
// of a long run's are. A start has one word of shape, whichever of them chance gives it.
enum Form : uint8_t {
  kFull,
  kOpen,   // a thread's start, which is its clock's next row; its word holds two contexts
  kClose,  // the end of that
  kCloseWithOut,
  kWhole,  // both, with nothing between
  kWholeWithOut,
  kWork,  // a GPU start that follows its launch and its track's last end
  kWorkEnd,
};
constexpr int kFormBits = 3;
// A symbol's other bits number the page's tracks. The last is for those that need more.
constexpr uint32_t kStatedTrack = UINT8_MAX >> kFormBits;
constexpr int kBriefContextBits = 16, kActivityBits = 8;

// The shape of a full point is a word of these, below its context.
enum Shape : uint32_t {
  kSideBits = 3,
  kOnDevice = 1 << 2,
  kOpaque = 1 << 3,
  kOutBits = 3 << 4,
  kNextOut = 1 << 4,   // the slot after the last new one of its ring
  kSpansOut = 2 << 4,  // the slot of its span's start
  kStatedOut = 3 << 4,
  kHasEdges = 1 << 6,
  // A start's time and span are those of a row, and another point's those of its open span's end.
  kGuessed = 1 << 7,
  kHalfGuessed = 1 << 8,  // a start skips some rows; another point states its time
  kOwnSince = 1 << 9,     // otherwise it runs from the track's last point
  kHasMore = 1 << 10,     // parts, exports or imports
};
constexpr int kContextShift = 11;
constexpr uint32_t kStatedContext = UINT32_MAX >> kContextShift;

enum EdgeShape : uint16_t {
  kKindBits = 15,
  kEvidenceShift = 4,
  kHasWork = 1 << 6,
  kHasHypothesis = 1 << 7,
  kFromOwnTrack = 1 << 8,  // its slot is the track's last `out`
  kStatedSource = 1 << 9,  // otherwise the source's time is the one noted for that slot
  kHasNextEdge = 1 << 10,
};

struct OpenSpan {
  Time end = 0;
  int64_t span = 0;
  int32_t out = kNoSlot;
  int32_t context = -1;  // of its end
};

// The last source of a track's edges, and the last time that was stated for one.
struct SourceGuess {
  Time time = 0;
  int32_t slot = 0;
};

struct TrackGuess {
  explicit TrackGuess(Time first = 0) : last(first), launch{first}, other{first} {}

  Time last;
  int32_t out = 0;
  uint32_t depth = 0;
  SourceGuess launch, other;
  // Deeper nesting overwrites the outermost spans, whose ends are then stated.
  OpenSpan open[16];

  OpenSpan& innermost() { return open[depth % std::size(open)]; }
  OpenSpan& push() { return ++depth, innermost(); }
  SourceGuess& source(EdgeKind kind) { return kind == EdgeKind::LAUNCH ? launch : other; }
};

// When each slot was last filled. Slots that collide only make for a wrong guess.
class SlotTimes {
 public:
  void reset(int64_t size) { times_.assign(size, 0), mask_ = size - 1; }
  Time& operator[](int32_t slot) { return times_.data()[slot & mask_]; }

  static uint32_t size_for(int64_t page_points) {
    return std::bit_ceil(static_cast<uint32_t>(page_points / 2));
  }

 private:
  std::vector<Time> times_;
  int32_t mask_ = 0;
};

inline int64_t take_number(const uint8_t*& at) {
  uint64_t value = *at++;
  if (value < 0x80) return value;
  value &= 0x7F;
  for (int shift = 7;; shift += 7) {
    const uint64_t byte = *at++;
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
}

template <class Word>
Word take_word(const uint8_t*& at) {
  Word word;
  std::memcpy(&word, std::exchange(at, at + sizeof word), sizeof word);
  return word;
}

inline uint64_t checksum(std::span<const uint8_t> bytes) {
  return checksum_of(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

}  // namespace longpole::tape_format
