/* A stand-in for the CUDA driver and runtime, in one library. Its two GPUs run in real time: work
 * gets its times when it is submitted, and a wait sleeps. It tells CUPTI what an H100's did. */

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum { DEVICES = 2, MOST = 64, LAUNCH_DELAY = 5000, GAP = 1000 };

/* While captured, the two hold the nodes that the next one must follow, a bit each. */
struct CUstream_st {
  uint32_t id, device;
  int blocks;
  uint64_t free_at, nodes;
  CUgraph capture;
  CUstream next;
};
struct CUevent_st {
  uint64_t done_at, nodes;
  CUgraph capture;
};
struct CUgraphNode_st {
  uint64_t id, follows;
  struct stand_in_work work;
};
struct CUgraph_st {
  size_t count;
  struct CUgraphNode_st nodes[MOST];
  CUstream side;
};

const struct stand_in_tool* stand_in_tool;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t last_correlation, last_context, last_stream = 6, last_node;
static struct CUctx_st contexts[DEVICES];
static CUstream streams, legacy[DEVICES];
static __thread CUstream own[DEVICES];
static __thread uint32_t device, correlation, depth;

static void tell(CUpti_CallbackIdResource id, void* descriptor) {
  const CUpti_ResourceData data = {&contexts[device], .resourceDescriptor = descriptor};
  if (stand_in_tool) stand_in_tool->call_back(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

static void tell_of_module(CUpti_CallbackIdResource id) {
  static const char cubin[] = "\177ELF of a stand-in";
  tell(id, &(CUpti_ModuleResourceData){100 + contexts[device].id, sizeof cubin, cubin});
}

static CUstream make_stream(int blocks) {
  CUstream stream = calloc(1, sizeof *stream);
  pthread_mutex_lock(&mutex);
  *stream = (struct CUstream_st){++last_stream, device, blocks, .next = streams};
  streams = stream;
  pthread_mutex_unlock(&mutex);
  return stream;
}

static void inject(void) {
  const char* path = getenv("CUDA_INJECTION64_PATH");
  void* library = path ? dlopen(path, RTLD_NOW) : NULL;
  int (*start)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
  if (start) start();
  tell(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, NULL);
}

static void make_context(void) {
  static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&making);
  legacy[device] = contexts[device].id ? legacy[device] : make_stream(0);
  const int is_new = !contexts[device].id;
  if (is_new) contexts[device] = (struct CUctx_st){++last_context, device};
  pthread_mutex_unlock(&making);
  if (!is_new) return;
  tell(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, NULL);
  tell_of_module(CUPTI_CBID_RESOURCE_MODULE_LOADED);
}

static void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_CallbackData* data) {
  data->context = contexts[device].id ? &contexts[device] : NULL;
  data->contextUid = contexts[device].id;
  if (stand_in_tool) stand_in_tool->call_back(domain, id, data);
}

/* A driver call within a runtime call has its id. One within a callback has its own. */
static void enter(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_CallbackData* data) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, inject);
  const int is_nested = depth > 0 && domain == CUPTI_CB_DOMAIN_DRIVER_API;
  data->correlationId = is_nested ? correlation : ++last_correlation;
  call_back(domain, id, data);
  if (!contexts[device].id) make_context();
  correlation = data->correlationId;
  ++depth;
}

/* Gives the result of `body`. The rest are the call's arguments. */
#define TRACED(domain, id, layout, symbol, body, ...)                                 \
  const layout arguments = {__VA_ARGS__};                                             \
  int result = 0;                                                                     \
  CUpti_CallbackData data = {CUPTI_API_ENTER, __func__, &arguments, &result, symbol}; \
  enter(domain, id, &data);                                                           \
  result = (body);                                                                    \
  --depth;                                                                            \
  data.callbackSite = CUPTI_API_EXIT;                                                 \
  call_back(domain, id, &data);                                                       \
  return result
#define RUNTIME(name, symbol, ...)                                                            \
  TRACED(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name, name##_params, symbol, \
         __VA_ARGS__)
#define BARE(name, body) \
  TRACED(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name, int, NULL, body, 0)
