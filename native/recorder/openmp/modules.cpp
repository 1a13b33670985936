#include "openmp/modules.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace longpole::recorder::openmp {
namespace {

template <class Entry>
const Entry* bytes_after(const void* start, size_t bytes) {
  return reinterpret_cast<const Entry*>(static_cast<const char*>(start) + bytes);
}

}  // namespace

std::vector<Module> Module::all() {
  std::vector<Module> modules;
  const auto add = [](dl_phdr_info* info, size_t, void* list) {
    static_cast<std::vector<Module>*>(list)->emplace_back(*info);
    return 0;
  };
  dl_iterate_phdr(add, &modules);
  return modules;
}

std::optional<Module> Module::at(const void* address) {
  struct Search {
    uintptr_t address;
    std::optional<Module> found;
  } search{reinterpret_cast<uintptr_t>(address)};
  const auto visit = [](dl_phdr_info* info, size_t, void* untyped) -> int {
    Search& search = *static_cast<Search*>(untyped);
    if (Module(*info).holds(search.address)) search.found.emplace(*info);
    return search.found.has_value();
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

bool Module::holds(uintptr_t address) const {
  return std::ranges::any_of(segments_, [&](const auto& segment) {
    return segment.p_type == PT_LOAD && address - base_ - segment.p_vaddr < segment.p_memsz;
  });
}

std::string_view Module::file() const {
  const std::string_view path = path_;
  return path.substr(path.rfind('/') + 1);
}

bool Module::is_a_runtime() const {
  constexpr std::string_view kStarts[] = {"libomp.so", "libomp-", "libomptarget", "libiomp",
                                          "libgomp"};
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return file().starts_with(start); });
}

uintptr_t Module::dynamic_value(int tag) const {
  const auto segment = std::ranges::find(segments_, uint32_t{PT_DYNAMIC}, &ElfW(Phdr)::p_type);
  if (segment == segments_.end()) return 0;
  auto* entry = reinterpret_cast<const ElfW(Dyn)*>(base_ + segment->p_vaddr);
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
  return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

// The dynamic linker turns some of these offsets into addresses, and leaves others.
template <class Entry>
const Entry* Module::dynamic_table(int tag) const {
  const uintptr_t value = dynamic_value(tag);
  return reinterpret_cast<const Entry*>(value == 0 || holds(value) ? value : base_ + value);
}

std::string_view Module::soname() const {
  const uintptr_t offset = dynamic_value(DT_SONAME);
  return offset ? dynamic_table<char>(DT_STRTAB) + offset : file();
}

void Module::add_version(Import& import, size_t symbol) const {
  const auto* numbers = dynamic_table<ElfW(Half)>(DT_VERSYM);
  const char* strings = dynamic_table<char>(DT_STRTAB);
  const auto* library = numbers ? dynamic_table<ElfW(Verneed)>(DT_VERNEED) : nullptr;
  for (size_t left = library ? dynamic_value(DT_VERNEEDNUM) : 0; left > 0; --left) {
    const auto* version = bytes_after<ElfW(Vernaux)>(library, library->vn_aux);
    for (int index = 0; index < library->vn_cnt; ++index) {
      if (version->vna_other == (numbers[symbol] & 0x7FFF)) {
        import.version = strings + version->vna_name, import.library = strings + library->vn_file;
        return;
      }
      version = bytes_after<ElfW(Vernaux)>(version, version->vna_next);
    }
    library = bytes_after<ElfW(Verneed)>(library, library->vn_next);
  }
}

// Gives only OpenMP's and OpenACC's, which is all that libgomp has.
std::vector<Import> Module::imports() const {
  const auto* symbols = dynamic_table<ElfW(Sym)>(DT_SYMTAB);
  const char* strings = dynamic_table<char>(DT_STRTAB);
  std::vector<Import> found;
  for (const auto& [table, bytes] : {std::pair{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}}) {
    const auto* first = dynamic_table<ElfW(Rela)>(table);
    for (const auto& entry : std::span(first, first ? dynamic_value(bytes) / sizeof *first : 0)) {
      const size_t index = ELF64_R_SYM(entry.r_info);
      if (index == 0) continue;
      const auto& symbol = symbols[index];
      const char* name = strings + symbol.st_name;
      const int type = ELF64_ST_TYPE(symbol.st_info);
      const auto is_named = [&](std::string_view start) {
        return name[0] == start[0] && std::string_view(name).starts_with(start);
      };
      if ((type != STT_FUNC && type != STT_NOTYPE) ||
          !(is_named("GOMP_") || is_named("omp_") || is_named("GOACC_") || is_named("acc_"))) {
        continue;
      }
      found.push_back({.slot = reinterpret_cast<void**>(base_ + entry.r_offset),
                       .name = name,
                       .is_own = symbol.st_shndx != SHN_UNDEF,
                       .is_weak = ELF64_ST_BIND(symbol.st_info) == STB_WEAK});
      add_version(found.back(), index);
    }
  }
  return found;
}

bool Module::rebind(const Import& import, void* function) const {
  const uintptr_t page_bytes = getpagesize(), slot = reinterpret_cast<uintptr_t>(import.slot);
  const auto page_of = [&](uintptr_t address) { return address & ~(page_bytes - 1); };
  bool is_writable = false, is_sealed = false;
  for (const auto& segment : segments_) {
    const uintptr_t start = base_ + segment.p_vaddr, end = start + segment.p_memsz;
    is_writable |=
        segment.p_type == PT_LOAD && segment.p_flags & PF_W && start <= slot && slot < end;
    is_sealed |= segment.p_type == PT_GNU_RELRO && page_of(start) <= slot && slot < page_of(end);
  }
  void* page = reinterpret_cast<void*>(page_of(slot));
  if (!is_writable || (is_sealed && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0))
    return false;
  *import.slot = function;
  if (is_sealed) mprotect(page, page_bytes, PROT_READ);
  return true;
}

void* open_library(const char* path, int flags) {
  void* library = dlopen(path, flags);
  if (!library) dlerror();
  return library;
}

void* find_symbol(void* library, const char* name, const char* version) {
  void* symbol = version ? dlvsym(library, name, version) : dlsym(library, name);
  if (!symbol) dlerror();
  return symbol;
}

}  // namespace longpole::recorder::openmp
