#include "parquet/pages.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>

#include "util/flat_map.hpp"
#include "util/varint.hpp"
#include "util/vectorized.hpp"

namespace longpole {
namespace {

constexpr size_t kShortValues = 1 << 16;
// A dictionary of more than one value in so many rows costs about what it saves.
constexpr size_t kRowsAnEntry = 6, kTrialRows = 4096;
// Hashing more would take longer than all the other columns do.
constexpr size_t kMostFarValues = 4096;
constexpr size_t kGroup = 32, kGroupsInBlock = 4, kBlock = kGroup * kGroupsInBlock;

uint8_t* put_varint(uint8_t* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<uint8_t>(value | 0x80);
  *out++ = static_cast<uint8_t>(value);
  return out;
}

uint8_t* put_zigzag(uint8_t* out, int64_t value) { return put_varint(out, zigzag(value)); }

// Packs a group's values at `width` bits each. With the width known, every shift is a constant.
template <int width>
void pack(const uint64_t* values, uint8_t* out) {
  std::array<uint64_t, width / 2 + 1> words{};
#pragma GCC unroll 32
  for (size_t i = 0; i < kGroup; ++i) {
    const size_t word = i * width / 64, shift = i * width % 64;
    words[word] |= values[i] << shift;
    if (shift + width > 64) words[word + 1] |= values[i] >> (64 - shift) % 64;
  }
  std::memcpy(out, words.data(), kGroup / 8 * width);
}

using Packer = void (*)(const uint64_t*, uint8_t*);
constexpr auto kPackers = []<int... width>(std::integer_sequence<int, width...>) {
  return std::array<Packer, sizeof...(width)>{pack<width>...};
}(std::make_integer_sequence<int, 65>());

uint8_t* put_group(uint8_t* out, const uint64_t* values, int width) {
  kPackers[width](values, out);
  return out + kGroup / 8 * width;
}

template <class Type>
LONGPOLE_WIDELY_VECTORIZED Range widened(Range range, const Type* values, size_t count) {
  Type least = std::numeric_limits<Type>::max(), most = std::numeric_limits<Type>::min();
  for (size_t i = 0; i < count; ++i) {
    least = std::min(least, values[i]), most = std::max(most, values[i]);
  }
  return {std::min<int64_t>(range.least, least), std::max<int64_t>(range.most, most)};
}

LONGPOLE_WIDELY_VECTORIZED Range widened_above(int64_t floor, const int64_t* values, size_t count) {
  int64_t least = INT64_MAX, most = INT64_MIN;
  for (size_t i = 0; i < count; ++i) {
    const int64_t is_low = -int64_t{values[i] <= floor};
    least = std::min(least, (values[i] & ~is_low) | (INT64_MAX & is_low));
    most = std::max(most, values[i]);
  }
  return most > floor ? Range{least, most} : Range{};
}

uint8_t* room_for(size_t values) {
  thread_local std::vector<uint8_t> scratch;
  scratch.resize(std::max(scratch.size(), 9 * (values + kBlock)));
  return scratch.data();
}

// Joins each two numbers of `width` bits into one byte.
template <int width>
[[gnu::always_inline]] inline size_t pair_up(uint8_t* bytes, size_t count) {
  bytes[count] = 0;
  for (size_t i = 0; i < (count + 1) / 2; ++i) bytes[i] = bytes[2 * i] | bytes[2 * i + 1] << width;
  return (count + 1) / 2;
}

template <class Type>
LONGPOLE_WIDELY_VECTORIZED uint8_t* put_indices(uint8_t* out, const Type* values, size_t count,
                                                Type least, uint64_t spread) {
  // Widths that divide a byte leave the patterns for the compressor to find.
  const int width = std::bit_ceil<unsigned>(std::bit_width(spread));
  *out++ = static_cast<uint8_t>(width);
  if (spread == 0) {
    out = put_varint(out, count << 1);
    *out++ = 0;
    return out;
  }
  const size_t eights = (count + 7) / 8;
  out = put_varint(out, eights << 1 | 1);
  size_t filled = count;
  if (width == 16) {
    for (size_t i = 0; i < count; ++i) {
      const auto index = static_cast<uint16_t>(values[i] - least);
      std::memcpy(out + 2 * i, &index, 2);
    }
    filled *= 2;
  } else {
    for (size_t i = 0; i < count; ++i) out[i] = static_cast<uint8_t>(values[i] - least);
    if (width <= 1) filled = pair_up<1>(out, filled);
    if (width <= 2) filled = pair_up<2>(out, filled);
    if (width <= 4) filled = pair_up<4>(out, filled);
  }
  std::fill(out + filled, out + eights * width, 0);
  return out + eights * width;
}

LONGPOLE_WIDELY_VECTORIZED uint8_t* put_deltas(uint8_t* out, const int64_t* values, size_t count,
                                               bool in_whole_bytes) {
  for (const uint64_t number : {kBlock, kGroupsInBlock, count}) out = put_varint(out, number);
  out = put_zigzag(out, values[0]);
  alignas(64) std::array<uint64_t, kBlock> deltas;
  for (size_t at = 1; at < count; at += kBlock) {
    const size_t size = std::min(kBlock, count - at);
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (size_t i = 0; i < size; ++i) {
      const int64_t delta = deltas.data()[i] =
          static_cast<uint64_t>(values[at + i]) - static_cast<uint64_t>(values[at + i - 1]);
      least = std::min(least, delta), most = std::max(most, delta);
    }
    uint64_t base = least;
    // A delta then has the same low byte in every block.
    if (in_whole_bytes && least != most) base -= (base + 128) % 256;
    std::fill(deltas.begin() + size, deltas.end(), base);
    uint8_t* const widths = put_zigzag(out, base);
    std::fill_n(widths, kGroupsInBlock, 0);
    out = widths + kGroupsInBlock;
    for (size_t group = 0; group < kGroupsInBlock && least != most; ++group) {
      uint64_t *const own = deltas.data() + group * kGroup, bits = 0;
#pragma GCC unroll 1
      for (size_t i = 0; i < kGroup; ++i) bits |= own[i] -= base;
      const int width = std::bit_width(bits);
      widths[group] = static_cast<uint8_t>(in_whole_bytes ? (width + 7) / 8 * 8 : width);
      out = put_group(out, own, widths[group]);
    }
  }
  return out;
}

// Numbers the values that occur: by a table for those near the least, and a map for the rest.
template <class Type>
class Ranks {
 public:
  Ranks(std::span<const Type> values, int64_t least) : values_(values.data()), least_(least) {
    near_.assign(kFar + 1, 0);
    indices_.resize(values.size()), far_rows_.resize(values.size());
  }

