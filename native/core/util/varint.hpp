// Numbers in seven bits a byte, the lowest first, as Protocol Buffers, Thrift and Parquet have
// them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longpole {

constexpr size_t kMostVarintBytes = 10;

inline uint64_t zigzag(int64_t value) { return static_cast<uint64_t>(value) << 1 ^ value >> 63; }
inline int64_t unzigzag(uint64_t value) { return value >> 1 ^ -(value & 1); }

inline void append_varint(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

// Takes one off the front. False if it is cut off or too long.
inline bool take_varint(std::string_view& bytes, uint64_t& value) {
  value = 0;
  for (size_t i = 0; i < bytes.size() && i < kMostVarintBytes; ++i) {
    const auto byte = static_cast<uint8_t>(bytes.data()[i]);
    value |= uint64_t{byte & 0x7Fu} << 7 * i;
    if (byte < 0x80) return bytes.remove_prefix(i + 1), true;
  }
  return false;
}

}  // namespace longpole
