/* Hand-offs between threads. Usage: handoffs SCENE. Ranges are sleeps, which order the threads. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <longpole.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static sem_t items;
static int is_ready;
static _Atomic int arrivals;

static void work(const char* name, int ms) {
  longpole_begin(name);
  usleep(ms * 1000);
  longpole_end();
}

/* Unlike the functions under test, this leaves no record. */
static void await_arrivals(int count) {
  while (arrivals < count) usleep(100);
}

static pthread_t start(void* (*routine)(void*), const char* argument) {
  pthread_t thread;
  assert(pthread_create(&thread, NULL, routine, (void*)argument) == 0);
  return thread;
}

static struct timespec in_ms(clockid_t clock, long ms) {
  struct timespec time;
  clock_gettime(clock, &time);
  time.tv_nsec += ms % 1000 * 1000000;
  time.tv_sec += ms / 1000 + time.tv_nsec / 1000000000;
  time.tv_nsec %= 1000000000;
  return time;
}

static void* run_long(void* unused) {
  await_arrivals(1);
  work("produce", 60);
  return unused;
}

static void* run_short(void* unused) {
  work("short", 5);
  ++arrivals;
  pthread_exit(unused);
}

static void join(void) {
  const pthread_t slow = start(run_long, NULL), quick = start(run_short, NULL);
  pthread_join(slow, NULL);
  pthread_join(quick, NULL);
  work("consume", 5);
}

static void announce(void) {
  work("produce", 60);
  pthread_mutex_lock(&mutex);
  is_ready = 1;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&mutex);
}

static void* await_announcement(void* how) {
  pthread_mutex_lock(&mutex);
  ++arrivals;
  while (!is_ready) {
    const struct timespec real = in_ms(CLOCK_REALTIME, 9000), soon = in_ms(CLOCK_MONOTONIC, 9000);
    if (!strcmp(how, "plain")) pthread_cond_wait(&changed, &mutex);
    if (!strcmp(how, "timed")) pthread_cond_timedwait(&changed, &mutex, &real);
    if (!strcmp(how, "clock")) pthread_cond_clockwait(&changed, &mutex, CLOCK_MONOTONIC, &soon);
  }
  pthread_mutex_unlock(&mutex);
  work("consume", 5);
  return NULL;
}

