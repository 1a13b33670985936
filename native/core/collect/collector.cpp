#include "collect/collector.hpp"

#include <stdexcept>
#include <unordered_map>

#include "collect/merger.hpp"
#include "collect/packed_rows.hpp"
#include "collect/span_stack.hpp"

namespace longpole {
namespace {

int32_t or_unknown(const std::vector<int32_t>& numbers, int32_t index) {
  return static_cast<size_t>(index) < numbers.size() ? numbers[index] : kUnknown;
}

// Gives each row to `keeps` to finish, and leaves out those that it refuses.
template <class Row, class Keeps>
void read_rows(const Spill& spill, const Block& block, size_t first, size_t count,
               std::vector<Row>& rows, Keeps keeps) {
  const size_t past = first + count, first_strip = first / Strip::kRows;
  const char* in = spill.read(block, first_strip, (past + Strip::kRows - 1) / Strip::kRows);
  rows.resize(count);
  Row* out = rows.data();
  PackedRows<Row> packed;
  for (size_t top = first_strip * Strip::kRows; top < past; top += Strip::kRows) {
    in = packed.unpack(std::min(Strip::kRows, block.rows - top), in);
    for (size_t i = std::max(first, top) - top, end = std::min(past - top, Strip::kRows); i < end;
         ++i) {
      packed.get(i, *out);
      if (keeps(*out)) [[likely]]
        ++out;
    }
  }
  rows.resize(out - rows.data());
}

}  // namespace

Collector::Collector(std::shared_ptr<Interner> names, std::shared_ptr<Spill> spill,
                     size_t block_rows, int64_t first_id)
    : names_(std::move(names)),
      spill_(std::move(spill)),
      block_rows_(block_rows),
      next_id_(first_id) {
  new_lane();
}

template <class Row>
void Collector::build(Index<Row>& index, size_t tracks) {
  index.by_track.resize(tracks);
  for (const Lane& lane : lanes_) {
    for (const Block& block : lane.blocks<Row>()) {
      const int32_t track = lane.sink_track(block.track);
      if (track >= 0) index.by_track.at(track).push_back({&block, &lane, this});
    }
  }
}

void Collector::summarize(size_t tracks) {
  summaries_.assign(tracks, whole_ = {});
  for (Lane& lane : lanes_) {
    lane.flush();
    for (int32_t own = 0; own < std::ssize(lane.summaries()); ++own) {
      const SpanSummary& summary = lane.summaries()[own];
      if (summary.spans == 0 || lane.sink_track(own) < 0) continue;
      summaries_.at(lane.sink_track(own)).add(summary);
      whole_.add(summary);
    }
  }
}

void Collector::pair_halves(size_t tracks) {
  Index<HalfRow> index;
  build(index, tracks);
  std::vector<BlockRef> blocks;
  Time end = whole_.last_end;
  for (const std::vector<BlockRef>& own : index.by_track) {
    for (const BlockRef& block : own)
      end = std::max(end, blocks.emplace_back(block).lane->last_half());
  }
  if (blocks.empty()) return;
  Lane& lane = new_lane();
  std::unordered_map<uint64_t, SpanStack> open;
  Merger<HalfRow>(std::move(blocks)).next(SIZE_MAX, [&](const HalfRow& half) {
    SpanStack& stack = open[half.scope];
    if (!half.is_end) {
      stack.enter({half.start, 0, half.id, half.correlation, half.bytes, half.track, half.name, 0,
                   half.kind});
    } else if (SpanRow* named = stack.find(half.name)) {
      stack.leave(lane, half.start, named);
    } else {
      stack.leave_innermost(lane, half.start);
    }
    if (stack.empty()) open.erase(half.scope);
  });
  for (auto& [scope, stack] : open) stack.close_all(lane, end);
  summarize(tracks);
}

const std::vector<SpanSummary>& Collector::close(size_t tracks) {
  summarize(tracks);
  if (!std::exchange(is_paired_, true)) pair_halves(tracks);
  std::apply([&](auto&... index) { (build(index, tracks), ...); }, indexes_);
  return summaries_;
}

void Collector::keep(Archive& archive) {
  for (const size_t lanes = archive.exchange(lanes_.size()); lanes_.size() < lanes;) new_lane();
  for (Lane& lane : lanes_) archive(lane);
  next_id_ = archive.exchange(next_id());
  archive(is_paired_);
}

void Collector::place(std::vector<int32_t> tracks, std::vector<int32_t> communicators, Time shift) {
  store_tracks_ = std::move(tracks), store_communicators_ = std::move(communicators);
  shift_ = shift;
}

ProblemCounts Collector::all_problems() {
  ProblemCounts all{{"untimed_record", untimed_}, {"impossible_duration", too_long_}};
  for (Lane& lane : lanes_) {
    for (const auto& [code, count] : lane.problems()) all[code] += count;
  }
  return all;
}

bool Collector::is_untimed(const SpanRow& span) const {
  const Time first_start = whole_.first_start;
  if (span.start != 0 || first_start == kNever || first_start < 0) return false;
  if (is_device_kind(span.kind) && span.dur == 0) return true;
  const bool reaches_the_rest = span.end() >= first_start;
  if (span.kind == Kind::RANGE && reaches_the_rest && first_start < kDay) return false;
  return first_start >= kSecond && first_start / 10 > whole_.last_end - first_start;
}

bool Collector::is_too_long(const SpanRow& span) const {
  if (span.dur < kSecond || whole_.first_start >= whole_.last_start) return false;
  if (!is_device_kind(span.kind)) {
    return span.dur > kDay && span.dur / 1000 > whole_.last_start - whole_.first_start;
  }
  // With no host spans and nothing behind it in its stream, nothing speaks against a long kernel.
  if (whole_.last_host_end == kLongAgo && summaries_[span.track].last_start == span.start) {
    return false;
  }
  return span.dur / 100 > std::max(whole_.last_start, whole_.last_host_end) - whole_.first_start;
}

bool Collector::is_false(const SpanRow& span) {
  if (is_untimed(span)) return ++untimed_;
  return is_too_long(span) && ++too_long_;
}

template <class Row>
void Collector::read(const BlockRef& from, size_t first, size_t count, std::vector<Row>& rows) {
  const int32_t track = from.lane->sink_track(from.block->track);
  const int32_t store_track = store_tracks_.empty() ? track : store_tracks_.at(track);
  const std::vector<int32_t>& names = from.lane->sink_names();
  read_rows(*spill_, *from.block, first, count, rows, [&, shift = shift_](Row& row) {
    if constexpr (std::is_same_v<Row, SpanRow>) {
      if (row.start == 0 || row.dur >= kSecond) [[unlikely]] {
        row.track = track;
        if (is_false(row)) return false;
      }
    }
    row.track = store_track, row.start += shift;
    if constexpr (requires { row.name; }) {
      if (!names.empty()) row.name = names.at(row.name);
    } else if constexpr (std::is_same_v<Row, OperationRow>) {
      if (!names.empty() && row.operation == Operation::COLLECTIVE) row.event = names.at(row.event);
    } else if constexpr (std::is_same_v<Row, MessageRow>) {
      const std::vector<int32_t>& own = from.lane->sink_communicators();
      if (!own.empty()) row.communicator = or_unknown(own, row.communicator);
      row.communicator = or_unknown(store_communicators_, row.communicator);
    }
    return true;
  });
  if (drift_.gain == 0) return;
  for (Row& row : rows) {
    if constexpr (requires { row.dur; }) row.dur = drift_(row.end()) - drift_(row.start);
    row.start = drift_(row.start);
  }
}

template void Collector::read(const BlockRef&, size_t, size_t, std::vector<SpanRow>&);
template void Collector::read(const BlockRef&, size_t, size_t, std::vector<OperationRow>&);
template void Collector::read(const BlockRef&, size_t, size_t, std::vector<InstantRow>&);
template void Collector::read(const BlockRef&, size_t, size_t, std::vector<CounterRow>&);
template void Collector::read(const BlockRef&, size_t, size_t, std::vector<MessageRow>&);

}  // namespace longpole
