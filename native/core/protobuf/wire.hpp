#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "util/varint.hpp"

namespace longpole::protobuf {

enum class WireType : uint8_t { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5 };

struct Malformed {};

// A field of the wrong type reads as a number or as empty bytes, never as anything unsafe.
struct Field {
  uint32_t number = 0;
  WireType type = WireType::VARINT;
  uint64_t value = 0;  // for BYTES, their length
  std::string_view bytes;

  int64_t integer() const { return static_cast<int64_t>(value); }
  double real() const { return std::bit_cast<double>(value); }
};

// Takes a field off the front, but for the content of a BYTES field.
inline bool take_head(std::string_view& bytes, Field& field) {
  uint64_t tag;
  if (!take_varint(bytes, tag) || tag < 8 || tag >> 32) return false;
  field.number = static_cast<uint32_t>(tag >> 3);
  field.type = static_cast<WireType>(tag & 7);
  field.bytes = {};
  if (field.type == WireType::VARINT || field.type == WireType::BYTES) {
    return take_varint(bytes, field.value);
  }
  if (field.type != WireType::FIXED64 && field.type != WireType::FIXED32) return false;
  const size_t size = field.type == WireType::FIXED64 ? 8 : 4;
  if (bytes.size() < size) return false;
  field.value = 0;
  std::memcpy(&field.value, bytes.data(), size);
  bytes.remove_prefix(size);
  return true;
}

inline bool take_field(std::string_view& bytes, Field& field) {
  if (!take_head(bytes, field)) return false;
  if (field.type != WireType::BYTES) return true;
  if (field.value > bytes.size()) return false;
  field.bytes = {bytes.data(), field.value};
  bytes.remove_prefix(field.value);
  return true;
}

// Takes a message's next field: false at its end. Throws Malformed.
inline bool next(std::string_view& message, Field& field) {
  if (message.empty()) return false;
  if (!take_field(message, field)) throw Malformed();
  return true;
}

// The last field of that number, or one whose number is 0. Throws Malformed.
inline Field find(std::string_view message, uint32_t number) {
  Field found;
  for (Field field; next(message, field);) {
    if (field.number == number) found = field;
  }
  return found;
}

inline bool is_well_formed(std::string_view message) {
  for (Field field; !message.empty();) {
    if (!take_field(message, field)) return false;
  }
  return true;
}

// Appends a repeated number, which a writer may or may not have packed. Throws Malformed.
template <class Numbers>
void append_repeated(const Field& field, WireType element, Numbers& numbers) {
  if (field.type != WireType::BYTES) return numbers.push_back(field.value);
  for (std::string_view rest = field.bytes; !rest.empty();) {
    uint64_t value;
    if (element == WireType::VARINT) {
      if (!take_varint(rest, value)) throw Malformed();
    } else {
      if (rest.size() < sizeof value) throw Malformed();
      std::memcpy(&value, rest.data(), sizeof value);
      rest.remove_prefix(sizeof value);
    }
    numbers.push_back(value);
  }
}

// Makes one id of several, or scatters one over all 64 bits.
inline uint64_t mix(uint64_t first, uint64_t second) {
  uint64_t mixed = (first + 1) * 0x9E3779B97F4A7C15ULL;
  mixed = (mixed ^ mixed >> 32 ^ second) * 0xBF58476D1CE4E5B9ULL;
  return mixed ^ mixed >> 29;
}

// Times from a file may be anything; a sum that overflows sticks at the end of the range.
inline int64_t saturated(__int128 value) {
  return value > INT64_MAX ? INT64_MAX : value < INT64_MIN ? INT64_MIN : int64_t(value);
}

}  // namespace longpole::protobuf
