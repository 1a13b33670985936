/* Four threads do most of their work under one lock, and so queue for it.
 *
 *   cc -g -fopenmp convoy.c -o convoy
 *   longpole record -- ./convoy [HELD_MS [FREE_MS]]
 */
#include <omp.h>

#include "work.h"

enum { THREADS = 4, ITEMS = 8 };

int main(int argc, char** argv) {
  const double held_ms = argument(argc, argv, 1, 8), free_ms = argument(argc, argv, 2, 2);
  int stored = 0;
  omp_lock_t table;
  omp_init_lock(&table);
#pragma omp parallel num_threads(THREADS)
  for (int item = 0; item < ITEMS; ++item) {
    work(free_ms);
    omp_set_lock(&table);
    work(held_ms);
    ++stored;
    omp_unset_lock(&table);
  }
  omp_destroy_lock(&table);
  printf("%d items stored\n", stored);
}
