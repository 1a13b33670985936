// Uses every part of CUDA that the recorder follows, each in an NVTX range of its own.
// With the argument `hang`, it is then killed while it waits for a kernel.

#include <cuda.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define CHECK(call) \
  if (int error = (call)) std::fprintf(stderr, "%s failed with %d\n", #call, error), std::exit(1)

namespace {

constexpr size_t kBytes = 1 << 20;
constexpr long kMillisecond = 1'000'000;

__device__ void spin(long ns) {
  long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < ns);
}

}  // namespace

extern "C" __global__ void first(long ns) { spin(ns); }
extern "C" __global__ void second(long ns) { spin(ns); }
extern "C" __global__ void beside(long ns) { spin(ns); }
extern "C" __global__ void last(long ns) { spin(ns); }
template <class Number>
__global__ void increment(Number* numbers) {
  ++numbers[blockIdx.x * blockDim.x + threadIdx.x];
}

cudaStream_t main_stream, side_stream, blocking_stream;
cudaEvent_t event;
char* device_bytes;

// `beside` is the longer branch.
void fork_and_join() {
  first<<<1, 1, 0, main_stream>>>(kMillisecond);
  CHECK(cudaEventRecord(event, main_stream));
  CHECK(cudaStreamWaitEvent(side_stream, event));
  second<<<1, 1, 0, main_stream>>>(kMillisecond);
  beside<<<1, 1, 0, side_stream>>>(3 * kMillisecond);
  CHECK(cudaEventRecord(event, side_stream));
  CHECK(cudaStreamWaitEvent(main_stream, event));
  last<<<1, 1, 0, main_stream>>>(kMillisecond);
}

void default_streams() {
  beside<<<1, 1, 0, side_stream>>>(kMillisecond);
  first<<<1, 1, 0, blocking_stream>>>(2 * kMillisecond);
  second<<<1, 1>>>(2 * kMillisecond);
  last<<<1, 1, 0, cudaStreamPerThread>>>(2 * kMillisecond);
  CHECK(cudaStreamSynchronize(cudaStreamPerThread));
}

void transfers() {
  std::vector<char> pageable(kBytes);
  char* pinned;
  CHECK(cudaMallocHost(&pinned, kBytes));
  CHECK(cudaMemset(device_bytes, 1, kBytes));
  CHECK(cudaMemcpy(pageable.data(), device_bytes, kBytes, cudaMemcpyDefault));
  CHECK(cudaMemcpyAsync(device_bytes, pinned, kBytes, cudaMemcpyDefault, main_stream));
  CHECK(cudaMemcpyAsync(device_bytes, device_bytes + kBytes / 2, kBytes / 2, cudaMemcpyDefault,
                        main_stream));
  CHECK(cudaStreamSynchronize(main_stream));
  CHECK(cudaFreeHost(pinned));
}

void polling() {
  first<<<1, 1, 0, main_stream>>>(2 * kMillisecond);
  CHECK(cudaEventRecord(event, main_stream));
  second<<<1, 1, 0, main_stream>>>(2 * kMillisecond);
  while (cudaEventQuery(event) == cudaErrorNotReady) usleep(100);
  while (cudaStreamQuery(main_stream) == cudaErrorNotReady) usleep(100);
}

// A fill, and then `fork_and_join`.
cudaGraphExec_t make_graph(bool is_nested) {
  cudaGraph_t captured, outer;
  CHECK(cudaStreamBeginCapture(main_stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaMemsetAsync(device_bytes, 0, kBytes, main_stream));
  fork_and_join();
  CHECK(cudaStreamEndCapture(main_stream, &captured));
  cudaGraphNode_t node;
  CHECK(cudaGraphCreate(&outer, 0));
  CHECK(cudaGraphAddChildGraphNode(&node, outer, nullptr, 0, captured));
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, is_nested ? outer : captured));
  return executable;
}

void driver_calls() {
  cudaFunction_t function;
  CHECK(cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(first)));
  long ns = kMillisecond;
  void* arguments[] = {&ns};
  CHECK(cuLaunchKernel(function, 2, 3, 4, 32, 2, 1, 512, side_stream, arguments, nullptr));
  CHECK(cuEventRecord(event, side_stream));
  CHECK(cuEventSynchronize(event));
}

void unified_memory() {
  int* numbers;
  const size_t count = kBytes / sizeof(int);
  CHECK(cudaMallocManaged(&numbers, kBytes));
  for (size_t at = 0; at < count; ++at) numbers[at] = 1;
  increment<<<count / 256, 256>>>(numbers);
  CHECK(cudaDeviceSynchronize());
  for (size_t at = 0; at < count; ++at) CHECK(numbers[at] - 2);
  CHECK(cudaFree(numbers));
}

template <class Action>
void in_range(const char* name, Action action) {
  nvtxRangePushA(name);
  action();
  CHECK(cudaDeviceSynchronize());
  nvtxRangePop();
}

int main(int count, char**) {
  in_range("set up", [] {
    CHECK(cudaStreamCreateWithFlags(&main_stream, cudaStreamNonBlocking));
    CHECK(cudaStreamCreateWithPriority(&side_stream, cudaStreamNonBlocking, 0));
    CHECK(cudaStreamCreate(&blocking_stream));
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CHECK(cudaMalloc(&device_bytes, kBytes));
    fork_and_join();
  });
  in_range("events", fork_and_join);
  in_range("default streams", default_streams);
  in_range("transfers", transfers);
  in_range("polling", polling);
  const cudaGraphExec_t graph = make_graph(false), nested = make_graph(true);
  in_range("graph", [&] { CHECK(cudaGraphLaunch(graph, main_stream)); });
  in_range("nested graph", [&] { CHECK(cudaGraphLaunch(nested, main_stream)); });
  in_range("driver", driver_calls);
  in_range("unified memory", unified_memory);
  if (count == 1) return 0;

  // Time for the last records to be collected.
  usleep(500'000);
  std::thread([] { usleep(500'000), raise(SIGKILL); }).detach();
  in_range("hang", [] { first<<<1, 1>>>(2000 * kMillisecond); });
}
