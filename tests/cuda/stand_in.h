/* What the stand-in driver tells the stand-in CUPTI, and what its programs use beyond CUDA. */
#pragma once

#include <cupti.h>
#include <stdint.h>
#include <time.h>

/* CUPTI's clock is the date. */
static inline uint64_t stand_in_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

/* A kernel is its symbol's text, and its one argument is how long it runs. */
static inline cudaError_t stand_in_launch(const char* symbol, long ns, cudaStream_t stream) {
  void* arguments[] = {&ns};
  const dim3 grid = {4, 2, 1}, block = {128, 1, 1};
  return cudaLaunchKernel(symbol, grid, block, arguments, 0, stream);
}

struct stand_in_work {
  CUpti_ActivityKind kind;
  const char* symbol;
  dim3 grid, block;
  uint64_t start, end, bytes, node;
  uint32_t correlation, device, stream;
  enum cudaMemcpyKind direction;
};

struct stand_in_tool {
  void (*call_back)(CUpti_CallbackDomain, CUpti_CallbackId, const void* data);
  void (*add_work)(const struct stand_in_work*);
};
extern const struct stand_in_tool* stand_in_tool;

struct CUctx_st {
  uint32_t id, device;
};
/* These give 0 for what does not exist. */
uint32_t stand_in_stream_id(CUcontext context, CUstream stream, int is_per_thread);
uint64_t stand_in_node_id(CUgraphNode node);

/* The calls that the stand-in has, by CUPTI's names. */
/* clang-format off */
#define STAND_IN_RUNTIME_CALLS(each)                                                               \
  each(cudaDeviceReset_v3020) each(cudaDeviceSynchronize_v3020) each(cudaEventCreate_v3020)        \
  each(cudaEventQuery_v3020) each(cudaEventRecord_v3020) each(cudaEventSynchronize_v3020)          \
  each(cudaGetDevice_v3020) each(cudaGraphInstantiate_v12000) each(cudaGraphLaunch_v10000)         \
  each(cudaLaunchKernel_v7000) each(cudaLaunchKernel_ptsz_v7000) each(cudaMalloc_v3020)            \
  each(cudaMemcpyAsync_v3020) each(cudaMemsetAsync_v3020) each(cudaProfilerStart_v4000)            \
  each(cudaProfilerStop_v4000) each(cudaSetDevice_v3020) each(cudaStreamBeginCapture_v10000)       \
  each(cudaStreamCreate_v3020) each(cudaStreamCreateWithFlags_v5000)                               \
  each(cudaStreamDestroy_v5050) each(cudaStreamEndCapture_v10000) each(cudaStreamQuery_v3020)      \
  each(cudaStreamSynchronize_v3020) each(cudaStreamWaitEvent_v3020)
#define STAND_IN_DRIVER_CALLS(each) each(cuLaunchKernel) each(cuStreamSynchronize)
/* clang-format on */

cudaError_t cudaLaunchKernel_ptsz(const void*, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t cudaProfilerStart(void);
cudaError_t cudaProfilerStop(void);
