/* Stands between a caller and perf_event_open. A hardware event counts page faults instead.
 * STAND_IN_READINGS names a file of readings to give; STAND_IN_PARANOID forbids the kernel. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

long syscall(long number, ...) {
  long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall"), given[6];
  va_list list;
  va_start(list, number);
  for (int n = 0; n < 6; ++n) given[n] = va_arg(list, long);
  va_end(list);
  struct perf_event_attr changed;
  if (number == SYS_perf_event_open) {
    changed = *(struct perf_event_attr*)given[0];
    given[0] = (long)&changed;
    if (getenv("STAND_IN_PARANOID") && !changed.exclude_kernel) return errno = EACCES, -1;
    if (getenv("STAND_IN_READINGS")) {
      char path[4096];
      snprintf(path, sizeof path, "%s/%u-%llx-%llx-%d", getenv("STAND_IN_READINGS"), changed.type,
               changed.config, changed.config1, (int)given[2]);
      return open(path, O_RDONLY);
    }
    if (changed.type != PERF_TYPE_SOFTWARE) {
      changed.type = PERF_TYPE_SOFTWARE, changed.config = PERF_COUNT_SW_PAGE_FAULTS;
    }
  }
  return real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}
