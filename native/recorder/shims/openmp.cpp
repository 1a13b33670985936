// An OpenMP runtime takes the first tool that it finds. This goes before the user's preloaded
// libraries, one of which may be a tool, and which must come before the rest of the recorder.

#include <dlfcn.h>

#include "core/recorder.hpp"

extern "C" void* longpole_openmp_start(unsigned version, const char* name, void* next,
                                       const void* runtime);

LONGPOLE_EXPORT void* ompt_start_tool(unsigned version, const char* name) {
  void* next = dlsym(RTLD_NEXT, "ompt_start_tool");
  return longpole_openmp_start(version, name, next, __builtin_return_address(0));
}
