/* With OTHER_HOST set, this process seems to be on a host whose wall clock is 3 s ahead, and whose
 * clock runs 5 % fast. Its marks say when they truly were. Needs -rdynamic. */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <longpole.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000L

static long true_time(clockid_t clock) {
  struct timespec time;
  syscall(SYS_clock_gettime, clock, &time);
  return time.tv_sec * SECOND + time.tv_nsec;
}

int clock_gettime(clockid_t clock, struct timespec* time) {
  long ns = true_time(clock);
  if (getenv("OTHER_HOST") && clock == CLOCK_BOOTTIME) ns += ns / 20;
  if (getenv("OTHER_HOST") && clock == CLOCK_REALTIME) ns += 3 * SECOND;
  *time = (struct timespec){ns / SECOND, ns % SECOND};
  return 0;
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  /* The library must go on using shared memory. */
  Dl_info caller;
  if (getenv("OTHER_HOST") && strstr(path, "/boot_id") &&
      dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "liblongpole")) {
    path = getenv("OTHER_HOST");
  }
  return syscall(SYS_openat, AT_FDCWD, path, flags, va_arg(rest, int));
}

int main(int argc, char** argv) {
  int rank, size, token, is_waiting;
  MPI_Status status;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int round = 0; round < 3; ++round) {
    if (round > 0) usleep(100000);
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 7, &token, 1, MPI_INT, MPI_ANY_SOURCE,
                 MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    assert(status.MPI_TAG == 7 && token == (rank + size - 1) % size);
    const long before = true_time(CLOCK_BOOTTIME);
    longpole_mark("now");
    dprintf(1, "%d %ld %ld\n", rank, before, true_time(CLOCK_BOOTTIME));
  }
  /* The others are in MPI_Finalize by now. */
  if (rank <= 1) usleep(20000);
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &is_waiting, &status);
  assert(!is_waiting);
  return MPI_Finalize();
}
