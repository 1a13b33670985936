/* OpenMP's constructs. Usage: scenes SCENE [ARGUMENTS]. Ranges are sleeps. */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <longpole.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char** arguments;
static _Atomic int arrivals;

static void work(const char* name, int ms) {
  longpole_begin(name);
  usleep(ms * 1000);
  longpole_end();
}

/* Makes threads overlap, and leaves no record. */
static void meet(int count) {
  for (++arrivals; arrivals < count;) usleep(100);
}

static void constructs(void) {
  int sum = 0, last = -1;
  omp_nest_lock_t nested;
  omp_init_nest_lock(&nested);
  for (int round = 0; round < 2; ++round) {
#pragma omp parallel num_threads(3) /* region */
    {
#pragma omp for schedule(dynamic) ordered
      for (int i = 0; i < 6; ++i) {
#pragma omp ordered
        assert(++last % 6 == i);
      }
#pragma omp master
      usleep(1);
#pragma omp critical
      sum += 1;
      omp_set_nest_lock(&nested);
      omp_set_nest_lock(&nested);
      omp_unset_nest_lock(&nested);
      omp_unset_nest_lock(&nested);
#pragma omp barrier
#pragma omp single
      {
#pragma omp taskgroup
        for (int i = 0; i < 4; ++i) {
#pragma omp task /* task */
          __atomic_add_fetch(&sum, 10, __ATOMIC_RELAXED);
        }
#pragma omp taskwait
      }
    }
  }
  printf("%d\n", sum);
}

static void barriers(void) {
  work("before", 2);
#pragma omp parallel num_threads(4)
  {
    const int own = omp_get_thread_num();
    work(own == 1 ? "first" : own == 2 ? "beside" : "rest", own == 1 ? 30 : 1);
#pragma omp barrier
    work(own == 3 ? "second" : "rest", own == 3 ? 30 : 1);
  }
  work("after", 2);
}

static void nested(void) {
  omp_set_max_active_levels(2);
  longpole_begin("step");
#pragma omp parallel num_threads(2)
  {
    const int outer = omp_get_thread_num();
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) meet(2), work(outer ? "inner" : "beside", outer ? 30 : 1);
    if (outer) work("outer", 2);
  }
  longpole_end();
  work("after", 2);
}

/* Every task that is waited for runs on another thread than the one that waits. */
static void tasks(void) {
  int token = 0;
#pragma omp parallel num_threads(3)
#pragma omp master
  {
    work("before", 2);
#pragma omp task
    meet(2), work("child", 10);
    meet(2), work("beside", 1);
#pragma omp taskwait
    work("waited", 2);
#pragma omp taskgroup
    {
#pragma omp task
      {
#pragma omp task
        meet(4), work("grandchild", 10);
      }
      meet(4);
    }
    work("grouped", 2);
#pragma omp task depend(out : token)
    meet(6), work("producer", 10);
    meet(6);
#pragma omp task if (0) depend(in : token)
    work("consumer", 2);
#pragma omp task
    meet(8), work("last", 10);
    meet(8);
  }
  work("after", 2);
}

#ifdef __clang__
static void* fulfil(void* event) {
  work("outside", 20);
  longpole_begin("fulfilling");
  omp_fulfill_event(*(omp_event_handle_t*)event);
  longpole_end();
  return NULL;
}

static void unusual_tasks(void) {
  omp_event_handle_t event;
  pthread_t thread;
  int token = 0;
#pragma omp parallel num_threads(3)
#pragma omp single
  {
#pragma omp task detach(event) depend(out : token)
    meet(2);
    meet(2);
    pthread_create(&thread, NULL, fulfil, &event);
#pragma omp task untied depend(in : token)
    {
      work("begun", 2);
#pragma omp taskyield
      work("resumed", 2);
    }
#pragma omp taskwait
#pragma omp taskloop num_tasks(3)
    for (int i = 0; i < 3; ++i) work(i == 2 ? "chunk" : "rest", 1);
  }
  pthread_join(thread, NULL);
  work("after", 2);
}
#endif

