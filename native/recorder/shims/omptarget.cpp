// LLVM's offload library finds its tool by opening "libomp.so", and goes without if that name is on
// no search path, as on Debian. This library bears the name, and is loaded only in that case.

#include "core/recorder.hpp"

extern "C" void longpole_openmp_connect(void* offload_library);

LONGPOLE_EXPORT void ompt_libomp_connect(void* offload_library) {
  longpole_openmp_connect(offload_library);
}
