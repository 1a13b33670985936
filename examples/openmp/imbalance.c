/* One thread of four gets the costly rows, and each step ends with serial work.
 *
 *   cc -g -fopenmp imbalance.c -o imbalance
 *   longpole record -- ./imbalance [COSTLY_MS [USUAL_MS [SERIAL_MS]]]
 */
#include "work.h"

enum { STEPS = 5, THREADS = 4, ROWS = 8 };

__attribute__((noinline)) static void relax(double costly_ms, double usual_ms) {
#pragma omp parallel for schedule(static) num_threads(THREADS)
  for (int row = 0; row < ROWS; ++row) work(row / 2 == 2 ? costly_ms : usual_ms);
  fflush(stdout);
}

int main(int argc, char** argv) {
  for (int step = 0; step < STEPS; ++step) {
    relax(argument(argc, argv, 1, 25), argument(argc, argv, 2, 5));
    work(argument(argc, argv, 3, 1));
  }
  printf("%d regions of %d threads\n", STEPS, THREADS);
}