static void broadcast(void) {
  const pthread_t threads[] = {start(await_announcement, "plain"),
                               start(await_announcement, "timed"),
                               start(await_announcement, "clock")};
  await_arrivals(3);
  announce();
  for (int i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
}

static void* work_after_signal(void* unused) {
  pthread_mutex_lock(&mutex);
  is_ready = 1;
  pthread_cond_signal(&changed);
  work("produce", 60);
  pthread_mutex_unlock(&mutex);
  return unused;
}

static void late_unlock(void) {
  pthread_mutex_lock(&mutex);
  pthread_detach(start(work_after_signal, NULL));
  while (!is_ready) pthread_cond_wait(&changed, &mutex);
  work("consume", 5);
}

static void* hold(void* unused) {
  pthread_mutex_lock(&mutex);
  ++arrivals;
  work("produce", 60);
  pthread_mutex_unlock(&mutex);
  return unused;
}

static void contend(void) {
  pthread_detach(start(hold, NULL));
  await_arrivals(1);
  pthread_mutex_lock(&mutex);
  work("consume", 5);
}

static void* post_late(void* unused) {
  work("produce", 60);
  sem_post(&items);
  return unused;
}

static void* idle(void* unused) {
  pthread_mutex_lock(&mutex);
  ++arrivals;
  for (;;) pthread_cond_wait(&changed, &mutex);
  return unused;
}

static void beside_idle_pool(void) {
  for (int i = 0; i < 3; ++i) start(idle, NULL);
  await_arrivals(3);
  start(post_late, NULL);
  sem_wait(&items);
  work("consume", 5);
  usleep(20000);
}

static void* post_three(void* unused) {
  for (int i = 0; i < 3; ++i) {
    work("produce", 2);
    sem_post(&items);
  }
  ++arrivals;
  return unused;
}

static void backlog(void) {
  start(post_three, NULL);
  await_arrivals(1);
  sem_wait(&items);
  sem_trywait(&items);
  sem_wait(&items);
}

static void retry(void) {
  start(post_late, NULL);
  struct timespec soon;
  do soon = in_ms(CLOCK_MONOTONIC, 25);
  while (sem_clockwait(&items, CLOCK_MONOTONIC, &soon) != 0);
  work("consume", 5);
}

static void resume_while_blocked(void) {
  const pthread_t thread = start(await_announcement, "plain");
  await_arrivals(1);
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
  longpole_resume();
  announce();
  pthread_join(thread, NULL);
}

static void* take_mutex(void* unused) {
  pthread_mutex_lock(&mutex);
  return unused;
}

static void deadlock(void) {
  pthread_mutex_lock(&mutex);
  const pthread_t thread = start(take_mutex, NULL);
  ualarm(300000, 0);
  pthread_join(thread, NULL);
}

static void unlock(void* unused) { pthread_mutex_unlock(&mutex), (void)unused; }
static void post_in_handler(int signal) { sem_post(&items), (void)signal; }
static void ignore(int signal) { (void)signal; }

static void* wait_to_be_cancelled(void* unused) {
  pthread_cleanup_push(unlock, NULL);
  idle(NULL);
  pthread_cleanup_pop(0);
  return unused;
}

static void* count(void* unused) {
  for (int i = 0; i < 20000; ++i) {
    pthread_mutex_lock(&mutex);
    ++is_ready;
    pthread_mutex_unlock(&mutex);
  }
  return unused;
}

/* Prints what each function gives in its unusual cases. */
#define SHOW(call) \
  (errno = 77, result = (call), printf("%s = %d, errno %d\n", #call, result, errno))
static void corner_cases(void) {
  int result;
  void* ending;
  const pthread_t cancelled = start(wait_to_be_cancelled, NULL);
  await_arrivals(1);
  SHOW(pthread_tryjoin_np(cancelled, NULL));
  struct timespec soon = in_ms(CLOCK_REALTIME, 1);
  SHOW(pthread_timedjoin_np(cancelled, NULL, &soon));
  pthread_cancel(cancelled);
  SHOW(pthread_join(cancelled, &ending) == 0 && ending == PTHREAD_CANCELED);
  SHOW(pthread_mutex_lock(&mutex));
  SHOW(pthread_mutex_timedlock(&mutex, &soon));
  SHOW(pthread_cond_timedwait(&changed, &mutex, &soon));
  SHOW(pthread_mutex_unlock(&mutex));

  pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  SHOW(pthread_mutex_lock(&checked));
  SHOW(pthread_mutex_lock(&checked));
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &robust);
  pthread_join(start(take_mutex, NULL), NULL);
  SHOW(pthread_mutex_lock(&mutex));
  pthread_mutex_consistent(&mutex);
  SHOW(pthread_mutex_unlock(&mutex));

  SHOW(sem_trywait(&items));
  SHOW(sem_timedwait(&items, &soon));
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
  ualarm(1000, 1000);
  SHOW(sem_wait(&items));
  ualarm(0, 0);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = post_in_handler, .sa_flags = SA_RESTART},
            NULL);
  ualarm(1000, 0);
  SHOW(sem_wait(&items));

  pthread_t counters[4];
  for (int i = 0; i < 4; ++i) counters[i] = start(count, NULL);
  const pid_t child = fork();
  if (child == 0) _exit(pthread_join(start(run_short, NULL), NULL));
  for (int i = 0; i < 4; ++i) pthread_join(counters[i], NULL);
  int status;
  SHOW(waitpid(child, &status, 0) == child && status == 0);
  SHOW(is_ready);
}

int main(int count, char** words) {
#define SCENE(scene) \
  if (count == 2 && !strcmp(words[1], #scene)) return scene(), 0
  sem_init(&items, 0, 0);
  SCENE(join);
  SCENE(broadcast);
  SCENE(late_unlock);
  SCENE(contend);
  SCENE(beside_idle_pool);
  SCENE(backlog);
  SCENE(retry);
  SCENE(resume_while_blocked);
  SCENE(deadlock);
  SCENE(corner_cases);
  return 2;
}
