#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "model/rows.hpp"

namespace longpole {

inline std::string_view unquoted(std::string_view token) {
  const bool quoted = token.size() >= 2 && token.front() == '"' && token.back() == '"';
  return quoted ? token.substr(1, token.size() - 2) : token;
}

struct Decimal {
  int64_t value;
  bool rounded;  // written with an exponent and too few digits to tell microseconds apart
};

// The decimal number `text` times 10^scale, exactly: doubles lose the nanoseconds of epoch times.
// Values beyond 64 bits saturate.
inline std::optional<Decimal> parse_decimal(std::string_view text, int scale) {
  const char *at = text.data(), *end = at + text.size();
  const bool negative = at != end && *at == '-';
  at += negative;
  uint64_t digits = 0;
  int exponent = scale;
  bool any = false, fraction = false;
  for (; at != end; ++at) {
    if (const unsigned digit = *at - '0'; digit < 10) {
      any = true;
      if (digits < 1'000'000'000'000'000'000ULL) {
        digits = digits * 10 + digit;
        exponent -= fraction;
      } else {
        exponent += !fraction;
      }
    } else if (*at == '.' && !fraction) {
      fraction = true;
    } else {
      break;
    }
  }
  if (!any) return std::nullopt;
  const bool scientific = at != end;
  if (scientific) {
    if (*at != 'e' && *at != 'E') return std::nullopt;
    at += 1 + (at + 1 != end && at[1] == '+');
    int16_t written = 0;
    const auto [stop, error] = std::from_chars(at, end, written);
    if (error != std::errc() || stop != end) return std::nullopt;
    exponent += written;
  }
  const bool rounded = scientific && exponent >= 9;
  constexpr uint64_t kMost = std::numeric_limits<int64_t>::max();
  for (; exponent > 0 && digits != 0; --exponent)
    digits = digits > kMost / 10 ? kMost : digits * 10;
  for (; exponent < 0 && digits != 0; ++exponent) digits = (digits + (exponent == -1 ? 5 : 0)) / 10;
  const auto value = static_cast<int64_t>(std::min(digits, kMost));
  return Decimal{negative ? -value : value, rounded};
}

// An integer or a hexadecimal handle, quoted or not; `otherwise` for anything else.
inline int64_t parse_integer(std::string_view token, int64_t otherwise) {
  const std::string_view text = unquoted(token);
  if (text.starts_with("0x")) {
    uint64_t handle = 0;
    const auto result = std::from_chars(text.data() + 2, text.data() + text.size(), handle, 16);
    return result.ec == std::errc() ? static_cast<int64_t>(handle) : otherwise;
  }
  const auto number = parse_decimal(text, 0);
  return number ? number->value : otherwise;
}

}  // namespace longpole
