#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longpole::recorder {

// A text that is written once and then known by its id. It lasts for ever, and through a fork.
struct NameEntry {
  const char* text;
  size_t hash;
  uint32_t length;
  uint32_t id;  // never 0
  bool is_skipped;
  bool opens_gate;  // recording is limited to ranges of this name
  const NameEntry* next = nullptr;

  std::string_view view() const { return {text, length}; }
};
using Name = const NameEntry*;

// Only a new name takes a lock. It ends at a null character, or after 32 KiB.
Name name_of(std::string_view text);
// Quicker where the same pointer comes again, and right even if its text has changed.
Name name_of(const char* text);
// A C++ symbol as its source spells it. This is slow, so keep the result.
Name demangled_name_of(const char* symbol);

// In the order of their ids, from null and to null. Needs the structure lock.
Name name_after(Name name);

// Appends the text in quotes. Bytes that are not UTF-8 are left for the reader to replace.
void append_json_string(std::string& json, std::string_view text);

}  // namespace longpole::recorder
