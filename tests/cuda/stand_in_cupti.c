/* A stand-in for CUPTI. As the real one, it serves one subscriber, and gives a buffer back only
 * when all its work has finished, unless it is forced to.
 *
 * STAND_IN_CUPTI_VERSION is what cuptiGetVersion gives. With STAND_IN_SEED, records are scattered
 * over several short buffers, which come back in any order. STAND_IN_DROP_EVERY drops each Nth. */

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in.h"

enum { MOST_IDS = 2048, MOST_OPEN = 4 };

struct buffer {
  uint8_t* bytes;
  size_t size, filled;
  uint64_t done_at;
  int is_full;
  struct buffer* next;
};

static _Atomic CUpti_CallbackFunc subscriber;
static void* subscriber_data;
static _Atomic char callbacks[CUPTI_CB_DOMAIN_SIZE][MOST_IDS], kinds[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, delivery = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *buffers, *filling[MOST_OPEN];
static _Atomic size_t dropped;
static unsigned version, seed, is_scattered, drop_every, works;

static unsigned setting(const char* name, const char* unset) { return atoi(getenv(name) ?: unset); }

static size_t size_of(CUpti_ActivityKind kind) {
  const int is_12 = version < 130000;
  if (kind == CUPTI_ACTIVITY_KIND_MEMSET) return sizeof(CUpti_ActivityMemset4);
  if (kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    return is_12 ? sizeof(CUpti_ActivityMemcpy5) : sizeof(CUpti_ActivityMemcpy6);
  }
  return is_12 ? sizeof(CUpti_ActivityKernel9) : sizeof(CUpti_ActivityKernel10);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* bytes, size_t filled, CUpti_Activity** record) {
  uint8_t* next = *record ? (uint8_t*)*record + size_of((*record)->kind) : bytes;
  if (next >= bytes + filled) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = (CUpti_Activity*)next, CUPTI_SUCCESS;
}

static void blank_unfinished(struct buffer* buffer, uint64_t now) {
#define BLANK(type) \
  if (((type*)each)->end > now) ((type*)each)->start = ((type*)each)->end = 0
  for (CUpti_Activity* each = NULL;
       !cuptiActivityGetNextRecord(buffer->bytes, buffer->filled, &each);) {
    if (each->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      BLANK(CUpti_ActivityMemset4);
    }
    if (each->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      BLANK(CUpti_ActivityMemcpy6);
    }
    if (each->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      BLANK(CUpti_ActivityKernel10);
    }
  }
}

/* The newest comes first. */
static void deliver(int only_full, int is_forced) {
  pthread_mutex_lock(&delivery);
  pthread_mutex_lock(&mutex);
  const uint64_t now = stand_in_now();
  struct buffer *ready = NULL, **last = &ready;
  for (struct buffer **link = &buffers, *buffer; (buffer = *link);) {
    const int is_held = only_full && (!buffer->is_full || (is_scattered && rand_r(&seed) % 2));
    if (!is_forced && (is_held || buffer->done_at > now)) {
      link = &buffer->next;
      continue;
    }
    for (int at = 0; at < MOST_OPEN; ++at) filling[at] = filling[at] == buffer ? NULL : filling[at];
    *link = buffer->next, buffer->next = NULL;
    *last = buffer, last = &buffer->next;
  }
  pthread_mutex_unlock(&mutex);
  for (struct buffer* buffer; (buffer = ready); free(buffer)) {
    ready = buffer->next;
    blank_unfinished(buffer, now);
    complete(NULL, 0, buffer->bytes, buffer->size, buffer->filled);
  }
  pthread_mutex_unlock(&delivery);
}

static void* deliver_full_buffers(void* unused) {
  for (;; usleep(5000)) deliver(1, 0);
  return unused;
}

static void* room_for(const struct stand_in_work* work) {
  struct buffer** open = &filling[is_scattered ? rand_r(&seed) % MOST_OPEN : 0];
  if (!*open) {
    struct buffer* made = calloc(1, sizeof *made);
    size_t most_records;
    request(&made->bytes, &made->size, &most_records);
    made->next = buffers;
    *open = buffers = made;
  }
  struct buffer* buffer = *open;
  void* room = buffer->bytes + buffer->filled;
  buffer->filled += size_of(work->kind);
  if (work->end > buffer->done_at) buffer->done_at = work->end;
  buffer->is_full =
      buffer->filled + size_of(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) > buffer->size ||
      (is_scattered && rand_r(&seed) % 40 == 0);
  if (buffer->is_full) *open = NULL;
  return room;
}

static void write_record(const struct stand_in_work* work) {
#define COMMON                                                                          \
  .kind = work->kind, .start = work->start, .end = work->end, .deviceId = work->device, \
  .streamId = work->stream, .correlationId = work->correlation, .graphNodeId = work->node
  const uint8_t host = CUPTI_ACTIVITY_MEMORY_KIND_PINNED, gpu = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  const int is_up = work->direction == cudaMemcpyHostToDevice;
  const int is_down = work->direction == cudaMemcpyDeviceToHost;
  const CUpti_ActivityMemset4 fill = {COMMON, .bytes = work->bytes, .memoryKind = gpu};
  const CUpti_ActivityMemcpy6 copy = {COMMON, .bytes = work->bytes, .srcKind = is_up ? host : gpu,
                                      .dstKind = is_down ? host : gpu,
                                      .copyKind = is_up     ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
                                                  : is_down ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
                                                            : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD};
  const CUpti_ActivityKernel10 kernel = {COMMON,
                                         .name = work->symbol,
                                         .registersPerThread = 16,
                                         .gridX = work->grid.x,
                                         .gridY = work->grid.y,
                                         .gridZ = work->grid.z,
                                         .blockX = work->block.x,
                                         .blockY = work->block.y,
                                         .blockZ = work->block.z};
  const void* record = work->kind == CUPTI_ACTIVITY_KIND_MEMSET   ? (const void*)&fill
                       : work->kind == CUPTI_ACTIVITY_KIND_MEMCPY ? (const void*)&copy
                                                                  : (const void*)&kernel;
  memcpy(room_for(work), record, size_of(work->kind));
}

static void add_work(const struct stand_in_work* work) {
  if (!kinds[work->kind]) return;
  pthread_mutex_lock(&mutex);
  drop_every && ++works % drop_every == 0 ? (void)++dropped : write_record(work);
  pthread_mutex_unlock(&mutex);
}

static void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  const CUpti_CallbackFunc function = subscriber;
  if (function && callbacks[domain][id]) function(subscriber_data, domain, id, data);
}

