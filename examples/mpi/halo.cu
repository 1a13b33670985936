// Heat spreads along a ring of ranks, each of which keeps its cells on a GPU and swaps its halos
// through the host. The last rank does SLOWDOWN times the work, so the others wait for it.
//
//   nvcc -O2 -o halo halo.cu -I"$MPI_HOME/include" -L"$MPI_HOME/lib" -lmpi
//   mpirun -n 2 longpole record -o run -- ./halo [STEPS [SLOWDOWN]]

#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

constexpr int kCells = 1 << 22, kHalo = 1024, kThreads = 256, kRounds = 1000;
constexpr int kToLeft = 1, kToRight = 2;
constexpr size_t kHaloBytes = kHalo * sizeof(float), kBytes = (kCells + 2 * kHalo) * sizeof(float);

__global__ void spread(const float* heat, float* next, int rounds) {
  const int cell = kHalo + blockIdx.x * blockDim.x + threadIdx.x;
  const float around = heat[cell - 1] + heat[cell + 1] + 1;
  float value = heat[cell];
  for (int round = 0; round < rounds; ++round) value = (value + around) * (1.0f / 3);
  next[cell] = value;
}

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(error));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// Sends the halo at `from` to one neighbour, and puts the other's at `to`. Gives its first value.
float shift(const float* from, int receiver, float* to, int sender, int tag, float* staging) {
  check(cudaMemcpy(staging, from, kHaloBytes, cudaMemcpyDeviceToHost));
  MPI_Sendrecv(staging, kHalo, MPI_FLOAT, receiver, tag, staging + kHalo, kHalo, MPI_FLOAT, sender,
               tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  check(cudaMemcpy(to, staging + kHalo, kHaloBytes, cudaMemcpyHostToDevice));
  return staging[kHalo];
}

int main(int argc, char** argv) {
  int rank, size, gpus;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int steps = argc > 1 ? atoi(argv[1]) : 20, slowdown = argc > 2 ? atoi(argv[2]) : 8;
  const int rounds = kRounds * (rank == size - 1 ? slowdown : 1);
  const int left = (rank + size - 1) % size, right = (rank + 1) % size;

  float *heat, *next, *staging;
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(rank % gpus));
  check(cudaMalloc(&heat, kBytes));
  check(cudaMalloc(&next, kBytes));
  check(cudaMallocHost(&staging, 2 * kHaloBytes));
  check(cudaMemset(heat, 0, kBytes));
  MPI_Barrier(MPI_COMM_WORLD);

  const double start = MPI_Wtime();
  float hottest = 0;
  for (int step = 0; step < steps; ++step) {
    spread<<<kCells / kThreads, kThreads>>>(heat, next, rounds);
    check(cudaDeviceSynchronize());
    shift(next + kHalo, left, next + kHalo + kCells, right, kToLeft, staging);
    const float edge = shift(next + kCells, right, next, left, kToRight, staging);
    MPI_Allreduce(&edge, &hottest, 1, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
    std::swap(heat, next);
  }

  if (rank == 0) {
    const long messages = 2L * steps * size;
    printf("%ld messages, %ld bytes, %d kernels, %.3f ms, hottest edge %g\n", messages,
           messages * long{kHaloBytes}, steps * size, 1e3 * (MPI_Wtime() - start), hottest);
  }
  return MPI_Finalize();
}
