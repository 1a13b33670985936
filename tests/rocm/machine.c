// Preloaded, it gives a program an AMD driver and a boot clock that the program sets.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

_Atomic int64_t stand_in_time;
int stand_in_has_driver = 1;

int clock_gettime(clockid_t clock, struct timespec* time) {
  const int64_t set = stand_in_time;
  if (clock != CLOCK_BOOTTIME || set == 0) return syscall(SYS_clock_gettime, clock, time);
  *time = (struct timespec){set / 1000000000, set % 1000000000};
  return 0;
}

int access(const char* path, int mode) {
  if (strcmp(path, "/dev/kfd") == 0) return stand_in_has_driver - 1;
  return syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

// The recorder would count by the processor's own clock if it found the kernel doing so.
int open(const char* path, int flags, ...) {
  __builtin_va_list rest;
  __builtin_va_start(rest, flags);
  const int mode = __builtin_va_arg(rest, int);
  __builtin_va_end(rest);
  return syscall(SYS_openat, AT_FDCWD, strstr(path, "clocksource") ? "" : path, flags, mode);
}
