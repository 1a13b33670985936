#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "chrome/rows.hpp"

namespace longpole {

// A stretch of the event array that starts at a record, parsed on its own.
struct ChromeChunk {
  ChromeRows rows;
  std::optional<std::string> trailer;  // what follows the array, if it ends in this chunk
  bool ends_inside_record = false;
};

ChromeChunk parse_chrome_chunk(std::string_view text);

}  // namespace longpole
