#pragma once

// No descriptor stays open, as a program may close them all.

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

namespace longpole::recorder {

size_t page_bytes();

// A part of a file. What is stored in it survives the process.
struct Mapping {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  uint64_t offset = 0;

  explicit operator bool() const { return bytes != nullptr; }
  void unmap();
};

// Adds an empty packet of whole pages at `offset`, the file's end, and maps it. The file is valid
// CTF throughout. On failure errno says why.
template <class Header>
Mapping append_packet(const std::string& path, uint64_t offset, size_t size, Header header);

// The file appears whole or not at all. On failure errno says why.
bool write_whole_file(const std::string& folder, const char* name, std::string_view text);

// Makes what was stored before it a part of the file.
template <class Value>
void commit(Value& field, std::type_identity_t<Value> value) {
  std::atomic_ref(field).store(value, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace longpole::recorder
