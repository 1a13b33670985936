#include "collect/lane.hpp"

#include <numeric>
#include <stdexcept>

#include "collect/packed_rows.hpp"
#include "util/vectorized.hpp"

namespace longpole {
namespace {

constexpr Time kLongestSpan = 365 * kDay;
constexpr size_t kBlocksHeld = 128;

// Spans are mostly recorded as they end, so a parent follows its children. A walk backwards with
// a stack puts those, and rows that are in order already, in order of their start.
template <class Row>
[[gnu::noinline]] const std::vector<uint32_t>& order_of(std::span<const Row> rows) {
  thread_local std::vector<uint32_t> order;
  order.resize(rows.size());
  const auto is_before = [rows = rows.data()](uint32_t a, uint32_t b) {
    return precedes(rows[a], rows[b]);
  };
  // The stack grows from the front of the list, and the result from its back.
  uint32_t *const bottom = order.data(), *const end = bottom + rows.size(), *top = bottom,
                  *out = end;
  bool is_sorted = true;
  const auto put = [&](uint32_t row) {
    is_sorted &= out == end || !is_before(*out, row);
    *--out = row;
  };
  for (uint32_t row = rows.size(); row-- > 0;) {
    while (top != bottom && !is_before(top[-1], row)) put(*--top);
    const Time parent = top != bottom ? rows[top[-1]].start : kLongAgo;
    const auto follows_another = [all = rows.data(), parent](uint32_t own) {
      return own > 0 && all[own - 1].start < all[own].start && all[own - 1].start > parent;
    };
    if (follows_another(row)) {
      for (put(row--); follows_another(row);) *--out = row--;
    }
    *top++ = row;
  }
  while (top != bottom) put(*--top);
  if (!is_sorted) {
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), is_before);
  }
  return order;
}

LONGPOLE_WIDELY_VECTORIZED SpanSummary summary_of(const Time* starts, const Time* durs,
                                                  const int64_t* kinds, size_t count) {
  uint64_t span_digest = 0, kernel_digest = 0, call_digest = 0;
  int64_t kernels = 0, calls = 0;
  Time first_start = kNever, last_start = kLongAgo, last_end = kLongAgo, last_host_end = kLongAgo;
  // Masks, which the compiler turns into vector instructions where it would not a choice.
  const auto either = [](int64_t mask, Time a, Time b) { return (a & mask) | (b & ~mask); };
  for (size_t i = 0; i < count; ++i) {
    const Time start = starts[i], end = start + durs[i];
    const uint64_t mixed = durs[i] * 0x9E3779B97F4A7C15ULL;
    // The start stays a plain term, so that a time base can be added afterwards.
    const uint64_t digest = (mixed ^ mixed >> 29) + start;
    const int64_t is_kernel = -int64_t{kinds[i] == int64_t(Kind::KERNEL)},
                  is_call = -int64_t{kinds[i] == int64_t(Kind::API)},
                  is_host = -int64_t{kinds[i] > int64_t(Kind::FILL)},
                  is_timed = -int64_t{start != 0};
    span_digest += digest;
    kernels -= is_kernel, kernel_digest += digest & is_kernel;
    calls -= is_call, call_digest += digest & is_call;
    last_host_end = std::max(last_host_end, either(is_host, end, kLongAgo));
    first_start = std::min(first_start, either(is_timed, start, kNever));
    last_start = std::max(last_start, either(is_timed, start, kLongAgo));
    last_end = std::max(last_end, either(is_timed, end, kLongAgo));
  }
  return {int64_t(count), kernels,     calls,      span_digest, kernel_digest,
          call_digest,    first_start, last_start, last_end,    last_host_end};
}

// The problem for which a row is left out, or null.
template <class Row>
const char* fault_of(const Row& row) {
  if (!is_plausible(row.start)) return "untimed_record";
  if constexpr (std::is_same_v<Row, SpanRow>) {
    if (row.dur < 0 || row.dur > kLongestSpan) {
      return row.start == 0 && row.dur > 0 ? "untimed_record" : "impossible_duration";
    }
    if (row.kind > Kind::OVERHEAD) return "unreadable_record";
  }
  return nullptr;
}

}  // namespace

