/* Heat spreads along a ring of ranks. Each step swaps halos and sums the change.
 *
 *   mpicc -O2 -o halo halo.c
 *   mpirun -n 4 longpole record -o run -- ./halo 200
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 20000, HALO = 64, TO_LEFT = 1, TO_RIGHT = 2 };

static double heat[HALO + CELLS + HALO], next[HALO + CELLS + HALO];

static double spread(int first, int last) {
  double change = 0;
  for (int cell = first; cell < last; ++cell) {
    next[cell] = (heat[cell - 1] + heat[cell] + heat[cell + 1]) / 3;
    change += (next[cell] - heat[cell]) * (next[cell] - heat[cell]);
  }
  return change;
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int steps = argc > 1 ? atoi(argv[1]) : 100;
  MPI_Bcast(&steps, 1, MPI_INT, 0, MPI_COMM_WORLD);
  const int left = (rank + size - 1) % size, right = (rank + 1) % size;
  for (int cell = HALO; cell < HALO + CELLS; ++cell) heat[cell] = rank;

  double change = 0;
  for (int step = 0; step < steps; ++step) {
    MPI_Request requests[4];
    MPI_Irecv(heat, HALO, MPI_DOUBLE, left, TO_RIGHT, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(heat + HALO + CELLS, HALO, MPI_DOUBLE, right, TO_LEFT, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(heat + HALO, HALO, MPI_DOUBLE, left, TO_LEFT, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(heat + CELLS, HALO, MPI_DOUBLE, right, TO_RIGHT, MPI_COMM_WORLD, &requests[3]);
    double own = spread(HALO + 1, HALO + CELLS - 1);
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);
    own += spread(HALO, HALO + 1) + spread(HALO + CELLS - 1, HALO + CELLS);
    for (int cell = HALO; cell < HALO + CELLS; ++cell) heat[cell] = next[cell];
    MPI_Allreduce(&own, &change, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }

  if (rank == 0) {
    const long messages = 2L * steps * size;
    printf("%ld messages, %ld bytes, change %g\n", messages, messages * HALO * 8, change);
  }
  return MPI_Finalize();
}
