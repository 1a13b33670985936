#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace longpole::recorder::rocm {

// Sixteen hexadecimal digits, the same in every process that this build records.
inline std::string content_name(std::string_view content) {
  char digits[17];
  snprintf(digits, sizeof digits, "%016zx", std::hash<std::string_view>()(content));
  return digits;
}

}  // namespace longpole::recorder::rocm
