// Uses NVTX as programs and NCCL do, through NVIDIA's own headers. Prints what NVTX returns.
#define _GNU_SOURCE
#include <math.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define COUNT(array) (sizeof(array) / sizeof *(array))

static nvtxDomainHandle_t solver;

static nvtxEventAttributes_t named(const char* name) {
  return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                 .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                 .message.ascii = name};
}

static int push(nvtxDomainHandle_t domain, const char* name, const nvtxPayloadData_t* payload) {
  nvtxEventAttributes_t event = named(name);
  if (payload) event.payloadType = NVTX_PAYLOAD_TYPE_EXT, event.reserved0 = 1;
  event.payload.ullValue = (uintptr_t)payload;
  return nvtxDomainRangePushEx(domain, &event);
}

static void range(nvtxDomainHandle_t domain, const char* name, nvtxPayloadData_t payload) {
  push(domain, name, &payload);
  nvtxDomainRangePop(domain);
}

static uint64_t schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaEntry_t* entries,
                       size_t count, uint64_t id, size_t packing) {
  const nvtxPayloadSchemaAttr_t attributes = {
      .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                   NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                   NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT |
                   (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0),
      .type = NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC,
      .entries = entries,
      .numEntries = count,
      .packAlign = packing,
      .schemaId = id};
  return nvtxPayloadSchemaRegister(domain, &attributes);
}

static uint64_t enumeration(nvtxDomainHandle_t domain, const nvtxPayloadEnum_t* entries,
                            size_t count, uint64_t id) {
  const nvtxPayloadEnumAttr_t attributes = {
      .fieldMask = 63, .entries = entries, .numEntries = count, .sizeOfEnum = 4, .schemaId = id};
  return nvtxPayloadEnumRegister(domain, &attributes);
}

static void stacks(void) {
  printf("%d ", nvtxRangePop() < 0);
  printf("%d ", nvtxRangePushA("stack outer"));
  printf("%d ", push(solver, "stack crossing", NULL));
  printf("%d ", nvtxRangePushW(L"stack w\u00e9\U0001F600"));
  printf("%d ", nvtxRangePop());
  printf("%d ", nvtxRangePop());
  nvtxMarkA("stack between");
  printf("%d ", nvtxDomainRangePop(nvtxDomainCreateW(L"solver")));
  printf("%d\n", nvtxDomainRangePop(solver) < 0);
}

static void attributes(void) {
  nvtxEventAttributes_t event = named(NULL);
  event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  event.message.registered = nvtxDomainRegisterStringW(solver, L"registered");
  nvtxNameCategoryA(2, "of the default domain");
  nvtxDomainNameCategoryA(solver, 2, "replaced");
  nvtxDomainNameCategoryW(solver, 2, L"a \"phase\"");
  event.category = 2;
  event.payloadType = NVTX_PAYLOAD_TYPE_INT64;
  event.payload.llValue = -5;
  nvtxDomainMarkEx(solver, &event);

  event = named("real");
  event.category = 9;
  event.payloadType = NVTX_PAYLOAD_TYPE_FLOAT;
  event.payload.fValue = 0.1f;
  nvtxRangeEnd(nvtxRangeStartEx(&event));

  nvtxMarkEx(NULL), nvtxMarkA(NULL), nvtxMarkW(NULL), nvtxRangeEnd(12345);
}

static pthread_barrier_t barrier;
static uint32_t other_id;

static void* other_thread(void* started) {
  other_id = gettid();
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  nvtxRangeEnd(*(nvtxRangeId_t*)started);
  printf("%d\n", nvtxRangePushA("thread other"));
  nvtxRangePop();
  return NULL;
}

static void threads(void) {
  pthread_t thread;
  nvtxRangeId_t started = nvtxRangeStartA("thread none");
  nvtxNameOsThreadW(gettid(), L"first");
  nvtxRangePushA("thread main");
  pthread_barrier_init(&barrier, NULL, 2);
  pthread_create(&thread, NULL, other_thread, &started);
  pthread_barrier_wait(&barrier);
  nvtxNameOsThreadA(other_id, "second");
  pthread_barrier_wait(&barrier);
  pthread_join(thread, NULL);
  nvtxRangePop();
}

