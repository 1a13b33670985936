#include "threads/foreign_code.hpp"

#include <link.h>

#include <algorithm>
#include <array>
#include <cstdlib>

extern "C" __attribute__((weak, visibility("default"))) int Py_IsInitialized();

namespace longpole::recorder::threads {
namespace {

struct CodeRange {
  uintptr_t begin = UINTPTR_MAX, end = 0;
  uint8_t primitives = 0;

  bool holds(const void* code) const {
    const auto address = reinterpret_cast<uintptr_t>(code);
    return begin <= address && address < end;
  }
};

constexpr std::string_view kRuntimes[] = {"libcuda.so",     "libcudart.so", "libcupti",
                                          "libnvidia-",     "libamdhip64",  "libhsa-runtime",
                                          "librocprofiler", "liblongpole"};
constexpr uint8_t kEveryPrimitive = 0xFF, kMutexes = uint8_t(Primitive::MUTEX),
                  kGlobalLock = kMutexes | uint8_t(Primitive::CONDITION);

// Written only under the loader's lock, which dl_iterate_phdr holds.
constinit std::array<CodeRange, 64> foreign_ranges;
constinit std::atomic<size_t> foreign_count = 0;

int note_library(dl_phdr_info* library, size_t, void*) {
  CodeRange range;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    range.begin = std::min<uintptr_t>(range.begin, library->dlpi_addr + segment.p_vaddr);
    range.end =
        std::max<uintptr_t>(range.end, library->dlpi_addr + segment.p_vaddr + segment.p_memsz);
  }
  std::string_view name = library->dlpi_name ? library->dlpi_name : "";
  name.remove_prefix(name.rfind('/') + 1);
  const auto is_named = [&](std::string_view start) { return name.starts_with(start); };
  if (std::ranges::any_of(kRuntimes, is_named)) range.primitives = kEveryPrimitive;
  if (is_named("libpython") || range.holds(reinterpret_cast<void*>(&Py_IsInitialized))) {
    range.primitives |= kGlobalLock;
  }
  // OpenMP's waits are recorded by their own source.
  if (is_named("libomp.so") || is_named("libomp-") || is_named("libiomp")) {
    range.primitives |= kGlobalLock;
  }
  // An allocator may be part of the program, and a tail call's caller may be the C library.
  if (range.holds(reinterpret_cast<void*>(&malloc)) && !is_named("libc.so")) {
    range.primitives |= name.empty() ? kMutexes : kGlobalLock;
  }
  const auto known = std::span(foreign_ranges).first(foreign_count.load(std::memory_order_acquire));
  if (range.primitives != 0 && known.size() < foreign_ranges.size() &&
      std::ranges::count(known, range.begin, &CodeRange::begin) == 0) {
    foreign_ranges[known.size()] = range;
    foreign_count.store(known.size() + 1, std::memory_order_release);
  }
  return 0;
}

}  // namespace

void find_foreign_code() { dl_iterate_phdr(note_library, nullptr); }

bool is_foreign(const void* code, Primitive primitive) {
  const auto known = std::span(foreign_ranges).first(foreign_count.load(std::memory_order_acquire));
  return std::ranges::any_of(known, [&](const CodeRange& range) {
    return (range.primitives & uint8_t(primitive)) && range.holds(code);
  });
}

}  // namespace longpole::recorder::threads
