/* Two branches between a load and a merge. Only the longer is worth speeding up, and only until the
 * other is as long.
 *
 *   cc -g -fopenmp tasks.c -o tasks
 *   longpole record -o run -- ./tasks [LONG_MS [SHORT_MS]]
 *   longpole why run 'omp parallel*'
 */
#include "work.h"

enum { ROUNDS = 3 };

int main(int argc, char** argv) {
  const double long_ms = argument(argc, argv, 1, 60), short_ms = argument(argc, argv, 2, 30);
  int input = 0, left = 0, right = 0;
#pragma omp parallel num_threads(3)
#pragma omp single
  for (int round = 0; round < ROUNDS; ++round) {
#pragma omp task depend(inout : input)
    work(10), ++input;
#pragma omp task depend(in : input) depend(out : left)
    work(long_ms), left = input;
#pragma omp task depend(in : input) depend(out : right)
    work(short_ms), right = input;
#pragma omp task depend(in : left, right) depend(out : input)
    work(10), input = left + right;
  }
  printf("%d tasks gave %d\n", 4 * ROUNDS, input);
}
