#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "collect/spill.hpp"
#include "util/archive.hpp"

namespace longpole {

// One half of a span, for formats that write its begin and end apart and out of order. Where they
// come in order, a SpanStack is much cheaper.
struct HalfSpan {
  Time start = 0;
  SpanRow span;
  uint64_t scope = 0;  // halves pair up, innermost first, within one scope
  bool is_end = false;
};

struct HalfRow {
  Time start = 0;
  int64_t id = kNoId;
  int64_t correlation = 0;
  int64_t bytes = 0;
  int64_t order = 0;
  uint64_t scope = 0;
  int32_t track = 0;
  int32_t name = 0;
  Kind kind = Kind::RANGE;
  bool is_end = false;

  bool precedes_at_same_start(const HalfRow& other) const { return order < other.order; }

  static constexpr auto fields() {
    using Self = HalfRow;
    return std::tuple{LONGPOLE_FIELD(start), LONGPOLE_FIELD(id),    LONGPOLE_FIELD(correlation),
                      LONGPOLE_FIELD(bytes), LONGPOLE_FIELD(order), LONGPOLE_FIELD(scope),
                      LONGPOLE_FIELD(track), LONGPOLE_FIELD(name),  LONGPOLE_FIELD(kind),
                      LONGPOLE_FIELD(is_end)};
  }
};

// What is known of some spans without reading them again.
struct SpanSummary {
  int64_t spans = 0;
  int64_t kernels = 0;
  int64_t calls = 0;
  // Two inputs that agree on these, once their time bases are added, hold the same run.
  uint64_t span_digest = 0;
  uint64_t kernel_digest = 0;
  uint64_t call_digest = 0;
  // Over the spans that do not start at zero, which is how profilers write a lost time.
  Time first_start = kNever;
  Time last_start = kLongAgo;
  Time last_end = kLongAgo;
  Time last_host_end = kLongAgo;

  void add(const SpanSummary& other);

  static constexpr auto fields() {
    using Self = SpanSummary;
    return std::tuple{LONGPOLE_FIELD(spans),       LONGPOLE_FIELD(kernels),
                      LONGPOLE_FIELD(calls),       LONGPOLE_FIELD(call_digest),
                      LONGPOLE_FIELD(span_digest), LONGPOLE_FIELD(kernel_digest),
                      LONGPOLE_FIELD(first_start), LONGPOLE_FIELD(last_end)};
  }
};

// Takes rows in any order from one thread at a time, and spills them as sorted blocks.
class Lane {
 public:
  static constexpr int32_t kMostTracks = 1 << 22;

  Lane(Spill& spill, size_t block_rows)
      : spill_(spill), block_rows_(std::min(block_rows, Block::kMostRows)) {}

  void add(const SpanRow& row) { push(row); }
  void add(const OperationRow& row) { push(row); }
  void add(const InstantRow& row) { push(row); }
  void add(const CounterRow& row) { push(row); }
  void add(const MessageRow& row) { push(row); }
  void add(const HalfSpan& half);

  // A track's rows, which can take one more. They last until another row is added to the lane.
  template <class Row>
  [[gnu::always_inline]] std::vector<Row>& with_room(int32_t track) {
    auto& by_track = std::get<Table<Row>>(tables_).by_track;
    const auto index = static_cast<size_t>(track);
    const auto is_full = [&] {
      return by_track.data()[index].size() == by_track.data()[index].capacity();
    };
    if (index >= by_track.size() || is_full()) [[unlikely]] {
      make_room<Row>(track);
    }
    return by_track.data()[index];
  }

  ProblemCounts& problems() { return problems_; }

  // For a lane that numbers things its own way: the sink's number for each of its own. An empty
  // list leaves them as they are. The rows of a track that is given -1 are left out.
  void renumber(std::vector<int32_t> tracks, std::vector<int32_t> names,
                std::vector<int32_t> communicators = {}) {
    tracks_ = std::move(tracks), names_ = std::move(names);
    communicators_ = std::move(communicators);
  }

  // Frees the lane's buffers, up to 30 MB. More rows may follow.
  void flush();
  void keep(Archive& archive);
  // Whether the spill holds its blocks as they were written.
  bool is_sound() const;

  int32_t sink_track(int32_t own) const { return tracks_.empty() ? own : tracks_.at(own); }
  const std::vector<int32_t>& sink_names() const { return names_; }
  const std::vector<int32_t>& sink_communicators() const { return communicators_; }
  const std::vector<SpanSummary>& summaries() const { return summaries_; }
  Time last_half() const { return last_half_; }
  template <class Row>
  const std::vector<Block>& blocks() const {
    return std::get<Table<Row>>(tables_).blocks;
  }

 private:
  template <class Row>
  struct Table {
    std::vector<std::vector<Row>> by_track;
    std::vector<Block> blocks;
  };

  template <class Row>
  void push(const Row& row) {
    with_room<Row>(row.track).push_back(row);
  }

  template <class Row>
  void make_room(int32_t track);
  template <class Row>
  void spill(std::vector<Row>& rows);

  Spill& spill_;
  size_t block_rows_;
  size_t reserved_rows_ = 0;
  std::tuple<Table<SpanRow>, Table<HalfRow>, Table<OperationRow>, Table<InstantRow>,
             Table<CounterRow>, Table<MessageRow>>
      tables_;
  std::vector<SpanSummary> summaries_;
  std::vector<int32_t> tracks_, names_, communicators_;
  ProblemCounts problems_;
  int64_t halves_ = 0;
  Time last_half_ = kLongAgo;
};

}  // namespace longpole
