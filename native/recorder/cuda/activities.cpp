#include "cuda/activities.hpp"

#include <cstdlib>
#include <cstring>

namespace longpole::recorder::cuda {
namespace {

// A buffer comes back only when all its work has finished, so a kernel that hangs takes the rest
// of its buffer with it: at most 1,200 kernels. While buffers fill fast, larger ones cost less.
constexpr size_t kSmallBufferBytes = 256 << 10, kLargeBufferBytes = 2 << 20, kMostFreeBuffers = 16;
constexpr Time kFastFill = 25 * kMillisecond;  // of a small one

// CUPTI would otherwise clear each buffer on the thread that launches.
void promise_cleared_buffers(uint8_t are_cleared) {
  size_t size = sizeof are_cleared;
  cupti.cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size,
                                  &are_cleared);
}

}  // namespace

CUptiResult Activities::enable(CUpti_ActivityKind kind) {
  const CUptiResult result = cupti.cuptiActivityEnable(kind);
  if (result == CUPTI_SUCCESS) enabled_.push_back(kind);
  return result;
}

CUptiResult Activities::enable() {
  lender_ = this;
  cupti.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  CUptiResult result = cupti.cuptiActivityRegisterCallbacks(lend, take_back);
  if (result != CUPTI_SUCCESS) return result;
  promise_cleared_buffers(true);
  const std::pair<const char*, CUpti_ActivityKind> kinds[] = {
      {"kernel", CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL},
      {"copy", CUPTI_ACTIVITY_KIND_MEMCPY},
      {"copy", CUPTI_ACTIVITY_KIND_MEMCPY2},
      {"fill", CUPTI_ACTIVITY_KIND_MEMSET},
      {"api", CUPTI_ACTIVITY_KIND_OVERHEAD}};
  for (const auto& [name, kind] : kinds) {
    if (result == CUPTI_SUCCESS && settings().has_kind(name)) result = enable(kind);
  }
  return result;
}

// Many systems cannot report it, and most programs have no unified memory, so a refusal is silent.
void Activities::enable_paging() {
  if (!settings().has_kind("paging")) return;
  const Unseen unseen;
  std::vector<CUpti_ActivityUnifiedMemoryCounterConfig> counters;
  for (const auto kind : {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT}) {
    counters.push_back(
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, kind, 0, 1});
  }
  if (cupti.cuptiActivityConfigureUnifiedMemoryCounter(counters.data(), counters.size()) ==
      CUPTI_SUCCESS) {
    enable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  }
}

void Activities::collect() {
  const Unseen unseen;
  cupti.cuptiActivityFlushAll(0);
}

void Activities::collect_for_last_time() {
  const Unseen unseen;
  cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

void Activities::disable() {
  for (const CUpti_ActivityKind kind : enabled_) cupti.cuptiActivityDisable(kind);
  collect_for_last_time();
  promise_cleared_buffers(false);
}

void Activities::lend(uint8_t** buffer, size_t* size, size_t* most_records) {
  Activities& self = *lender_;
  const Locked locked(self.buffers_mutex_);
  const bool is_busy = now() < self.busy_if_asked_before_;
  const size_t bytes = is_busy ? kLargeBufferBytes : kSmallBufferBytes;
  self.busy_if_asked_before_ = now() + kFastFill * static_cast<Time>(bytes / kSmallBufferBytes);
  std::vector<uint8_t*>& free = self.free_buffers_;
  *buffer = free.empty() ? static_cast<uint8_t*>(calloc(kLargeBufferBytes, 1)) : free.back();
  if (!free.empty()) free.pop_back();
  *size = *buffer ? bytes : 0;
  *most_records = 0;
}

void Activities::take_back(CUcontext context, uint32_t stream, uint8_t* buffer, size_t size,
                           size_t filled) {
  if (!buffer) return;
  {
    const Locked locked(lender_->records_mutex_);
    lender_->records_.write(buffer, filled);
    size_t dropped = 0;
    cupti.cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
    if (dropped > 0) count_lost(dropped), clients::count_lost_gpu_work(dropped);
  }
  memset(buffer, 0, size);
  const Locked locked(lender_->buffers_mutex_);
  // It was flushed, not filled.
  if (filled < kSmallBufferBytes / 2) lender_->busy_if_asked_before_ = 0;
  std::vector<uint8_t*>& free_buffers = lender_->free_buffers_;
  free_buffers.size() < kMostFreeBuffers ? free_buffers.push_back(buffer) : free(buffer);
}

}  // namespace longpole::recorder::cuda
