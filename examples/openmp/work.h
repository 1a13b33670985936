/* Stands for computing. It sleeps, so that the examples behave alike on any number of cores. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void work(double ms) {
  struct timespec left = {(time_t)(ms / 1e3), (long)(ms * 1e6) % 1000000000};
  while (nanosleep(&left, &left) != 0) continue;
}

static inline double argument(int argc, char** argv, int index, double usual) {
  return index < argc ? atof(argv[index]) : usual;
}
