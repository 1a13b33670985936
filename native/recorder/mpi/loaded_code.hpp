#pragma once

// The program and its libraries, as the dynamic linker has laid them out.

#include <link.h>

#include <span>
#include <string>
#include <vector>

namespace longpole::recorder::mpi {

class LoadedCode {
 public:
  // In the order in which they were loaded. Only while the dynamic linker runs constructors are
  // they all relocated, and sure to stay.
  static std::vector<LoadedCode> all();
  // The file name of the one that holds this address, or empty.
  static std::string_view name_at(const void* address);

  std::string_view name() const { return name_; }
  std::span<const char> extent() const;
  // Null if it defines no such symbol.
  void* address_of(const char* symbol) const;

  struct Detour {
    std::string symbol;
    void *from, *to;
  };
  // Whoever looks one of these up in it from now on finds the detour. Gives an errno, or 0.
  int redefine(std::span<const Detour> detours) const;
  // Sends the references that it has already resolved along the detours.
  void rebind(std::span<const Detour> detours) const;

 private:
  explicit LoadedCode(const dl_phdr_info& info);

  template <class Type>
  Type* table(int64_t tag) const;
  uintptr_t entry(int64_t tag) const;
  ElfW(Sym) * find(const char* symbol) const;
  int protection_at(uintptr_t address) const;
  int overwrite(void* place, uintptr_t value) const;

  std::string_view name_;
  uintptr_t base_;
  std::span<const ElfW(Phdr)> segments_;
};

}  // namespace longpole::recorder::mpi
