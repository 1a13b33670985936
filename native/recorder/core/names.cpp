#include "core/names.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#include "core/recording.hpp"

namespace longpole::recorder {
namespace {

constexpr size_t kLongestName = 32 << 10, kMostNames = 1 << 20, kMostNameBytes = 128 << 20;
constexpr std::string_view kOverflowName = "(too many names)";
constexpr int kRecentBits = 12;

// Open addressing. It is read with no lock, so a table that is outgrown is never freed.
struct NameTable {
  explicit NameTable(size_t size) : slots(size) {}

  Name find(std::string_view text, size_t hash) const {
    for (size_t at = hash;; ++at) {
      const Name name = slots[at & (slots.size() - 1)].load(std::memory_order_acquire);
      if (!name || (name->hash == hash && name->view() == text)) return name;
    }
  }

  void add(Name name) {
    size_t at = name->hash;
    while (slots[at & (slots.size() - 1)]) ++at;
    slots[at & (slots.size() - 1)] = name;
  }

  std::vector<std::atomic<Name>> slots;
};

constinit std::atomic<NameTable*> name_table = nullptr;
constinit std::atomic<Name> overflow_name = nullptr;
constinit std::atomic<Name> newest = nullptr;
constinit size_t name_bytes = 0;
// By the address at which a caller keeps the text.
constinit std::atomic<Name> recent_names[1 << kRecentBits] = {};

Name find_name(std::string_view text, size_t hash) {
  const NameTable* table = name_table.load(std::memory_order_acquire);
  return table ? table->find(text, hash) : nullptr;
}

uint32_t count_names() { return newest ? newest.load()->id : 0; }

// The name is in the recording before any thread can use it. A fork may come at any point: at worst
// the child then gives the same text a second id.
Name add_name(std::string_view text, size_t hash) {
  const char* copy = strndup(text.data(), text.size());
  const Name name = new NameEntry{copy,
                                  hash,
                                  newest,
                                  static_cast<uint32_t>(text.size()),
                                  count_names() + 1,
                                  matches_any(settings().skipped, copy),
                                  matches_any(settings().only_within, copy)};
  newest = name;
  name_bytes += text.size();
  if (Recording* recording = Recording::if_started()) recording->definitions.add_name(name);

  NameTable* table = name_table;
  if (table && 2 * name->id <= table->slots.size()) {
    table->add(name);
  } else {
    table = new NameTable(table ? 2 * table->slots.size() : 1024);
    for (Name each = name; each; each = each->previous) table->add(each);
    name_table = table;
  }
  return name;
}

}  // namespace

Name newest_name() { return newest; }

Name name_of(std::string_view text) {
  text = text.empty() ? ""
                      : std::string_view(text.data(),
                                         strnlen(text.data(), std::min(text.size(), kLongestName)));
  const size_t hash = std::hash<std::string_view>()(text);
  if (const Name known = find_name(text, hash)) return known;
  if (const Name instead = overflow_name) return instead;
  {
    const Locked locked(structure_mutex());
    if (const Name known = find_name(text, hash)) return known;
    if (count_names() < kMostNames && name_bytes < kMostNameBytes) return add_name(text, hash);
    if (overflow_name) return overflow_name;
    overflow_name = add_name(kOverflowName, std::hash<std::string_view>()(kOverflowName));
  }
  report("too_many_names", "the program has used too many distinct names; new ones are not kept");
  return overflow_name;
}

Name name_of(const char* text) {
  if (!text) text = "";
  const uint64_t scattered = reinterpret_cast<uintptr_t>(text) * 0x9E3779B97F4A7C15ULL;
  std::atomic<Name>& recent = recent_names[scattered >> (64 - kRecentBits)];
  Name name = recent.load(std::memory_order_acquire);
  if (name && strcmp(name->text, text) == 0) [[likely]]
    return name;
  name = name_of(std::string_view(text, strnlen(text, kLongestName)));
  recent.store(name, std::memory_order_release);
  return name;
}

Name demangled_name_of(const char* symbol) {
  const Unseen unseen;
  const bool is_mangled = symbol && strncmp(symbol, "_Z", 2) == 0;
  char* plain = is_mangled ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr;
  const Name name = plain ? name_of(std::string_view(plain)) : name_of(symbol);
  free(plain);
  return name;
}

void append_json_string(std::string& json, std::string_view text) {
  json += '"';
  for (const unsigned char letter : text) {
    if (letter < ' ') {
      json += letter < 16 ? "\\u000" : "\\u001";
      json += "0123456789abcdef"[letter % 16];
      continue;
    }
    if (letter == '"' || letter == '\\') json += '\\';
    json += static_cast<char>(letter);
  }
  json += '"';
}

}  // namespace longpole::recorder
