// A stand-in for librocprofiler-register.so, which aborts if a tool is named and no SDK loads.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

int rocprofiler_register_library_api_table(void) {
  const char* chosen = getenv("ROCPROFILER_REGISTER_LIBRARY");
  if (!chosen && !getenv("ROCP_TOOL_LIBRARIES") && !dlsym(RTLD_DEFAULT, "rocprofiler_configure")) {
    return 1;
  }
  int (*set_table)(void) = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
  if (!set_table) {
    void* sdk = dlopen(chosen ? chosen : "librocprofiler-sdk.so", RTLD_LAZY | RTLD_GLOBAL);
    if (!sdk) abort();
    set_table = dlsym(sdk, "rocprofiler_set_api_table");
  }
  return set_table();
}
