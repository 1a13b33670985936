#pragma once

// The parts of `{{code ADDRESS VERSION PATH}}`, which readers/symbols/ turns into a name. A file's
// version is its build id, or else its size and time.

#include <sys/stat.h>

#include <cstdint>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>

namespace longpole::recorder {

inline std::string hex_of(uint64_t number) {
  char text[17];
  return {text, size_t(snprintf(text, sizeof text, "%llx", (unsigned long long)number))};
}

inline std::string hex_of_bytes(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += hex_of(0x100 | byte).substr(1);
  return text;
}

inline std::string file_stamp(const std::string& path) {
  struct stat file = {};
  stat(path.c_str(), &file);
  return hex_of(file.st_size) + "-" + hex_of(file.st_mtim.tv_sec) + "-" +
         hex_of(file.st_mtim.tv_nsec);
}

// As in a URL, so that the reference is ASCII and needs no quoting in JSON.
inline std::string escaped_path(std::string_view path) {
  std::string text;
  for (const char& letter : path) {
    const bool is_plain = letter > ' ' && letter < 127 &&
                          std::string_view("\"\\%{}").find(letter) == std::string_view::npos;
    text += is_plain ? letter : '%';
    if (!is_plain) text += hex_of_bytes({&letter, 1});
  }
  return text;
}

}  // namespace longpole::recorder
