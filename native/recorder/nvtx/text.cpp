#include "nvtx/text.hpp"

#include <cstring>

#include "core/names.hpp"

namespace longpole::recorder::nvtx {
namespace {

constexpr uint32_t kReplacement = 0xFFFD;

void append_utf8(std::string& text, uint32_t point) {
  if (point > 0x10FFFF || (point >= 0xD800 && point < 0xE000)) point = kReplacement;
  const int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  constexpr uint8_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[tail] | point >> 6 * tail);
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> 6 * i & 0x3F));
}

}  // namespace

std::string utf8(const void* units, size_t width, size_t most) {
  const auto unit = [&](size_t index) {
    uint32_t value = 0;
    if (index < most) std::memcpy(&value, static_cast<const char*>(units) + index * width, width);
    return value;
  };
  std::string text;
  for (size_t i = 0; uint32_t point = unit(i); ++i) {
    if (width == 1) {
      text += static_cast<char>(point);
      continue;
    }
    if (width == 2 && point >> 10 == 0xD800 >> 10 && unit(i + 1) >> 10 == 0xDC00 >> 10) {
      point = 0x10000 + ((point & 0x3FF) << 10 | (unit(++i) & 0x3FF));
    }
    append_utf8(text, point);
  }
  return text;
}

std::string quoted(std::string_view text) {
  std::string json;
  append_json_string(json, text);
  return json;
}

std::string hexadecimal(uint64_t value) {
  char text[18] = {'0', 'x'};
  return {text, std::to_chars(text + 2, text + sizeof text, value, 16).ptr};
}

}  // namespace longpole::recorder::nvtx
