#pragma once

#include <string>
#include <utility>

#include "protobuf/wire.hpp"
#include "util/varint.hpp"

namespace longpole::protobuf {

// Appends fields to a buffer.
class Encoder {
 public:
  void number(uint32_t field, uint64_t value) { tag(field, WireType::VARINT), varint(value); }
  void real(uint32_t field, double value) { fixed64(field, std::bit_cast<uint64_t>(value)); }

  void fixed64(uint32_t field, uint64_t value) {
    tag(field, WireType::FIXED64);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void text(uint32_t field, std::string_view value) {
    tag(field, WireType::BYTES), varint(value.size());
    bytes_ += value;
  }

  // A message whose fields `fill` appends.
  template <class Fill>
  void message(uint32_t field, Fill fill) {
    tag(field, WireType::BYTES);
    const size_t length_at = bytes_.size();
    bytes_ += '\0';
    fill();
    set_length(length_at);
  }

  void append(const Encoder& fields) { bytes_ += fields.bytes_; }
  std::string_view bytes() const { return bytes_; }
  void clear() { bytes_.clear(); }

 private:
  void tag(uint32_t field, WireType type) { varint(field << 3 | static_cast<uint32_t>(type)); }

  void varint(uint64_t value) { append_varint(bytes_, value); }

  // One byte was left for it, which is nearly always enough.
  void set_length(size_t at) {
    uint64_t length = bytes_.size() - at - 1;
    for (; length >= 0x80; length >>= 7) bytes_.insert(at++, 1, static_cast<char>(length | 0x80));
    bytes_[at] = static_cast<char>(length);
  }

  std::string bytes_;
};

}  // namespace longpole::protobuf
