// A ROCm runtime that sees this symbol loads rocprofiler-sdk, and aborts if there is none.

#include "core/recorder.hpp"

extern "C" const void* longpole_rocm_configure(uint32_t version, void* client, const void* caller);

LONGPOLE_EXPORT const void* rocprofiler_configure(uint32_t version, const char*, uint32_t,
                                                  void* client) {
  return longpole_rocm_configure(version, client, __builtin_return_address(0));
}
