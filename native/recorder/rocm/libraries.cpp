#include "rocm/libraries.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstring>

#include "core/system.hpp"

namespace longpole::recorder::rocm {
namespace {

void* without_error(void* result) {
  if (!result) dlerror();
  return result;
}

}  // namespace

std::string loaded_library(const char* part) {
  struct Search {
    const char* part;
    std::string found;
  } search{part};
  const auto visit = [](dl_phdr_info* library, size_t, void* untyped) -> int {
    Search& search = *static_cast<Search*>(untyped);
    if (strstr(basename(library->dlpi_name), search.part)) search.found = library->dlpi_name;
    return !search.found.empty();
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

void* handle_of(const std::string& path) {
  return path.empty() ? nullptr : without_error(dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD));
}

bool load_globally(const std::string& path) {
  return !path.empty() && without_error(dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL));
}

std::string library_at(const void* address) {
  Dl_info found;
  return dladdr(address, &found) && found.dli_fname ? found.dli_fname : "";
}

void* symbol_in(void* handle, const char* name) { return without_error(dlsym(handle, name)); }

void* hidden_definition(const char* name, const char* library_part) {
  const Unseen unseen;
  if (void* next = without_error(dlsym(RTLD_NEXT, name))) return next;
  void* library = handle_of(loaded_library(library_part));
  return library ? symbol_in(library, name) : nullptr;
}

}  // namespace longpole::recorder::rocm
