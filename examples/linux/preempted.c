// Two threads do equal work in each step, but one shares its core with a busy third.
//
//   cc -O2 -pthread -I"$(longpole doctor --include-dir)" preempted.c -o preempted
//   longpole record -- ./preempted          the report names `solver-1`, `solve` and `hog`
//   longpole record -- ./preempted alone    as it would be without the third

#define _GNU_SOURCE
#include <longpole.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum { STEPS = 5, STEP_NS = 30000000 };

static cpu_set_t allowed;
static pthread_barrier_t step_done;
static atomic_int is_over;

static long long now_ns(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void settle(const char* name, int takes_last_core) {
  int core = takes_last_core ? CPU_SETSIZE - 1 : 0;
  while (!CPU_ISSET(core, &allowed)) core += takes_last_core ? -1 : 1;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(core, &one);
  pthread_setaffinity_np(pthread_self(), sizeof one, &one);
  pthread_setname_np(pthread_self(), name);
}

static void solve(void) {
  for (int step = 0; step < STEPS; ++step) {
    longpole_begin("solve");
    const long long until = now_ns(CLOCK_THREAD_CPUTIME_ID) + STEP_NS;
    while (now_ns(CLOCK_THREAD_CPUTIME_ID) < until) {
    }
    longpole_end();
    pthread_barrier_wait(&step_done);
  }
}

static void* run_solver(void* unused) {
  settle("solver-1", 1);
  solve();
  return unused;
}

static void* run_hog(void* unused) {
  settle("hog", 1);
  while (!is_over) {
  }
  return unused;
}

int main(int argc, char** argv) {
  (void)argv;
  sched_getaffinity(0, sizeof allowed, &allowed);
  pthread_barrier_init(&step_done, NULL, 2);
  pthread_t solver, hog;
  settle("solver-0", 0);
  const long long start = now_ns(CLOCK_MONOTONIC);
  longpole_begin("run");
  if (argc == 1) pthread_create(&hog, NULL, run_hog, NULL);
  pthread_create(&solver, NULL, run_solver, NULL);
  solve();
  pthread_join(solver, NULL);
  longpole_end();
  printf("%lld ns\n", now_ns(CLOCK_MONOTONIC) - start);
  is_over = 1;
  if (argc == 1) pthread_join(hog, NULL);
}
