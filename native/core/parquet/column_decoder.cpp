#include "parquet/column_decoder.hpp"

#include <array>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "util/varint.hpp"
#include "util/vectorized.hpp"

namespace longpole {
namespace {

// Parquet's numbers for them.
enum class Encoding { PLAIN = 0, DELTA_BINARY_PACKED = 5, RLE_DICTIONARY = 8 };

constexpr size_t kMiniblocks = 4, kMiniblockValues = 32, kOverread = 16;

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

// Calls `use(index, number)` for eight numbers. With their width known, every shift is a constant.
template <int bits, class Use>
[[gnu::always_inline]] inline void unpack_eight(const uint8_t* in, Use use) {
  using Word = std::conditional_t<bits <= 56, uint64_t, unsigned __int128>;
#pragma GCC unroll 8
  for (int index = 0; index < 8; ++index) {
    Word word;
    std::memcpy(&word, in + index * bits / 8, sizeof word);
    use(index, static_cast<uint64_t>(word >> index * bits % 8 & ((Word{1} << bits) - 1)));
  }
}

template <int bits>
uint64_t add_deltas(const uint8_t* in, uint64_t least, uint64_t value, uint64_t* out) {
#pragma GCC unroll 1
  for (size_t at = 0; at < kMiniblockValues; at += 8, in += bits)
    unpack_eight<bits>(
        in, [&](int index, uint64_t delta) { out[at + index] = value += least + delta; });
  return value;
}

template <int bits>
void look_up(const uint8_t* in, size_t count, std::span<const uint64_t> dictionary, uint64_t* out) {
  for (size_t at = 0; at < count; at += 8, in += bits) {
    unpack_eight<bits>(in, [&](int index, uint64_t entry) {
      if (entry < dictionary.size()) [[likely]] {
        out[at + index] = dictionary.data()[entry];
      } else if (at + index < count) {
        throw std::invalid_argument("an index lies outside its dictionary");
      }
    });
  }
}

constexpr auto kDeltaAdders = []<int... bits>(std::integer_sequence<int, bits...>) {
  return std::array{add_deltas<bits>...};
}(std::make_integer_sequence<int, 65>());

constexpr auto kLookUps = []<int... bits>(std::integer_sequence<int, bits...>) {
  return std::array{look_up<bits>...};
}(std::make_integer_sequence<int, 25>());

template <class From, class To>
LONGPOLE_VECTORIZED void convert(const void* from, size_t count, To* to) {
  for (size_t index = 0; index < count; ++index) {
    From value;
    std::memcpy(&value, static_cast<const char*>(from) + index * sizeof value, sizeof value);
    to[index] = static_cast<To>(value);
  }
}

void widen(const uint8_t* plain, size_t width, size_t count, uint64_t* out) {
  width == 8 ? convert<uint64_t>(plain, count, out) : convert<uint32_t>(plain, count, out);
}

}  // namespace

ColumnDecoder::ColumnDecoder(size_t width, std::span<const uint8_t> dictionary,
                             std::vector<StoredPage> pages)
    : width_(width), pages_(std::move(pages)) {
  require(width == 4 || width == 8, "values are of an unknown width");
  dictionary_.resize(dictionary.size() / width);
  widen(dictionary.data(), width, dictionary_.size(), dictionary_.data());
}

void ColumnDecoder::read(void* out, size_t size, size_t count) {
  require(size == 1 || size == 4 || size == 8, "values are of an unknown size");
  for (size_t done = 0; done < count;) {
    if (next_ == decoded_ && size == 8 && count - done >= kBlock) {
      done += decode_block(static_cast<uint64_t*>(out) + done);
      continue;
    }
    if (next_ == decoded_) decoded_ = decode_block(block_), next_ = 0;
    const size_t some = std::min(count - done, decoded_ - next_);
    if (size == 8) convert<uint64_t>(block_ + next_, some, static_cast<uint64_t*>(out) + done);
    if (size == 4) convert<uint64_t>(block_ + next_, some, static_cast<uint32_t*>(out) + done);
    if (size == 1) convert<uint64_t>(block_ + next_, some, static_cast<uint8_t*>(out) + done);
    next_ += some, done += some;
  }
}

size_t ColumnDecoder::decode_block(uint64_t* block) {
  while (rest_.values == 0) start_page();
  size_t count = 0;
  switch (static_cast<Encoding>(rest_.encoding)) {
    case Encoding::PLAIN:
      count = decode_plain(block);
      break;
    case Encoding::RLE_DICTIONARY:
      count = decode_indices(block);
      break;
    case Encoding::DELTA_BINARY_PACKED:
      count = decode_deltas(block);
      break;
    default:
      throw std::invalid_argument("a page has an unknown encoding");
  }
  rest_.values -= count, is_page_new_ = false;
  return count;
}

void ColumnDecoder::start_page() {
  require(next_page_ < pages_.size(), "a column has too few values");
  rest_ = pages_[next_page_++], is_page_new_ = true, run_ = 0;
}

size_t ColumnDecoder::decode_plain(uint64_t* block) {
  const size_t count = std::min(kBlock, rest_.values);
  widen(take(count * width_), width_, count, block);
  return count;
}

size_t ColumnDecoder::decode_indices(uint64_t* block) {
  if (is_page_new_) index_bits_ = *take(1);
  require(index_bits_ < std::ssize(kLookUps), "indices are too wide");
  while (run_ == 0) {
    const uint64_t head = take_varint();
    is_run_packed_ = head & 1, run_ = is_run_packed_ ? (head >> 1) * 8 : head >> 1;
    if (is_run_packed_) continue;
    uint32_t entry = 0;
    const size_t bytes = (index_bits_ + 7) / 8;
    std::memcpy(&entry, take(bytes), bytes);
    require(entry < dictionary_.size(), "an index lies outside its dictionary");
    last_ = dictionary_[entry];
  }
  const size_t count = std::min({kBlock, run_, rest_.values});
  if (is_run_packed_) {
    kLookUps[index_bits_](take_padded((count + 7) / 8 * index_bits_), count, dictionary_, block);
  } else {
    std::fill_n(block, kBlock, uint64_t{last_});
  }
  run_ -= count;
  return count;
}

size_t ColumnDecoder::decode_deltas(uint64_t* block) {
  if (is_page_new_) {
    require(
        take_varint() == kBlock && take_varint() == kMiniblocks && take_varint() == rest_.values,
        "deltas have an unknown layout");
    block[0] = last_ = take_zigzag();
    return 1;
  }
  const size_t count = std::min(kBlock, rest_.values);
  const uint64_t least = take_zigzag();
  const uint8_t* widths = take(kMiniblocks);
  for (size_t at = 0; at < count; at += kMiniblockValues) {
    const size_t bits = *widths++;
    require(bits < kDeltaAdders.size(), "deltas are too wide");
    last_ = kDeltaAdders[bits](take_padded(kMiniblockValues / 8 * bits), least, last_, block + at);
  }
  return count;
}

inline const uint8_t* ColumnDecoder::take(size_t bytes) {
  require(bytes <= rest_.bytes.size(), "a page is cut short");
  return std::exchange(rest_.bytes, rest_.bytes.subspan(bytes)).data();
}

// Unpacking reads whole words, so the last bytes of a page are copied.
inline const uint8_t* ColumnDecoder::take_padded(size_t bytes) {
  const uint8_t* taken = take(bytes);
  if (rest_.bytes.size() >= kOverread) return taken;
  padded_.assign(taken, taken + bytes);
  padded_.resize(bytes + kOverread);
  return padded_.data();
}

uint64_t ColumnDecoder::take_varint() {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    require(shift < 64, "a number is too long");
    const uint64_t byte = *take(1);
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
}

uint64_t ColumnDecoder::take_zigzag() { return unzigzag(take_varint()); }

}  // namespace longpole
