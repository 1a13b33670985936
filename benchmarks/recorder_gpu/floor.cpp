// A tool that asks CUPTI for what the recorder does, and drops it: what no recorder can avoid.
// With ACTIVITY_ONLY it asks for nothing but the records of kernels and runtime calls.
// At exit it writes to the file FLOOR_KERNELS how many kernels would fill the buffers that it got.

#include <cupti.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "cuda/call_table.hpp"

namespace {

constexpr size_t kBufferBytes = ACTIVITY_ONLY ? 8 << 20 : 2 << 20;

std::atomic<size_t> bytes_taken = 0;
std::atomic<bool> was_called = false;
std::mutex buffers_mutex, flush_mutex;
auto& free_buffers = *new std::vector<uint8_t*>;
bool has_finished = false;

void check(CUptiResult result) {
  if (result == CUPTI_SUCCESS) return;
  std::fprintf(stderr, "CUPTI error %d\n", result);
  _exit(1);
}

void CUPTIAPI lend(uint8_t** buffer, size_t* size, size_t* most_records) {
  const std::lock_guard lock(buffers_mutex);
  if (free_buffers.empty()) free_buffers.push_back(static_cast<uint8_t*>(calloc(kBufferBytes, 1)));
  *buffer = free_buffers.back();
  free_buffers.pop_back();
  *size = kBufferBytes;
  *most_records = 0;
}

void CUPTIAPI take_back(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled) {
  if (!buffer) return;
  bytes_taken += filled;
  if (!ACTIVITY_ONLY) std::memset(buffer, 0, kBufferBytes);
  const std::lock_guard lock(buffers_mutex);
  free_buffers.push_back(buffer);
}

void enable_paging() {
  std::vector<CUpti_ActivityUnifiedMemoryCounterConfig> counters;
  for (const auto kind : {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT}) {
    counters.push_back(
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, kind, 0, 1});
  }
  if (cuptiActivityConfigureUnifiedMemoryCounter(counters.data(), counters.size()) ==
      CUPTI_SUCCESS) {
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  }
}

void CUPTIAPI on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void*) {
  if (domain != CUPTI_CB_DOMAIN_RESOURCE) {
    was_called.store(true, std::memory_order_relaxed);
  } else if (id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED) {
    enable_paging();
  }
}

// The recorder's own table says which calls it wants.
void subscribe() {
  CUpti_SubscriberHandle subscriber;
  check(cuptiSubscribe(&subscriber, on_callback, nullptr));
  for (const auto domain : {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_DRIVER_API}) {
    for (uint32_t id = 1; id < 2048; ++id) {
      const char* name = nullptr;
      if (cuptiGetCallbackName(domain, id, &name) == CUPTI_SUCCESS && name &&
          longpole::recorder::cuda::call_named(name).is_wanted()) {
        cuptiEnableCallback(1, subscriber, domain, id);
      }
    }
  }
  for (const auto id : {CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, CUPTI_CBID_RESOURCE_STREAM_CREATED,
                        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED}) {
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
}

void flush_regularly() {
  while (true) {
    usleep(100'000);
    const std::lock_guard lock(flush_mutex);
    if (has_finished) return;
    cuptiActivityFlushAll(0);
  }
}

void ask_as_the_recorder_does() {
  subscribe();
  cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  check(cuptiActivityRegisterCallbacks(lend, take_back));
  uint8_t are_cleared = 1;
  size_t size = sizeof are_cleared;
  cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size, &are_cleared);
  for (const auto kind :
       {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_OVERHEAD}) {
    check(cuptiActivityEnable(kind));
  }
  std::thread(flush_regularly).detach();
}

void ask_for_records_only() {
  check(cuptiActivityRegisterCallbacks(lend, take_back));
  check(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  check(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_RUNTIME));
}

void finish() {
  const std::lock_guard lock(flush_mutex);
  has_finished = true;
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  const size_t kernels = bytes_taken / sizeof(CUpti_ActivityKernel9);
  if (std::FILE* file = std::fopen(std::getenv("FLOOR_KERNELS"), "w")) {
    std::fprintf(file, "%zu", ACTIVITY_ONLY || was_called ? kernels : 0);
    std::fclose(file);
  }
}

}  // namespace

extern "C" int InitializeInjection() {
  static std::atomic<bool> has_run = false;
  if (has_run.exchange(true)) return 1;
  ACTIVITY_ONLY ? ask_for_records_only() : ask_as_the_recorder_does();
  std::atexit(finish);
  return 1;
}
