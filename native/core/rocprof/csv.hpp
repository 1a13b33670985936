#pragma once

#include "rocprof/cells.hpp"

namespace longpole {

// rocprofv3 writes names between quotes without escaping the quotes and line breaks in them, so
// a general CSV parser loses such rows and their neighbours. Only one column holds free text,
// which lets a row be split from both ends.
struct CsvLayout {
  char delimiter;
  size_t width;
  size_t name_column;
};

struct CsvRows {
  Cells cells;
  size_t consumed = 0;  // the rest may be the start of a row
  size_t unreadable = 0;
};

// Splits whole lines; with `is_last`, all of the text.
CsvRows split_csv(std::string_view text, const CsvLayout& layout, bool is_last);

}  // namespace longpole