/* Each argument is a task, such as "3r1w2": its pause before creation, and what it uses how. */
static void graph(void) {
  int cells[10];
#pragma omp parallel num_threads(4)
#pragma omp single
  for (int task = 0; arguments[task]; ++task) {
    const char* text = arguments[task];
    int *read = &cells[text[2] - '0'], *written = &cells[text[4] - '0'];
    usleep((text[0] - '0') * 200);
#pragma omp task depend(in : *read) depend(out : *written)
    {
      char name[16];
      snprintf(name, sizeof name, "%c%c", 'a' + task / 26, 'a' + task % 26);
      work(name, 1);
    }
  }
}

static void* store(void* mutex) {
  for (int item = 0; item < 4; ++item) {
    work("prepare", 1);
    longpole_begin("store");
    pthread_mutex_lock(mutex);
    usleep(10000);
    pthread_mutex_unlock(mutex);
    longpole_end();
  }
  return NULL;
}

static void mutex_convoy(void) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_t threads[3];
  for (int i = 0; i < 3; ++i) pthread_create(&threads[i], NULL, store, &mutex);
  for (int i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
}

static void two_sites(void) {
#pragma omp parallel num_threads(2)
  for (int item = 0; item < 4; ++item) {
    if (omp_get_thread_num() == 0) {
#pragma omp critical(table)
      work("insert", 15);
    } else {
#pragma omp critical(table)
      work("erase", 15);
    }
    usleep(1000);
  }
}

static void single(void) {
#pragma omp parallel num_threads(4)
  {
    work("shared", 10);
#pragma omp single
    work("alone", 150);
  }
}

static void serial_ends(void) {
  usleep(150000);
#pragma omp parallel num_threads(4)
  usleep(20000);
  usleep(150000);
}

static void deadlock(void) {
  omp_lock_t lock;
  omp_init_lock(&lock);
#pragma omp parallel num_threads(2)
  {
    if (omp_get_thread_num() == 0) omp_set_lock(&lock);
#pragma omp barrier
    if (omp_get_thread_num() == 1) meet(1), omp_set_lock(&lock);
    while (arrivals == 0) usleep(100);
    usleep(200000);
    raise(SIGKILL);
  }
}

static void serial_death(void) {
  barriers();
  longpole_begin("serial");
  raise(SIGKILL);
}

static void forks(void) {
  barriers();
  if (fork() == 0) barriers(), exit(0);
  int status;
  wait(&status);
  assert(status == 0);
}

static void pauses(void) {
  for (int round = 0; round < 6; ++round) {
#pragma omp parallel num_threads(3)
    {
#pragma omp barrier
#pragma omp single
      round % 2 ? longpole_resume() : longpole_pause();
#pragma omp critical
      usleep(200);
    }
  }
}

static void many(void) {
  long sum = 0;
  for (int round = 0; round < atoi(arguments[0]); ++round) {
#pragma omp parallel num_threads(2)
    for (int i = 0; i < 50; ++i) {
#pragma omp task depend(inout : sum)
#pragma omp critical
      ++sum;
    }
  }
  char line[256];
  for (FILE* status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);) {
    if (strncmp(line, "RssAnon:", 8) == 0) printf("%ld %d\n", sum, atoi(line + 8));
  }
}

static void processors(void) { printf("%d %d\n", omp_get_num_procs(), omp_get_num_places()); }

/* A plugin's function has no region of its own. */
static void plugin(void) {
  int (*number)(void) = (int (*)(void))dlsym(dlopen(arguments[0], RTLD_LAZY), "thread_number");
  int sum = 0;
#pragma omp parallel num_threads(3) reduction(+ : sum)
  sum += number();
  printf("%d\n", sum);
}

static void child(void) {
  constructs();
  fflush(stdout);
  assert(system(arguments[0]) == 0);
}

#define SCENE(name) \
  if (strcmp(argv[1], #name) == 0) return name(), 0

int main(int argc, char** argv) {
  arguments = argv + 2;
  SCENE(constructs);
  SCENE(barriers);
  SCENE(nested);
  SCENE(tasks);
#ifdef __clang__
  SCENE(unusual_tasks);
#endif
  SCENE(graph);
  SCENE(mutex_convoy);
  SCENE(two_sites);
  SCENE(single);
  SCENE(serial_ends);
  SCENE(deadlock);
  SCENE(serial_death);
  SCENE(forks);
  SCENE(pauses);
  SCENE(many);
  SCENE(processors);
  SCENE(plugin);
  SCENE(child);
  return 2;
}
