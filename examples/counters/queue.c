/* Two workers drain a queue, and count as they go.
 *
 *   cc -pthread -I"$(longpole doctor --include-dir)" queue.c -o queue
 *   longpole record -o run --counters page-faults,task-clock -- ./queue
 *   longpole stats run --by counter
 */
#include <longpole.h>
#include <pthread.h>
#include <sys/mman.h>

enum { JOBS = 40, PAGES = 100, PAGE = 4096 };

static const longpole_counter *waiting, *finished, *filled;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int jobs_left = JOBS;

static int take_job(void) {
  pthread_mutex_lock(&lock);
  const int has_job = jobs_left > 0;
  if (has_job) longpole_sample(waiting, --jobs_left);
  pthread_mutex_unlock(&lock);
  return has_job;
}

static void fill_pages(void) {
  char* pages = mmap(NULL, PAGES * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return;
  for (int page = 0; page < PAGES; ++page) pages[page * PAGE] = 1;
  munmap(pages, PAGES * PAGE);
  longpole_sample(filled, PAGES * PAGE);
}

static void* work(void* unused) {
  int jobs = 0;
  longpole_sample(finished, jobs);
  while (take_job()) {
    longpole_begin("job");
    fill_pages();
    longpole_sample(finished, ++jobs);
    longpole_end();
  }
  return unused;
}

int main(void) {
  const int none = LONGPOLE_NO_DEVICE;
  waiting = longpole_define_counter("waiting", "jobs", LONGPOLE_LEVEL, LONGPOLE_PROCESS, none);
  finished = longpole_define_counter("finished", "jobs", LONGPOLE_TOTAL, LONGPOLE_THREAD, none);
  filled = longpole_define_counter("filled", "bytes", LONGPOLE_DELTA, LONGPOLE_PROCESS, none);
  longpole_sample(waiting, jobs_left);
  pthread_t workers[2];
  for (int n = 0; n < 2; ++n) pthread_create(&workers[n], NULL, work, NULL);
  for (int n = 0; n < 2; ++n) pthread_join(workers[n], NULL);
}
