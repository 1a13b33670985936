// usage: launches REQUESTS REPLIES. Answers each count that it reads with the nanoseconds that so
// many empty launches took, up to the end of the last. It says 0 when ready, and stops at a 0.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void empty() {}

static long long launch(long count) {
  const auto start = std::chrono::steady_clock::now();
  for (long i = 0; i < count; ++i) empty<<<1, 1>>>();
  cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) error = cudaDeviceSynchronize();
  const std::chrono::nanoseconds took = std::chrono::steady_clock::now() - start;
  if (error != cudaSuccess) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    std::exit(1);
  }
  return took.count();
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::FILE* requests = std::fopen(argv[1], "r");
  std::FILE* replies = std::fopen(argv[2], "w");
  if (!requests || !replies) return 2;
  std::setvbuf(replies, nullptr, _IOLBF, BUFSIZ);
  launch(WARM_UP_LAUNCHES);
  std::fprintf(replies, "0\n");
  for (long count; std::fscanf(requests, "%ld", &count) == 1 && count > 0;) {
    std::fprintf(replies, "%lld\n", launch(count));
  }
}