  size_t size() const { return near_count_ + far_.size(); }
  size_t far_size() const { return far_.size(); }

  // No processor can foresee which values are far, so they are set aside without a branch.
  void notice(size_t first, size_t past) {
    uint16_t *const near = near_.data(), *const indices = indices_.data();
    uint32_t* const far_rows = far_rows_.data();
    size_t fresh = 0, far_count = far_count_;
    near[kFar] = 1;
    for (size_t row = first; row < past; ++row) {
      const size_t place = std::min<uint64_t>(offset_of(row), kFar);
      indices[row] = static_cast<uint16_t>(place);
      fresh += 1 - std::exchange(near[place], 1);
      far_rows[far_count] = static_cast<uint32_t>(row), far_count += place == kFar;
    }
    near_count_ += fresh;
    for (; far_count_ < far_count; ++far_count_) far_[offset_of(far_rows[far_count_])];
  }

  // Gives each row's place in the dictionary.
  std::span<const uint16_t> number(std::vector<Type>& dictionary) {
    uint16_t* const near = near_.data();
    dictionary.resize(near_count_);
    for (size_t offset = 0, rank = 0; rank < near_count_; ++offset) {
      dictionary.data()[rank] = static_cast<Type>(least_ + offset);
      rank += std::exchange(near[offset], static_cast<uint16_t>(rank));
    }
    std::vector<uint64_t> far;
    far_.for_each([&](uint64_t offset, uint16_t) { far.push_back(offset); });
    std::ranges::sort(far);
    for (const uint64_t offset : far) {
      far_[offset] = static_cast<uint16_t>(dictionary.size());
      dictionary.push_back(static_cast<Type>(least_ + offset));
    }
    for (uint16_t& index : indices_) index = near[index];
    for (const uint32_t row : std::span(far_rows_).first(far_count_)) {
      indices_[row] = *far_.find(offset_of(row));
    }
    return indices_;
  }

 private:
  static constexpr uint64_t kFar = kShortValues - 1;

  uint64_t offset_of(size_t row) const { return values_[row] - least_; }

  const Type* const values_;
  const uint64_t least_;
  static inline thread_local std::vector<uint16_t> near_, indices_;
  static inline thread_local std::vector<uint32_t> far_rows_;
  size_t near_count_ = 0, far_count_ = 0;
  FlatMap<uint16_t> far_;
};

}  // namespace

void Range::widen(const int32_t* values, size_t count) { *this = widened(*this, values, count); }
void Range::widen(const int64_t* values, size_t count) { *this = widened(*this, values, count); }

Range range_above(int64_t floor, std::span<const int64_t> values) {
  return widened_above(floor, values.data(), values.size());
}

PageBody encode_deltas(std::span<const int64_t> values, bool in_whole_bytes) {
  uint8_t* const out = room_for(values.size());
  return {out, put_deltas(out, values.data(), values.size(), in_whole_bytes)};
}

template <class Type>
PageBody encode_offsets(std::span<const Type> values, Range range) {
  const uint64_t spread = static_cast<uint64_t>(range.most) - static_cast<uint64_t>(range.least);
  if (spread >= kShortValues) throw std::out_of_range("the values lie too far apart");
  uint8_t* const out = room_for(values.size());
  return {out, put_indices<Type>(out, values.data(), values.size(), range.least, spread)};
}

template <class Type>
PageBody encode_ranks(std::span<const Type> values, Range range, std::vector<Type>& dictionary) {
  const size_t most = std::min(values.size() / kRowsAnEntry, kShortValues);
  Ranks<Type> ranks(values, range.least);
  for (size_t seen = 0; seen < values.size();) {
    const size_t known = ranks.size(), rows = std::min(kTrialRows, values.size() - seen);
    ranks.notice(seen, seen + rows);
    seen += rows;
    // New values grow rarer, but seldom to less than a quarter.
    const size_t to_come = (ranks.size() - known) * (values.size() - seen) / kTrialRows / 4;
    if (ranks.size() + to_come > most || ranks.far_size() > kMostFarValues) return {};
  }
  const std::span<const uint16_t> indices = ranks.number(dictionary);
  return encode_offsets<uint16_t>(indices, {0, std::ssize(dictionary) - 1});
}

template PageBody encode_offsets(std::span<const int32_t>, Range);
template PageBody encode_offsets(std::span<const int64_t>, Range);
template PageBody encode_ranks(std::span<const int32_t>, Range, std::vector<int32_t>&);
template PageBody encode_ranks(std::span<const int64_t>, Range, std::vector<int64_t>&);

}  // namespace longpole