static void payloads(void) {
  const nvtxPayloadEnum_t modes[] = {{"read", 1, 1}, {"write", 2, 1}};
  const nvtxPayloadSchemaEntry_t wrapped[] = {{0, TYPE(INT64), "int64"}};
  const nvtxPayloadSchemaEntry_t point[] = {{0, TYPE(DOUBLE), "x"}, {0, TYPE(INT8), "y"}};
  const struct {
    char small;
    struct {
      double x;
      int8_t y;
    } points[2];
    uint16_t count;
    const char* pointed;
    char embedded[3];
    int mode, hidden;
    uint16_t wide[3];
    nvtxStringHandle_t message;
    int64_t counted[2];
    char terminated[3];
    uint64_t last;
  } value = {-1,
             {{1.5, -2}, {NAN, 3}},
             2,
             "a\n",
             {'a', 'b', 'c'},
             3,
             7,
             {0xD83D, 0xDE00},
             nvtxDomainRegisterStringA(solver, "payload named"),
             {-8, 9},
             "hi",
             UINT64_MAX};
  const nvtxPayloadSchemaEntry_t fields[] = {
      {0, TYPE(INT8), "small"},
      {FLAG(ARRAY_FIXED_SIZE), schema(solver, point, 2, 0, 0), "points", NULL, 2},
      {0, TYPE(UINT16), "count"},
      {0, TYPE(CSTRING), "pointed"},
      {0, TYPE(CSTRING), "embedded", NULL, 3},
      {0, enumeration(solver, modes, 2, 0), "mode"},
      {FLAG(HIDE), TYPE(INT), "hidden"},
      {0, TYPE(CSTRING_UTF16), "wide", NULL, 3},
      {FLAG(EVENT_MESSAGE), TYPE(NVTX_REGISTERED_STRING_HANDLE), "message"},
      {FLAG(ARRAY_LENGTH_INDEX), schema(solver, wrapped, 1, 0, 0), "counted", NULL, 2},
      {FLAG(ARRAY_ZERO_TERMINATED), TYPE(CSTRING), "terminated"},
      {0, TYPE(UINT64)}};
  nvtxPayloadData_t data = {schema(solver, fields, COUNT(fields), 0, 0), sizeof value, &value};
  nvtxMarkPayload(solver, &data, 1);

  const nvtxPayloadSchemaEntry_t packed[] = {{0, TYPE(UINT8), "a"}, {0, TYPE(UINT32), "b"}};
  const uint64_t id = schema(solver, packed, 2, 0, 1);
  range(solver, "payload packed", (nvtxPayloadData_t){id, 5, "\1\2\0\0\0"});
  range(solver, "payload short", (nvtxPayloadData_t){id, 4, "\1\2\0\0\0"});
  range(solver, "payload unknown", (nvtxPayloadData_t){id + 99, 5, "\1\2\0\0\0"});
  range(solver, "payload plain", (nvtxPayloadData_t){TYPE(CSTRING), SIZE_MAX, "text"});
}

// Each payload ends where the memory does, so that a read beyond it is a crash.
static void random_payloads(void) {
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("random");
  const size_t page = getpagesize();
  char* memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + page, page, PROT_NONE);
  srand(1);
  for (int round = 0; round < 2000; ++round) {
    const uint64_t id = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + round;
    nvtxPayloadSchemaEntry_t fields[5] = {0};
    for (size_t i = 0; i < COUNT(fields); ++i) {
      const uint64_t types[] = {1 + rand() % 52, 1 + rand() % 22, id - rand() % 3, 75 + rand() % 4};
      fields[i].type = types[rand() % 4];
      fields[i].flags = rand() % 4 << 4;
      fields[i].arrayOrUnionDetail = rand() % 20 ? 1 + rand() % 3 : -(uint64_t)(1 + rand() % 9);
      fields[i].offset = rand() % 4 ? 0 : rand() % 9 ? rand() % 90 : -(uint64_t)(rand() % 9);
    }
    const size_t size = rand() % 120;
    for (size_t i = 1; i <= size; ++i) memory[page - i] = rand() % 2 ? 0 : rand();
    schema(domain, fields, COUNT(fields), id, rand() % 4);
    range(domain, "random", (nvtxPayloadData_t){id, size, memory + page - size});
  }
}

static void nccl(void) {
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
  const uint64_t first = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START;
  const struct Reduce {
    uint64_t hash;
    size_t bytes;
    int root, op;
  } reduce = {0xfedcba9876543210, 4096, 3, 1};
  const nvtxPayloadSchemaEntry_t fields[] = {
      {0, TYPE(UINT64), "NCCL communicator ID"},
      {0, TYPE(SIZE), "Message size [bytes]", NULL, 0, offsetof(struct Reduce, bytes)},
      {0, TYPE(INT), "Root", NULL, 0, offsetof(struct Reduce, root)},
      {0, first + 24, "Reduction operation", NULL, 0, offsetof(struct Reduce, op)}};
  const nvtxPayloadEnum_t operations[] = {{"Sum", 0}, {"Product", 1}};
  enumeration(domain, operations, 2, first + 24);

  // The communicator is known only once it has been made.
  push(domain, "ncclCommInitRank", NULL);
  nvtxPayloadData_t made = {schema(domain, fields, 1, first, 0), 8, &reduce};
  push(solver, "across a pop with a payload", NULL);
  nvtxRangePopPayload(domain, &made, 1);
  nvtxDomainRangePop(solver);
  schema(domain, fields, 4, first + 8, 0);
  range(domain, "ncclReduce", (nvtxPayloadData_t){first + 8, sizeof reduce, &reduce});
  printf("%d %d\n", nvtxDomainIsEnabled(solver), nvtxDomainIsEnabled(domain));
}

int main(void) {
  solver = nvtxDomainCreateA("solver");
  stacks();
  attributes();
  threads();
  payloads();
  random_payloads();
  nccl();
}
