/* Marks so many intervals, then prints the nanoseconds that each took: elapsed, and of this thread.
 * With WITH_LTTNG it uses LTTng-UST's tracepoints in place of longpole.h. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tracepoints.h"
#define BEGIN(name) lttng_ust_tracepoint(bench, begin, name)
#define END() lttng_ust_tracepoint(bench, end)
#else
#include <longpole.h>
#define BEGIN(name) longpole_begin(name)
#define END() longpole_end()
#endif

static long long nanoseconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char** argv) {
  static const char* const names[] = {"load", "forward", "backward", "update"};
  const long count = argc > 1 ? atol(argv[1]) : 1;
  const long long began = nanoseconds(CLOCK_MONOTONIC), used = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  for (long each = 0; each < count; ++each) {
    BEGIN(names[each % 4]);
    __asm__ volatile("" ::: "memory");
    END();
  }
  printf("%f %f", (nanoseconds(CLOCK_MONOTONIC) - began) / (double)count,
         (nanoseconds(CLOCK_THREAD_CPUTIME_ID) - used) / (double)count);

  /* getrusage would also count the launcher, whose memory this process had until its exec. */
  char line[256];
  long peak_kib = 0;
  FILE* status = fopen("/proc/self/status", "r");
  while (status && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak_kib);
  printf(" %f\n", peak_kib / 1024.0);
  return 0;
}