__attribute__((constructor)) static void attach(void) {
  static const struct stand_in_tool tool = {call_back, add_work};
  version = setting("STAND_IN_CUPTI_VERSION", "130001");
  is_scattered = seed = setting("STAND_IN_SEED", "0");
  drop_every = setting("STAND_IN_DROP_EVERY", "0");
  stand_in_tool = &tool;
}

__attribute__((destructor)) static void detach(void) { stand_in_tool = NULL; }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc function,
                           void* data) {
  if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  subscriber_data = data, subscriber = function;
  return *handle = (CUpti_SubscriberHandle)&subscriber, CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  memset(callbacks, 0, sizeof callbacks);
  subscriber = NULL;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  callbacks[domain][id] = enable;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
#define RUNTIME_NAME(call) [CUPTI_RUNTIME_TRACE_CBID_##call] = #call,
#define DRIVER_NAME(call) [CUPTI_DRIVER_TRACE_CBID_##call] = #call,
  static const char* const runtime[MOST_IDS] = {STAND_IN_RUNTIME_CALLS(RUNTIME_NAME)};
  static const char* const driver[MOST_IDS] = {STAND_IN_DRIVER_CALLS(DRIVER_NAME)};
  *name = id >= MOST_IDS ? NULL : (domain == CUPTI_CB_DOMAIN_RUNTIME_API ? runtime : driver)[id];
  return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc new_request,
                                           CUpti_BuffersCallbackCompleteFunc new_complete) {
  pthread_t worker;
  pthread_mutex_lock(&delivery);
  if (!request) pthread_create(&worker, NULL, deliver_full_buffers, NULL);
  request = new_request, complete = new_complete;
  pthread_mutex_unlock(&delivery);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  kinds[kind] = 1;
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  kinds[kind] = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  return deliver(0, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t* count) {
  return *count = __atomic_exchange_n(&dropped, 0, __ATOMIC_SEQ_CST), CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t is_per_thread,
                               uint32_t* id) {
  *id = stand_in_stream_id(context, stream, is_per_thread);
  return *id ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_STREAM;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  const int is_taken = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *text = is_taken ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED" : "CUPTI_ERROR_UNKNOWN";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  return *id = stand_in_node_id(node), 0;
}
CUptiResult cuptiGetContextId(CUcontext context, uint32_t* id) { return *id = context->id, 0; }
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* id) { return *id = context->device, 0; }
CUptiResult cuptiGetTimestamp(uint64_t* time) { return *time = stand_in_now(), 0; }
CUptiResult cuptiGetVersion(uint32_t* number) { return *number = version, 0; }
CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) { return 0; }
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute which, size_t* size, void* value) {
  return 0;
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(
    CUpti_ActivityUnifiedMemoryCounterConfig* counters, uint32_t count) {
  return CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
}
