/* Smooths an array on a device, and counts what it moves.
 *
 *   clang -g -O1 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu offload.c -o offload   (the host)
 *   clang -g -O1 -fopenmp --offload-arch=sm_90 offload.c -o offload                   (a GPU)
 *   longpole record -- ./offload [POINTS [SWEEPS]]
 */
#include <omp.h>

#include "work.h"

enum { STEPS = 4 };

int main(int argc, char** argv) {
  const int points = argument(argc, argv, 1, 1 << 16), sweeps = argument(argc, argv, 2, 4);
  const size_t bytes = points * sizeof(double);
  double *field = malloc(bytes), *source = malloc(bytes);
  for (int i = 0; i < points; ++i) field[i] = 0, source[i] = 1;
  size_t uploaded = 0, downloaded = 0;
  int kernels = 0;

#pragma omp target enter data map(to : field[0 : points])
  uploaded += bytes;
  for (int step = 0; step < STEPS; ++step) {
#pragma omp target teams distribute parallel for map(to : source[0 : points])
    for (int i = 0; i < points; ++i) {
      for (int sweep = 0; sweep < sweeps; ++sweep) field[i] = (field[i] + source[i]) / 2;
    }
    uploaded += bytes, ++kernels;
#pragma omp target update from(field[0 : 16])
    downloaded += 16 * sizeof(double);
  }

#pragma omp target teams distribute parallel for nowait
  for (int i = 0; i < points; ++i) field[i] += 1;
  ++kernels;
#pragma omp taskwait
#pragma omp target exit data map(from : field[0 : points])
  downloaded += bytes;

  printf(
      "{\"devices\": %d, \"kernels\": %d, \"uploaded\": %zu, \"downloaded\": %zu, \"last\": "
      "%.3f}\n",
      omp_get_num_devices(), kernels, uploaded, downloaded, field[points - 1]);
}
