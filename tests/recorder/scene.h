/* A test program is a list of scenes. Its first argument names one, which gets the rest. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <longpole.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                        \
  do {                                                                          \
    if (!(condition)) {                                                         \
      fprintf(stderr, "line %d: %s (errno %d)\n", __LINE__, #condition, errno); \
      _exit(99);                                                                \
    }                                                                           \
  } while (0)

#define SCENE(name, function) \
  if (strcmp(argv[1], name) == 0) return function(argv + 2)

static inline void ranges(const char* name, long count) {
  while (count-- > 0) longpole_begin(name), longpole_end();
}

static inline long long nanoseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline pthread_t spawn(void* (*run)(void*), void* argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run, argument) == 0);
  return thread;
}

static inline int status_of(pid_t child) {
  int status;
  while (waitpid(child, &status, 0) < 0) CHECK(errno == EINTR);
  return status;
}