#define DRIVER(name, symbol, ...)                                                           \
  TRACED(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, name##_params, symbol, \
         __VA_ARGS__)

/* CUPTI is not told when a thread's own stream is made. */
static CUstream stream_of(CUstream handle) {
  if (handle == CU_STREAM_PER_THREAD) return own[device] = own[device] ?: make_stream(1);
  return !handle || handle == CU_STREAM_LEGACY ? legacy[device] : handle;
}

static uint64_t later(uint64_t one, uint64_t other) { return one > other ? one : other; }

/* When all has finished that the next work on the stream must follow. It needs the lock. */
static uint64_t turn_of(CUstream stream) {
  const CUstream first = legacy[stream->device];
  uint64_t time = later(stream->free_at, stream->blocks ? first->free_at : 0);
  for (CUstream other = streams; other && stream == first; other = other->next) {
    if (other->blocks && other->device == stream->device) time = later(time, other->free_at);
  }
  return time;
}

static uint64_t done_at(CUstream handle) {
  const CUstream stream = stream_of(handle);
  pthread_mutex_lock(&mutex);
  const uint64_t time = turn_of(stream);
  pthread_mutex_unlock(&mutex);
  return time;
}

static int sleep_until(uint64_t time) {
  const struct timespec end = {(time + GAP) / 1000000000, (time + GAP) % 1000000000};
  while (clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, NULL) != 0) continue;
  return 0;
}

static int query(uint64_t time) { return stand_in_now() > time ? 0 : cudaErrorNotReady; }

/* `work.end` comes as its duration. Gives its end. */
static uint64_t run(struct stand_in_work work, CUstream stream, uint64_t after) {
  pthread_mutex_lock(&mutex);
  work.start = later(stand_in_now() + LAUNCH_DELAY, later(turn_of(stream), after) + GAP);
  stream->free_at = work.end += work.start;
  pthread_mutex_unlock(&mutex);
  work.correlation = correlation, work.device = stream->device, work.stream = stream->id;
  if (stand_in_tool) stand_in_tool->add_work(&work);
  return work.end;
}

static int submit(struct stand_in_work work, CUstream handle) {
  const CUstream stream = stream_of(handle);
  const CUgraph graph = stream->capture;
  if (!graph) return run(work, stream, 0), 0;
  graph->nodes[graph->count] = (struct CUgraphNode_st){++last_node, stream->nodes, work};
  stream->nodes = 1ULL << graph->count++;
  return 0;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream, void** given,
                        void** extra) {
  const struct stand_in_work work = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                     (const char*)f,
                                     {gx, gy, gz},
                                     {bx, by, bz},
                                     .end = *(long*)given[0]};
  DRIVER(cuLaunchKernel, work.symbol, f ? submit(work, stream) : CUDA_ERROR_INVALID_HANDLE, f, gx,
         gy, gz, bx, by, bz, shared, stream, given, extra);
}

static int launch(const void* f, dim3 g, dim3 b, void** given, size_t shared, CUstream stream) {
  return cuLaunchKernel((CUfunction)f, g.x, g.y, g.z, b.x, b.y, b.z, shared, stream, given, NULL);
}

cudaError_t cudaLaunchKernel(const void* f, dim3 g, dim3 b, void** given, size_t shared,
                             cudaStream_t stream) {
  RUNTIME(cudaLaunchKernel_v7000, f, launch(f, g, b, given, shared, stream), f, g, b, given, shared,
          stream);
}

cudaError_t cudaLaunchKernel_ptsz(const void* f, dim3 g, dim3 b, void** given, size_t shared,
                                  cudaStream_t stream) {
  RUNTIME(cudaLaunchKernel_ptsz_v7000, f,
          launch(f, g, b, given, shared, stream ?: CU_STREAM_PER_THREAD), f, g, b, given, shared,
          stream);
}

