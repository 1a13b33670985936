/* Scenes for the scheduler's tests. Those that end in `-unmarked` use no marker. */
#define _GNU_SOURCE
#include <longpole.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000LL
static int there[2], back[2];
static char byte;

static long long now_ns(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline __attribute__((always_inline)) void work(long long ns) {
  for (const long long until = now_ns(CLOCK_THREAD_CPUTIME_ID) + ns;
       now_ns(CLOCK_THREAD_CPUTIME_ID) < until;) {
    for (volatile int turn = 0; turn < 20000; ++turn) {
    }
  }
}
__attribute__((noinline)) void factorise(void) { work(120 * MS); }
__attribute__((noinline)) void substitute(void) { work(40 * MS); }

static void tell(int* pipe) { (void)!write(pipe[1], &byte, 1); }
static void hear(int* pipe) { (void)!read(pipe[0], &byte, 1); }

static pthread_t start(void* (*run)(void*)) {
  pthread_t thread;
  pthread_create(&thread, NULL, run, NULL);
  return thread;
}

static void* producer(void* unused) {
  pthread_setname_np(pthread_self(), "producer");
  hear(there);
  work(60 * MS);
  tell(back);
  hear(there);
  return unused;
}

static void* worker(void* unused) {
  pthread_setname_np(pthread_self(), "worker");
  factorise();
  return unused;
}

static void* watchdog(void* unused) {
  usleep(150000);
  tell(there);
  usleep(100);
  tell(back);
  return unused;
}

static long switches(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw + usage.ru_nivcsw;
}

static void sleep_in(const char* range, int times, int us) {
  longpole_begin(range);
  while (times--) usleep(us);
  longpole_end();
}

int main(int argc, char** argv) {
  const char* scene = argv[argc - 1];
  if (pipe(there) || pipe(back)) return 1;
  if (!strcmp(scene, "sleeps")) {
    for (int file = 3; file < 1024; ++file) close(file);
    sleep_in("first", 1, 1000);
    const long before = switches();
    sleep_in("naps", 20, 2000);
    printf("%ld\n", switches() - before);
  } else if (!strcmp(scene, "pipe")) {
    const pthread_t thread = start(producer);
    sleep_in("first", 1, 5000);
    longpole_begin("fetch");
    tell(there), hear(back);
    longpole_end();
    tell(there);
    pthread_join(thread, NULL);
  } else if (!strcmp(scene, "watchdog")) {
    longpole_begin("compute");
    start(watchdog);
    for (fd_set ready;; work(MS / 20)) {
      FD_ZERO(&ready);
      FD_SET(there[0], &ready);
      if (select(there[0] + 1, &ready, NULL, NULL, &(struct timeval){0})) break;
    }
    hear(back);
    longpole_end();
  } else if (!strcmp(scene, "pauses")) {
    sleep_in("before", 3, 1000);
    longpole_pause();
    sleep_in("paused", 30, 1000);
    longpole_resume();
    sleep_in("after", 3, 1000);
  } else if (!strcmp(scene, "overflow")) {
    sleep_in("first", 1, 50000);
    kill(getppid(), SIGSTOP);
    sleep_in("naps", 600, 1);
    kill(getppid(), SIGCONT);
  } else if (!strcmp(scene, "killed")) {
    sleep_in("naps", 5, 1000);
    raise(SIGKILL);
  } else if (!strcmp(scene, "gap")) {
    sleep_in("before", 1, 1);
    factorise(), substitute();
    sleep_in("after", 1, 1);
  } else if (!strcmp(scene, "join-unmarked")) {
    pthread_join(start(worker), NULL);
  } else if (!strcmp(scene, "fork-unmarked")) {
    if (fork() == 0) factorise(), _exit(0);
    wait(NULL);
  } else {
    return 2;
  }
}