void SpanSummary::add(const SpanSummary& other) {
  spans += other.spans, span_digest += other.span_digest;
  calls += other.calls, call_digest += other.call_digest;
  kernels += other.kernels, kernel_digest += other.kernel_digest;
  first_start = std::min(first_start, other.first_start);
  last_start = std::max(last_start, other.last_start);
  last_end = std::max(last_end, other.last_end);
  last_host_end = std::max(last_host_end, other.last_host_end);
}

void Lane::add(const HalfSpan& half) {
  const SpanRow& span = half.span;
  if (is_plausible(half.start)) last_half_ = std::max(last_half_, half.start);
  push(HalfRow{half.start, span.id, span.correlation, span.bytes, halves_++, half.scope, span.track,
               span.name, span.kind, half.is_end});
}

template <class Row>
void Lane::spill(std::vector<Row>& rows) {
  if (std::ranges::any_of(rows, [](const Row& row) { return fault_of(row); })) {
    std::erase_if(rows,
                  [this](const Row& row) { return fault_of(row) && ++problems_[fault_of(row)]; });
  }
  if (rows.empty()) return;
  thread_local std::vector<char> buffer(Block::kMostStrips * PackedRows<Row>::kMostBytes);
  const std::span<const uint32_t> order = order_of<Row>(rows);
  const Row* const all = rows.data();
  Block block{
      .first_start = all[order[0]].start, .rows = int32_t(rows.size()), .track = all->track};
  PackedRows<Row> packed;
  char* out = buffer.data();
  for (size_t first = 0; first < rows.size(); first += Strip::kRows) {
    const size_t count = std::min(Strip::kRows, rows.size() - first);
    for (size_t i = 0; i < count; ++i) packed.set(i, all[order.data()[first + i]]);
    if constexpr (std::is_same_v<Row, SpanRow>) {
      if (block.track >= std::ssize(summaries_)) summaries_.resize(block.track + 1);
      summaries_[block.track].add(summary_of(packed.column(&Row::start), packed.column(&Row::dur),
                                             packed.column(&Row::kind), count));
    }
    const char* const begin = std::exchange(out, packed.pack(count, out));
    block.strip_bytes[first / Strip::kRows] = static_cast<uint16_t>(out - begin);
  }
  spill_.write(block, buffer.data());
  std::get<Table<Row>>(tables_).blocks.push_back(block);
  rows.clear();
}

template <class Row>
void Lane::make_room(int32_t track) {
  if (track < 0) throw std::out_of_range("a row has a negative track");
  if (track >= kMostTracks) throw std::overflow_error("has more than 4,194,304 tracks");
  if (reserved_rows_ >= kBlocksHeld * block_rows_) flush();
  auto& by_track = std::get<Table<Row>>(tables_).by_track;
  if (track >= std::ssize(by_track)) by_track.resize(track + 1);
  std::vector<Row>& rows = by_track[track];
  if (rows.size() >= block_rows_) return spill(rows);
  reserved_rows_ -= rows.capacity();
  rows.reserve(std::min(std::max<size_t>(4 * rows.size(), 8), block_rows_));
  reserved_rows_ += rows.capacity();
}

void Lane::flush() {
  const auto flush_table = [this](auto& table) {
    for (auto& rows : table.by_track) spill(rows);
    decltype(table.by_track)().swap(table.by_track);
  };
  std::apply([&](auto&... table) { (flush_table(table), ...); }, tables_);
  reserved_rows_ = 0;
}

void Lane::keep(Archive& archive) {
  flush();
  std::apply([&](auto&... table) { archive(table.blocks...); }, tables_);
  archive(summaries_, tracks_, names_, communicators_, problems_, halves_, last_half_);
}

bool Lane::is_sound() const {
  const auto is_sound = [this](const Block& block) { return spill_.is_sound(block); };
  return std::apply(
      [&](auto&... table) { return (std::ranges::all_of(table.blocks, is_sound) && ...); },
      tables_);
}

template void Lane::make_room<SpanRow>(int32_t);
template void Lane::make_room<HalfRow>(int32_t);
template void Lane::make_room<OperationRow>(int32_t);
template void Lane::make_room<InstantRow>(int32_t);
template void Lane::make_room<CounterRow>(int32_t);
template void Lane::make_room<MessageRow>(int32_t);

}  // namespace longpole