/* A copy or a fill takes a nanosecond a byte, and touches no memory. */
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, enum cudaMemcpyKind direction,
                            cudaStream_t stream) {
  const struct stand_in_work work = {CUPTI_ACTIVITY_KIND_MEMCPY, .end = bytes, .bytes = bytes,
                                     .direction = direction};
  RUNTIME(cudaMemcpyAsync_v3020, NULL, submit(work, stream), to, from, bytes, direction, stream);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  const struct stand_in_work work = {CUPTI_ACTIVITY_KIND_MEMSET, .end = bytes, .bytes = bytes};
  RUNTIME(cudaMemsetAsync_v3020, NULL, submit(work, stream), to, value, bytes, stream);
}

cudaError_t cudaMalloc(void** made, size_t bytes) {
  RUNTIME(cudaMalloc_v3020, NULL, (*made = malloc(1)) ? 0 : cudaErrorMemoryAllocation, made, bytes);
}

cudaError_t cudaGetDevice(int* number) {
  RUNTIME(cudaGetDevice_v3020, NULL, (*number = device, 0), number);
}

cudaError_t cudaSetDevice(int number) {
  RUNTIME(cudaSetDevice_v3020, NULL, (device = number, make_context(), 0), number);
}

static int create_stream(CUstream* made, unsigned flags) {
  *made = make_stream(!(flags & cudaStreamNonBlocking));
  tell(CUPTI_CBID_RESOURCE_STREAM_CREATED, NULL);
  return 0;
}

cudaError_t cudaStreamCreate(cudaStream_t* made) {
  RUNTIME(cudaStreamCreate_v3020, NULL, create_stream(made, 0), made);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* made, unsigned flags) {
  RUNTIME(cudaStreamCreateWithFlags_v5000, NULL, create_stream(made, flags), made, flags);
}

