// UTF-8 and JSON from what NVTX hands over.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace longpole::recorder::nvtx {

// Reads code units of `width` bytes, up to a null or the `most` that there are.
std::string utf8(const void* units, size_t width, size_t most = SIZE_MAX);
inline std::string utf8(const char* text) { return text ? text : ""; }
inline std::string utf8(const wchar_t* text) { return text ? utf8(text, sizeof *text) : ""; }

std::string quoted(std::string_view text);
std::string hexadecimal(uint64_t value);

template <typename Number>
std::string number(Number value) {
  char digits[64];
  const std::string_view text(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
  if constexpr (std::is_floating_point_v<Number>) {
    if (!__builtin_isfinite(value)) return quoted(text);
  }
  return std::string(text);
}

class JsonObject {
 public:
  void add(std::string_view key, std::string_view json) {
    if (!members_.empty()) members_ += ',';
    members_ += quoted(key);
    members_ += ':';
    last_value_at_ = members_.size();
    members_ += json;
  }
  bool empty() const { return members_.empty(); }
  std::string text() const { return '{' + members_ + '}'; }
  std::string last_value() const { return members_.substr(last_value_at_); }

 private:
  std::string members_;
  size_t last_value_at_ = 0;
};

}  // namespace longpole::recorder::nvtx
