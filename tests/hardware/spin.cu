// Kernels and host work that last a given time. One thread each, so they never contend.

#include <cuda_runtime.h>

#include <chrono>
#include <cstdint>

namespace {

__device__ uint64_t global_time_ns() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ void spin(uint64_t ns) {
  const uint64_t end = global_time_ns() + ns;
  while (global_time_ns() < end) {
  }
}

}  // namespace

// C linkage keeps the name plain in traces. The loop is here so that a burst outruns the GPU.
#define SPIN_KERNEL(name)                                                             \
  extern "C" __global__ void name(uint64_t ns) { spin(ns); }                          \
  extern "C" cudaError_t launch_##name(cudaStream_t stream, uint64_t ns, int count) { \
    for (int i = 0; i < count; ++i) name<<<1, 1, 0, stream>>>(ns);                    \
    return cudaGetLastError();                                                        \
  }

SPIN_KERNEL(communicate)
SPIN_KERNEL(compute)
SPIN_KERNEL(consume)
SPIN_KERNEL(decoy)
SPIN_KERNEL(download)
SPIN_KERNEL(exclusive)
SPIN_KERNEL(gradient)
SPIN_KERNEL(layer)
SPIN_KERNEL(long_branch)
SPIN_KERNEL(prime)
SPIN_KERNEL(produce)
SPIN_KERNEL(short_branch)
SPIN_KERNEL(tick)
SPIN_KERNEL(trailing)
SPIN_KERNEL(update)
SPIN_KERNEL(upload)

extern "C" void spin_host(uint64_t ns) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(ns);
  while (std::chrono::steady_clock::now() < end) {
  }
}
