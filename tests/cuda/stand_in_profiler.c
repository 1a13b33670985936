/* A profiler that a program runs for itself, as PyTorch does. It counts kernels. */

#include <stdlib.h>

#include "stand_in.h"

static _Atomic int kernels;

static void ignore(void* data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* call) {
}

static void lend(uint8_t** bytes, size_t* size, size_t* most_records) {
  *bytes = malloc(*size = 1 << 16), *most_records = 0;
}

static void take_back(CUcontext context, uint32_t stream, uint8_t* bytes, size_t size,
                      size_t filled) {
  for (CUpti_Activity* each = NULL; !cuptiActivityGetNextRecord(bytes, filled, &each);) ++kernels;
  free(bytes);
}

int start_profiler(void) {
  CUpti_SubscriberHandle handle;
  return cuptiSubscribe(&handle, ignore, NULL) ?: cuptiActivityRegisterCallbacks(lend, take_back) ?: cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

int stop_profiler(void) { return cuptiActivityFlushAll(0), kernels; }
