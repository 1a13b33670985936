// A stand-in for librocprofiler-sdk.so. It knows offsets, not structs, and aborts where the real
// one would. stand_in.py gives it its version and names, and makes the payloads and records.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "stand-in SDK: not %s\n", #condition), abort()
#define PUT(base, offset, type, value) (*(type*)((char*)(base) + (offset)) = (type)(value))
#define GET(base, offset, type) (*(__typeof__(type)*)((char*)(base) + (offset)))

enum { KINDS = 40, OPERATIONS = 1024, CONTEXT = 77, BUFFER = 99, MOST_RECORDS = 1 << 16 };
static enum { NEW, INITIALISING, RUNNING, FINALISED } phase;
static int version, is_started;
static char *callback_kinds[KINDS], *buffer_kinds[KINDS], *operations[KINDS][OPERATIONS];
static struct {
  void *callback, *data;
  size_t count;
  char is_chosen[512];
} services[KINDS];
static char is_buffered[KINDS], is_requested[KINDS];
static int (*request)(uint64_t, uint64_t, int, int, uint64_t, uint64_t*, void*);
static void (*deliver)(uint64_t, uint64_t, void**, size_t, void*, uint64_t);
static void *headers[MOST_RECORDS], *tool;
static size_t count, used, capacity, watermark, dropped;
static int policy;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

int rocprofiler_create_context(uint64_t* context) {
  REQUIRE(phase == INITIALISING && *context == 0);
  return *context = CONTEXT, 0;
}

int rocprofiler_start_context(uint64_t context) { return !(is_started = context == CONTEXT); }

int rocprofiler_create_buffer(uint64_t context, size_t size, size_t mark, int when_full,
                              void* callback, void* data, uint64_t* buffer) {
  REQUIRE(phase == INITIALISING && context == CONTEXT && mark <= size && !data);
  capacity = size, watermark = mark, policy = when_full, deliver = callback;
  return *buffer = BUFFER, 0;
}

static void* deliver_all(void* unused) {
  deliver(CONTEXT, BUFFER, headers, count, NULL, dropped);
  while (count > 0) memset(headers[--count], 0xEE, 32), free(headers[count]);
  used = 0;
  return unused;
}

static void flush(void) {
  pthread_t thread;
  if (count > 0) pthread_create(&thread, NULL, deliver_all, NULL), pthread_join(thread, NULL);
}

int rocprofiler_flush_buffer(uint64_t buffer) {
  REQUIRE(phase == RUNNING && buffer == BUFFER);
  pthread_mutex_lock(&mutex);
  flush();
  return pthread_mutex_unlock(&mutex);
}

int rocprofiler_configure_callback_tracing_service(uint64_t context, int kind, const int* chosen,
                                                   size_t how_many, void* callback, void* data) {
  REQUIRE(phase == INITIALISING && context == CONTEXT && !services[kind].callback);
  services[kind].callback = callback, services[kind].data = data, services[kind].count = how_many;
  while (how_many-- > 0) {
    if (chosen[how_many] >= 512) return 1;
    services[kind].is_chosen[chosen[how_many]] = 1;
  }
  return 0;
}

int rocprofiler_configure_buffer_tracing_service(uint64_t context, int kind, const int* chosen,
                                                 size_t how_many, uint64_t buffer) {
  REQUIRE(phase == INITIALISING && context == CONTEXT && buffer == BUFFER && !chosen && !how_many);
  if (strstr(buffer_kinds[kind], "PAGE")) REQUIRE(access("/dev/kfd", R_OK) == 0);
  return is_buffered[kind]++;
}

int rocprofiler_configure_external_correlation_id_request_service(uint64_t context,
                                                                  const int* kinds, size_t how_many,
                                                                  void* callback, void* data) {
  REQUIRE(phase == INITIALISING && context == CONTEXT && !data);
  while (how_many-- > 0) is_requested[kinds[how_many]] = 1;
  return request = callback, 0;
}

// A CPU and two GPUs, out of order.
int rocprofiler_query_available_agents(int layout, int (*callback)(int, void**, size_t, void*),
                                       size_t size, void* data) {
  static uint64_t agents[3][37];
  if (layout != 1 || size > sizeof agents[0]) return 1;
  const int nodes[] = {5, 0, 2};
  const char* products[] = {"AMD Radeon Graphics", "EPYC", "AMD Instinct MI300X"};
  for (int index = 0; index < 3; ++index) {
    PUT(agents[index], 0, uint64_t, sizeof agents[0]);
    PUT(agents[index], 8, uint64_t, 7000 + nodes[index]);
    PUT(agents[index], 16, int, nodes[index] ? 2 : 1);
    PUT(agents[index], 248, const char*, "gfx942");
    PUT(agents[index], 264, const char*, products[index]);
    PUT(agents[index], 280, int, nodes[index]);
  }
  return callback(layout, (void*[]){agents[0], agents[1], agents[2]}, 3, data);
}

static int give(const char* text, const char** name, uint64_t* length) {
  if (text) *name = text, *length = strlen(text);
  return !text;
}

