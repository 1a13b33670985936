#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace longpole {

// A data page of a required column, not compressed.
struct StoredPage {
  int encoding = 0;
  size_t values = 0;
  std::span<const uint8_t> bytes;
};

// Decodes one column of a row group, a batch at a time. It knows the encodings that pages.cpp
// writes, and throws std::invalid_argument for any other, or for damage.
class ColumnDecoder {
 public:
  // `width` is the size of a plain value, 4 or 8. The pages' bytes must outlive this.
  ColumnDecoder(size_t width, std::span<const uint8_t> dictionary, std::vector<StoredPage> pages);

  // Each value is cut to `size` bytes: 1, 4 or 8.
  void read(void* out, size_t size, size_t count);

 private:
  static constexpr size_t kBlock = 128;

  // These may fill all kBlock values, and say how many count.
  size_t decode_block(uint64_t* block);
  size_t decode_plain(uint64_t* block);
  size_t decode_indices(uint64_t* block);
  size_t decode_deltas(uint64_t* block);
  void start_page();
  const uint8_t* take(size_t bytes);
  const uint8_t* take_padded(size_t bytes);
  uint64_t take_varint();
  uint64_t take_zigzag();

  size_t width_;
  std::vector<uint64_t> dictionary_;
  std::vector<StoredPage> pages_;
  size_t next_page_ = 0;
  StoredPage rest_;  // of the page being decoded
  bool is_page_new_ = false;
  int index_bits_ = 0;
  size_t run_ = 0;  // indices left in it
  bool is_run_packed_ = false;
  uint64_t last_ = 0;  // the value that a run repeats, or that the next delta is added to
  std::vector<uint8_t> padded_;
  uint64_t block_[kBlock];
  size_t next_ = 0, decoded_ = 0;
};

}  // namespace longpole
