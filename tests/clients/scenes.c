/* Usage: PROGRAM SCENE [ARGUMENT]. Programs that are clients, or that do things to them. */

#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "longpole.h"
#include "longpole_client.h"
#include "stand_in.h"

#define CHECK(claim) \
  if (!(claim)) fprintf(stderr, "line %d: %s\n", __LINE__, #claim), _exit(1)

static const char* argument;
static const longpole_client_functions* longpole;
static longpole_member* self;
static _Atomic int calls, records, losses, batches, finishes;
static sem_t has_batch, may_return;

static void ranges(const char* name, int count) {
  while (count-- > 0) longpole_begin(name), longpole_end();
}

static void launch(const char* symbol) {
  stand_in_launch(symbol, 1000, NULL);
  cudaDeviceSynchronize();
}

static void markers(void) {
  errno = EXDEV;
  longpole_begin("outer");
  const uint64_t loose = longpole_start("loose");
  longpole_begin("in");
  longpole_mark("here");
  longpole_end();
  longpole_end();
  longpole_stop(loose);
  longpole_end();
  CHECK(errno == EXDEV);
}

/* The library is closed while it is a client. */
static void join_late(void) {
  int device;
  launch("early");
  longpole_flush();
  longpole_begin("open before");
  void* library = dlopen(argument, RTLD_NOW);
  longpole_member* (*join)(const longpole_client_functions*) = dlsym(library, "witness_join");
  self = join(longpole);
  dlclose(library);
  longpole->push_external(self, 77);
  cudaGetDevice(&device);
  launch("late");
  CHECK(longpole->pop_external(self) == 77 && longpole->pop_external(self) == 0);
  longpole_end();
  CHECK(longpole->leave(self) == 0 && longpole->leave(self) == 0);
  launch("after leaving");
}

static void load_before_cuda(void) {
  ranges("first", 1);
  void* library = dlopen(argument, RTLD_NOW);
  launch("kernel");
  dlclose(library);
}

static void count_call(const longpole_call* call, void* data) { ++calls; }
static void count_finish(void* data) { ++finishes; }

static void count_records(const longpole_record* const* each, size_t count, uint64_t lost,
                          void* data) {
  records += count, losses += lost, ++batches;
  sem_post(&has_batch);
}

static void hold_first_batch(const longpole_record* const* each, size_t count, uint64_t lost,
                             void* data) {
  count_records(each, count, lost, data);
  if (batches == 1) sem_wait(&may_return);
}

static void watermark(void) {
  self = longpole->join(&(longpole_client){sizeof(longpole_client), .on_records = count_records,
                                           .buffer_records = 100, .watermark_records = 10});
  ranges("step", 9);
  CHECK(batches == 0);
  ranges("step", 1);
  sem_wait(&has_batch);
  CHECK(records == 10);
  ranges("step", 3);
  longpole->flush(self);
  CHECK(records == 13 && batches == 2);
  launch("kernel");
  longpole->flush(self);
  CHECK(records == 13 + 4); /* two calls, the driver's within one, and the kernel */
}

/* The client is stuck in its first batch. */
static void dropping(void) {
  self = longpole->join(&(longpole_client){sizeof(longpole_client), .on_records = hold_first_batch,
                                           .buffer_records = 8, .drops_when_full = 1});
  ranges("step", 4);
  sem_wait(&has_batch);
  ranges("step", 96);
  sem_post(&may_return);
  longpole->leave(self);
  CHECK(records == 12 && losses == 88);
}

static void call_everything(const longpole_call* call, void* data) {
  ++calls;
  longpole_mark("the client's mark");
  launch("the client's kernel");
  longpole->flush(self);
  longpole_flush();
  CHECK(longpole->leave(self) == -1);
}

static void recursion(void) {
  cudaDeviceSynchronize();
  self = longpole->join(&(longpole_client){sizeof(longpole_client), .on_enter = call_everything,
                                           .on_records = count_records});
  launch("kernel");
  longpole->leave(self);
  CHECK(calls == 3 && records == 4);
}

static void* help(void* unused) {
  longpole->declare_helper_thread("sampler");
  char name[16];
  pthread_getname_np(pthread_self(), name, sizeof name);
  CHECK(strcmp(name, "longpole:sample") == 0);
  ranges("the helper's range", 1);
  launch("the helper's kernel");
  return NULL;
}

static void await_recorder(const longpole_notice* notice, void* has_started) {
  if (notice->kind == LONGPOLE_HELPER_THREAD && strcmp(notice->name, "longpole") == 0)
    sem_post(has_started);
}

static void helper(void) {
  static sem_t has_started;
  pthread_t thread;
  launch("kernel");
  pthread_create(&thread, NULL, help, NULL);
  pthread_join(thread, NULL);
  /* On a busy machine, the recorder's own thread may not have run yet. */
  sem_init(&has_started, 0, 0);
  longpole->join(&(longpole_client){sizeof(longpole_client), .data = &has_started,
                                    .on_notice = await_recorder});
  sem_wait(&has_started);
}

static void forks(void) {
  ranges("parent", 3);
  longpole_begin("across");
  if (fork() == 0) longpole_end(), ranges("child", 5), exit(0);
  wait(NULL);
  longpole_end();
}

static void* mark_for_ever(void* unused) {
  for (;;) ranges("busy", 20), usleep(100);
  return NULL;
}

static void check_finished(void) { CHECK(finishes == 1); }

/* Other threads hold the client's locks as the process forks, and as it exits. */
static void busy_forks(void) {
  pthread_t thread;
  atexit(check_finished);
  self = longpole->join(&(longpole_client){sizeof(longpole_client), .on_records = count_records,
                                           .on_finish = count_finish, .buffer_records = 2});
  for (int at = 0; at < 2; ++at) pthread_create(&thread, NULL, mark_for_ever, NULL);
  for (int at = 0, status; at < 15; ++at) {
    if (fork() == 0) {
      records = 0;
      ranges("child", 7);
      longpole->flush(self);
      exit(records == 7 ? 0 : 1);
    }
    wait(&status);
    CHECK(status == 0);
  }
}

static void main_thread_leaves(void) {
  ranges("step", 10);
  pthread_exit(NULL);
}

static void exit_now(const longpole_call* call, void* data) { exit(9); }

static void exit_in_callback(void) {
  longpole->join(&(longpole_client){sizeof(longpole_client), .on_exit = exit_now});
  ranges("step", 1);
}

static void refusals(void) {
  struct {
    longpole_client known;
    char from_a_later_release[64];
  } longer = {{sizeof longer, .on_enter = count_call}};
  const longpole_client shorter = {offsetof(longpole_client, on_exit), .on_enter = count_call,
                                   .on_exit = exit_now};
  CHECK(!longpole->join(&(longpole_client){0}));
  CHECK(!longpole->join(&(longpole_client){sizeof(longpole_client), "big", .buffer_records = -1}));
  longpole->flush(NULL), longpole->push_external(NULL, 1), longpole->leave(NULL);
  for (int at = 0; at < 100; ++at) longpole->leave(longpole->join(&shorter));
  for (int at = 0; at < 32; ++at) CHECK(longpole->join(at % 2 ? &shorter : &longer.known));
  CHECK(!longpole->join(&shorter));
  ranges("step", 1);
  CHECK(calls == 32);
}

int main(int count, char** words) {
#define SCENE(name) \
  if (strcmp(words[1], #name) == 0) return name(), 0
  argument = words[2];
  longpole = longpole_clients();
  sem_init(&has_batch, 0, 0), sem_init(&may_return, 0, 0);
  SCENE(markers);
  SCENE(join_late);
  SCENE(load_before_cuda);
  SCENE(watermark);
  SCENE(dropping);
  SCENE(recursion);
  SCENE(helper);
  SCENE(forks);
  SCENE(busy_forks);
  SCENE(main_thread_leaves);
  SCENE(exit_in_callback);
  SCENE(refusals);
  return 64;
}