int rocprofiler_query_callback_tracing_kind_name(int kind, const char** name, uint64_t* length) {
  return give(kind < KINDS ? callback_kinds[kind] : NULL, name, length);
}

int rocprofiler_query_buffer_tracing_kind_name(int kind, const char** name, uint64_t* length) {
  return give(kind < KINDS ? buffer_kinds[kind] : NULL, name, length);
}

int rocprofiler_query_callback_tracing_kind_operation_name(int kind, int operation,
                                                           const char** name, uint64_t* length) {
  return give(operations[kind][operation], name, length);
}

int rocprofiler_iterate_callback_tracing_kind_operations(int kind, int (*callback)(int, int, void*),
                                                         void* data) {
  for (int operation = 0; operations[kind][operation]; ++operation) {
    if (callback(kind, operation, data)) break;
  }
  return 0;
}

static void finalise(void) {
  is_started = 0;
  if (tool) GET(tool, 16, void (*)(void*))(GET(tool, 24, void*));
  phase = FINALISED;
}

// Lines of `c KIND NAME`, `b KIND NAME` and `o KIND NAME`, the operations in their order.
static void read_names(void) {
  int next[KINDS] = {0}, kind, length;
  char table, *name;
  for (const char* text = getenv("STAND_IN_NAMES");
       sscanf(text, " %c %d %ms%n", &table, &kind, &name, &length) == 3; text += length) {
    if (table == 'o') operations[kind][next[kind]++] = name;
    if (table != 'o') (table == 'c' ? callback_kinds : buffer_kinds)[kind] = name;
  }
}

int rocprofiler_set_api_table(void) {
  if (phase != NEW) return 0;
  version = atoi(getenv("STAND_IN_VERSION"));
  read_names();
  void* (*configure)(uint32_t, const char*, uint32_t, void*) =
      dlsym(RTLD_DEFAULT, "rocprofiler_configure");
  char* list = getenv("ROCP_TOOL_LIBRARIES");
  if (list && strchr(list, ':')) {
    void* library = dlopen(strndup(list, strchr(list, ':') - list), RTLD_LAZY | RTLD_LOCAL);
    REQUIRE(library);
    configure = dlsym(library, "rocprofiler_configure");
  }
  phase = INITIALISING;
  atexit(finalise);
  uint64_t client[3] = {version < 10000 ? 0 : 24, version < 10000 ? 1234 : 0, 1234};
  tool = configure ? configure(version, "stand-in", 0, client) : NULL;
  REQUIRE(version < 10000 ? client[1] == 1234 : client[0] == 24);
  if (tool) GET(tool, 8, int (*)(void*, void*))(abort, GET(tool, 24, void*));
  // Time for a flush that comes too early to show.
  usleep(3000);
  phase = RUNNING;
  return 0;
}

#define CALL_BACK(bytes, kind_at)                                                              \
  do {                                                                                         \
    struct record {                                                                            \
      uint64_t words[bytes / 8];                                                               \
    } record = {{CONTEXT, gettid(), correlation}};                                             \
    memcpy((char*)&record + kind_at, (int[]){kind, operation, call_phase}, 12);                \
    memcpy((char*)&record + kind_at + 16, &payload, 8);                                        \
    ((void (*)(struct record, uint64_t*, void*))services[kind].callback)(record, user_data,    \
                                                                         services[kind].data); \
  } while (0)

void stand_in_call_back(int kind, int operation, int call_phase, uint64_t correlation,
                        void* payload, uint64_t* user_data) {
  if (!is_started || !services[kind].callback) return;
  REQUIRE(services[kind].count == 0 || operation < 512);
  if (services[kind].count > 0 && !services[kind].is_chosen[operation]) return;
  if (version < 10000) CALL_BACK(56, 32);
  if (version >= 10000) CALL_BACK(64, 40);
}

uint64_t stand_in_external_id(int kind, uint64_t correlation) {
  uint64_t id = 0;
  if (is_started && is_requested[kind]) request(gettid(), CONTEXT, kind, 1, correlation, &id, NULL);
  return id;
}

void stand_in_add_record(int kind, const void* record, size_t size) {
  if (!is_started || !is_buffered[kind]) return;
  pthread_mutex_lock(&mutex);
  if (used + size > capacity && policy == 2) flush();
  if (used + size > capacity) {
    ++dropped;
  } else {
    char* header = headers[count++] = malloc(16 + size);
    PUT(header, 0, uint32_t, 1), PUT(header, 4, uint32_t, kind);
    PUT(header, 8, void*, memcpy(header + 16, record, size));
    if ((used += size) >= watermark || count == MOST_RECORDS) flush();
  }
  pthread_mutex_unlock(&mutex);
}

size_t stand_in_waiting_records(void) {
  pthread_mutex_lock(&mutex);
  const size_t waiting = count;
  pthread_mutex_unlock(&mutex);
  return waiting;
}

// As if another thread were flushing as the program forked.
void stand_in_jam(void) { pthread_mutex_trylock(&mutex); }
