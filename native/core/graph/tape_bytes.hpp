#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace longpole {

// A section of a block as it is written. Room must be made before anything is put.
class TapeBytes {
 public:
  void make_room(size_t bytes) {
    if (static_cast<size_t>(end_ - at_) < bytes) grow(bytes);
  }

  void put(uint64_t value) {
    char8_t* at = at_;
    for (; value >= 0x80; value >>= 7) *at++ = static_cast<char8_t>(value | 0x80);
    *at = static_cast<char8_t>(value), at_ = at + 1;
  }
  void put_byte(uint32_t value) { *at_++ = static_cast<char8_t>(value); }

  template <class Value>
  struct [[gnu::packed]] Unaligned {
    Value value;
  };
  template <class Value>
  Unaligned<Value>& put_word(Value value) {
    return *new (std::exchange(at_, at_ + sizeof value)) Unaligned<Value>{value};
  }

  template <class Value>
  void append(std::span<const Value> values) {
    make_room(values.size_bytes());
    const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
    std::copy_n(bytes, values.size_bytes(), reinterpret_cast<uint8_t*>(at_));
    at_ += values.size_bytes();
  }

  size_t size() const { return at_ - data_.data(); }
  std::span<const uint8_t> view() const {
    return {reinterpret_cast<const uint8_t*>(data_.data()), size()};
  }
  void clear() { at_ = data_.data(); }

 private:
  [[gnu::noinline]] void grow(size_t bytes) {
    const size_t used = size();
    data_.resize(2 * (used + bytes));
    at_ = data_.data() + used, end_ = data_.data() + data_.size();
  }

  // After storing a plain byte, the compiler would have to load all else again.
  char8_t *at_ = nullptr, *end_ = nullptr;
  std::vector<char8_t> data_;
};

}  // namespace longpole
