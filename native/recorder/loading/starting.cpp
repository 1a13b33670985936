// Tells the sources of each library that the program loads.

#include <link.h>

#include <cstring>

#include "core/recorder.hpp"
#include "mpi/source.hpp"
#include "openmp/loading.hpp"
#include "rocm/loading.hpp"

namespace longpole::recorder {
namespace {

struct Starting {
  uintptr_t address;
  const char* path;
};

// A sanitizer's own library starts this way too, before it can serve instrumented code.
#define LONGPOLE_UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

LONGPOLE_UNSANITIZED int find_starting(dl_phdr_info* library, size_t, void* untyped) {
  Starting& starting = *static_cast<Starting*>(untyped);
  for (int index = 0; index < library->dlpi_phnum; ++index) {
    const auto& segment = library->dlpi_phdr[index];
    const uintptr_t within = starting.address - library->dlpi_addr - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && within < segment.p_memsz) starting.path = library->dlpi_name;
  }
  return starting.path != nullptr;
}

}  // namespace

// The C library's start-up code calls this from every shared library, before its constructors. A
// wrapper of dlopen would tell as much, but would change where the program's libraries are sought.
LONGPOLE_EXPORT LONGPOLE_UNSANITIZED void __gmon_start__() {
  Starting starting{reinterpret_cast<uintptr_t>(__builtin_return_address(0)), nullptr};
  if (!dl_iterate_phdr(find_starting, &starting)) return;
  openmp::note_starting_module(starting.path, __builtin_return_address(0));
  rocm::note_starting_library(starting.path);
  if (strstr(basename(starting.path), "mpi")) mpi::look_for_library();
}

}  // namespace longpole::recorder