CUresult cuStreamSynchronize(CUstream stream) {
  DRIVER(cuStreamSynchronize, NULL, sleep_until(done_at(stream)), stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  RUNTIME(cudaStreamSynchronize_v3020, NULL, cuStreamSynchronize(stream), stream);
}

/* Unlike the real one, it waits: so a call that the recorder leaves out holds one that it keeps. */
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  RUNTIME(cudaStreamDestroy_v5050, NULL, cuStreamSynchronize(stream), stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  RUNTIME(cudaStreamQuery_v3020, NULL, query(done_at(stream)), stream);
}

static int wait_for_device(void) {
  uint64_t time = 0;
  pthread_mutex_lock(&mutex);
  for (CUstream stream = streams; stream; stream = stream->next) {
    if (stream->device == device) time = later(time, stream->free_at);
  }
  pthread_mutex_unlock(&mutex);
  return sleep_until(time);
}

cudaError_t cudaDeviceSynchronize(void) { BARE(cudaDeviceSynchronize_v3020, wait_for_device()); }

static int reset(void) {
  wait_for_device();
  tell_of_module(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING);
  tell(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, NULL);
  own[device] = NULL;
  return contexts[device].id = 0;
}

cudaError_t cudaDeviceReset(void) { BARE(cudaDeviceReset_v3020, reset()); }
cudaError_t cudaProfilerStart(void) { BARE(cudaProfilerStart_v4000, 0); }
cudaError_t cudaProfilerStop(void) { BARE(cudaProfilerStop_v4000, 0); }

cudaError_t cudaEventCreate(cudaEvent_t* made) {
  RUNTIME(cudaEventCreate_v3020, NULL, !(*made = calloc(1, sizeof **made)), made);
}

static int record(CUevent event, CUstream stream) {
  *event = (struct CUevent_st){done_at(stream), stream->nodes, stream->capture};
  return 0;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  RUNTIME(cudaEventRecord_v3020, NULL, record(event, stream_of(stream)), event, stream);
}

static int follow(CUstream stream, CUevent event) {
  pthread_mutex_lock(&mutex);
  if (event->capture) stream->capture = event->capture, stream->nodes |= event->nodes;
  if (!event->capture) stream->free_at = later(stream->free_at, event->done_at);
  pthread_mutex_unlock(&mutex);
  return 0;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  RUNTIME(cudaStreamWaitEvent_v3020, NULL, follow(stream_of(stream), event), stream, event, flags);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  RUNTIME(cudaEventSynchronize_v3020, NULL, sleep_until(event->done_at), event);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  RUNTIME(cudaEventQuery_v3020, NULL, query(event->done_at), event);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
  RUNTIME(cudaStreamBeginCapture_v10000, NULL,
          !(stream_of(stream)->capture = calloc(1, sizeof(struct CUgraph_st))), stream, mode);
}

static int end_capture(CUgraph graph, CUgraph* made) {
  for (CUstream stream = streams; stream; stream = stream->next) {
    if (stream->capture == graph) stream->capture = NULL, stream->nodes = 0;
  }
  return *made = graph, 0;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* made) {
  RUNTIME(cudaStreamEndCapture_v10000, NULL, end_capture(stream_of(stream)->capture, made), stream,
          made);
}

/* What runs is a copy, whose nodes have new ids. */
static int instantiate(CUgraph graph, CUgraphExec* made) {
  const CUgraph copy = memcpy(malloc(sizeof *copy), graph, sizeof *copy);
  copy->side = make_stream(0);
  for (size_t at = 0; at < copy->count; ++at) {
    copy->nodes[at].work.node = copy->nodes[at].id = 1ULL << 32 | ++last_node;
    tell(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
         &(CUpti_GraphData){copy, graph, &copy->nodes[at], &graph->nodes[at]});
  }
  return *made = (CUgraphExec)copy, 0;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t graph,
                                 unsigned long long flags) {
  RUNTIME(cudaGraphInstantiate_v12000, NULL, instantiate(graph, made), made, graph, flags);
}

/* A node that does not follow the stream's last one runs on a stream of the graph's own. */
static int run_graph(CUgraph graph, CUstream stream) {
  const uint64_t start = done_at(stream);
  uint64_t ends[MOST], last_on_stream = 0;
  for (size_t at = 0; at < graph->count; ++at) {
    const CUgraphNode node = &graph->nodes[at];
    uint64_t after = start;
    for (size_t before = 0; before < at; ++before) {
      if (node->follows >> before & 1) after = later(after, ends[before]);
    }
    if (at == 0 || node->follows >> last_on_stream & 1) last_on_stream = at;
    ends[at] = run(node->work, last_on_stream == at ? stream : graph->side, after);
  }
  return follow(stream, &(struct CUevent_st){done_at(graph->side)});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  RUNTIME(cudaGraphLaunch_v10000, NULL, run_graph((CUgraph)graph, stream_of(stream)), graph,
          stream);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  for (size_t at = 0; nodes && at < graph->count; ++at) nodes[at] = &graph->nodes[at];
  return *count = graph->count, 0;
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to,
                            CUgraphEdgeData* data, size_t* count) {
  *count = 0;
  for (size_t at = 0; at < graph->count; ++at) {
    for (size_t before = 0; before < at; ++before) {
      if (!(graph->nodes[at].follows >> before & 1)) continue;
      if (from) from[*count] = &graph->nodes[before], to[*count] = &graph->nodes[at];
      ++*count;
    }
  }
  return 0;
}

#undef cuGraphGetEdges
CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  return cuGraphGetEdges_v2(graph, from, to, NULL, count);
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  const CUpti_ActivityKind kind = node->work.kind;
  *type = kind == CUPTI_ACTIVITY_KIND_MEMCPY   ? CU_GRAPH_NODE_TYPE_MEMCPY
          : kind == CUPTI_ACTIVITY_KIND_MEMSET ? CU_GRAPH_NODE_TYPE_MEMSET
                                               : CU_GRAPH_NODE_TYPE_KERNEL;
  return 0;
}

CUresult cuDriverGetVersion(int* version) {
  return *version = atoi(getenv("STAND_IN_DRIVER_VERSION") ?: "13000"), 0;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice number) {
  return strncpy(name, "Stand-in GPU", room), 0;
}

CUresult cuDeviceGetPCIBusId(char* id, int room, CUdevice number) {
  return strncpy(id, number ? "0000:2A:00.0" : "0000:1B:00.0", room), 0;
}

uint32_t stand_in_stream_id(CUcontext context, CUstream stream, int is_per_thread) {
  if (!stream && context) stream = (is_per_thread ? own : legacy)[context->device];
  return stream ? stream->id : 0;
}

uint64_t stand_in_node_id(CUgraphNode node) { return node->id; }
