#pragma once

#include <link.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace longpole::recorder::openmp {

// A pointer that the dynamic linker fills with a function's address.
struct Import {
  void** slot;
  const char* name;
  const char* version;  // null if any will do
  const char* library;  // that is expected to have that version
  bool is_own;          // the module defines the function, but lets others override it
  bool is_weak;
};

// The program or a library, as it is loaded. Unlike dladdr, none of this waits for a dlopen whose
// constructor may be waiting for this thread.
class Module {
 public:
  explicit Module(const dl_phdr_info& info)
      : path_(info.dlpi_name), base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {}

  static std::vector<Module> all();
  static std::optional<Module> at(const void* address);

  // Both are empty for the program.
  const char* path() const { return path_; }
  std::string_view file() const;
  std::string_view soname() const;
  // Of OpenMP, by its file's name.
  bool is_a_runtime() const;
  std::string title() const { return file().empty() ? "the program" : std::string(file()); }

  std::vector<Import> imports() const;
  bool rebind(const Import& import, void* function) const;

 private:
  bool holds(uintptr_t address) const;
  uintptr_t dynamic_value(int tag) const;
  template <class Entry>
  const Entry* dynamic_table(int tag) const;
  void add_version(Import& import, size_t symbol) const;

  const char* path_;
  uintptr_t base_;
  std::span<const ElfW(Phdr)> segments_;
};

// Neither leaves an error for the program's next dlerror.
void* open_library(const char* path, int flags);
void* find_symbol(void* library, const char* name, const char* version = nullptr);

}  // namespace longpole::recorder::openmp
