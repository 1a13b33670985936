#include "mpi/loaded_code.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/files.hpp"

namespace longpole::recorder::mpi {
namespace {

uint32_t gnu_hash(std::string_view symbol) {
  uint32_t hash = 5381;
  for (const unsigned char letter : symbol) hash = 33 * hash + letter;
  return hash;
}

uintptr_t page_of(uintptr_t address) { return address - address % page_bytes(); }

}  // namespace

LoadedCode::LoadedCode(const dl_phdr_info& info)
    : name_(basename(info.dlpi_name)),
      base_(info.dlpi_addr),
      segments_(info.dlpi_phdr, info.dlpi_phnum) {}

std::vector<LoadedCode> LoadedCode::all() {
  std::vector<LoadedCode> found;
  const auto add = [](dl_phdr_info* info, size_t, void* list) {
    static_cast<std::vector<LoadedCode>*>(list)->push_back(LoadedCode(*info));
    return 0;
  };
  dl_iterate_phdr(add, &found);
  return found;
}

std::string_view LoadedCode::name_at(const void* address) {
  std::pair<const void*, std::string_view> search{address, {}};
  const auto visit = [](dl_phdr_info* info, size_t, void* untyped) {
    auto& [address, name] = *static_cast<decltype(search)*>(untyped);
    const LoadedCode code(*info);
    const std::span<const char> extent = code.extent();
    if (address < extent.data() || address >= extent.data() + extent.size()) return 0;
    return name = code.name(), 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.second;
}

std::span<const char> LoadedCode::extent() const {
  uintptr_t start = UINTPTR_MAX, end = 0;
  for (const auto& segment : segments_) {
    if (segment.p_type != PT_LOAD) continue;
    start = std::min(start, segment.p_vaddr), end = segment.p_vaddr + segment.p_memsz;
  }
  return {reinterpret_cast<const char*>(base_ + start), end - std::min(start, end)};
}

uintptr_t LoadedCode::entry(int64_t tag) const {
  for (const auto& segment : segments_) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (auto* each = reinterpret_cast<ElfW(Dyn)*>(base_ + segment.p_vaddr); each->d_tag; ++each) {
      if (each->d_tag == tag) return each->d_un.d_val;
    }
  }
  return 0;
}

// Some dynamic linkers have added the base already.
template <class Type>
Type* LoadedCode::table(int64_t tag) const {
  const uintptr_t address = entry(tag);
  return reinterpret_cast<Type*>(address && address < base_ ? base_ + address : address);
}

ElfW(Sym) * LoadedCode::find(const char* symbol) const {
  auto* const symbols = table<ElfW(Sym)>(DT_SYMTAB);
  const char* const texts = table<const char>(DT_STRTAB);
  const auto is_it = [&](uint32_t index) {
    return symbols[index].st_shndx != SHN_UNDEF && !strcmp(texts + symbols[index].st_name, symbol);
  };
  if (const auto* header = table<const uint32_t>(DT_GNU_HASH); header && header[0]) {
    const uint32_t bucket_count = header[0], first = header[1], filter_words = header[2];
    const uint32_t* buckets = header + 4 + filter_words * (sizeof(uintptr_t) / sizeof(uint32_t));
    for (uint32_t index = buckets[gnu_hash(symbol) % bucket_count]; index != 0; ++index) {
      if (is_it(index)) return symbols + index;
      const bool is_last = buckets[bucket_count + index - first] & 1;
      if (is_last) break;
    }
  } else if (const auto* older = table<const uint32_t>(DT_HASH)) {
    for (uint32_t index = 0, count = older[1]; index < count; ++index) {
      if (is_it(index)) return symbols + index;
    }
  }
  return nullptr;
}

void* LoadedCode::address_of(const char* symbol) const {
  const ElfW(Sym)* found = find(symbol);
  if (!found || ELF64_ST_TYPE(found->st_info) == STT_GNU_IFUNC) return nullptr;
  return reinterpret_cast<void*>(base_ + found->st_value);
}

int LoadedCode::protection_at(uintptr_t address) const {
  int protection = PROT_NONE;
  for (const auto& segment : segments_) {
    const uintptr_t start = base_ + segment.p_vaddr, end = start + segment.p_memsz;
    if (segment.p_type == PT_GNU_RELRO && address >= page_of(start) && address < page_of(end)) {
      return PROT_READ;
    }
    if (segment.p_type != PT_LOAD || address < start || address >= end) continue;
    protection = PROT_READ | (segment.p_flags & PF_W ? PROT_WRITE : 0) |
                 (segment.p_flags & PF_X ? PROT_EXEC : 0);
  }
  return protection;
}

// The page keeps its other rights meanwhile, so a system that refuses leaves it as it was.
int LoadedCode::overwrite(void* place, uintptr_t value) const {
  const auto address = reinterpret_cast<uintptr_t>(place);
  const int protection = protection_at(address);
  void* const page = reinterpret_cast<void*>(page_of(address));
  const bool is_locked = !(protection & PROT_WRITE);
  if (is_locked && mprotect(page, page_bytes(), protection | PROT_WRITE) != 0) return errno;
  __atomic_store_n(static_cast<uintptr_t*>(place), value, __ATOMIC_RELEASE);
  if (is_locked) mprotect(page, page_bytes(), protection);
  return 0;
}

int LoadedCode::redefine(std::span<const Detour> detours) const {
  for (const Detour& detour : detours) {
    const uintptr_t value = reinterpret_cast<uintptr_t>(detour.to) - base_;
    if (const int error = overwrite(&find(detour.symbol.c_str())->st_value, value)) return error;
  }
  return 0;
}

void LoadedCode::rebind(std::span<const Detour> detours) const {
  const auto* const symbols = table<const ElfW(Sym)>(DT_SYMTAB);
  const char* const texts = table<const char>(DT_STRTAB);
  for (const auto& [start, bytes] : {std::pair{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}}) {
    for (const auto& reference :
         std::span(table<const ElfW(Rela)>(start), entry(bytes) / sizeof(ElfW(Rela)))) {
      const uint32_t index = ELF64_R_SYM(reference.r_info);
      const uintptr_t address = base_ + reference.r_offset;
      if (index == 0 || address % sizeof(void*) != 0) continue;
      const char* const symbol = texts + symbols[index].st_name;
      if (strncmp(symbol + (*symbol == 'P'), "MPI_", 4) != 0) continue;
      void** const slot = reinterpret_cast<void**>(address);
      const auto detour = std::ranges::find(detours, *slot, &Detour::from);
      if (detour != detours.end()) overwrite(slot, reinterpret_cast<uintptr_t>(detour->to));
    }
  }
}

}  // namespace longpole::recorder::mpi
