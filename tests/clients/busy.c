/* For the thread sanitizer: two clients count ranges, while a third keeps joining and leaving. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "longpole_client.h"

struct counts {
  const char* name;
  _Atomic long calls;
  long records, notices; /* these come one at a time */
};

static const longpole_client_functions* longpole;
static pthread_t visitor;
static _Atomic int is_over;

static void count_call(const longpole_call* call, void* counts) {
  ++((struct counts*)counts)->calls;
}

static void count_records(const longpole_record* const* records, size_t count, uint64_t lost,
                          void* counts) {
  ((struct counts*)counts)->records += count + lost;
}

static void count_notice(const longpole_notice* notice, void* counts) {
  ++((struct counts*)counts)->notices;
}

static int choose(const longpole_operation* operation, void* data) {
  return strcmp(operation->name, "mark") == 0 ? 0 : LONGPOLE_CALLBACKS | LONGPOLE_RECORDS;
}

static void print(void* untyped) {
  const struct counts* counts = untyped;
  fprintf(stderr, "%s %ld %ld\n", counts->name, counts->calls, counts->records);
}

static longpole_member* join(struct counts* counts, void (*finish)(void*), size_t buffer,
                             int drops) {
  return longpole->join(&(longpole_client){sizeof(longpole_client), counts->name, counts, choose,
                                           NULL, count_call, count_records, count_notice, finish,
                                           buffer, 0, drops});
}

static void* visit(void* unused) {
  longpole->declare_helper_thread("visitor");
  while (!is_over) {
    longpole_member* member = join(calloc(1, sizeof(struct counts)), free, 4, 0);
    longpole->push_external(member, 1);
    usleep(2000);
    longpole->flush(member);
    longpole->leave(member);
  }
  return unused;
}

static void stop_visiting(void) {
  is_over = 1;
  pthread_join(visitor, NULL);
}

void longpole_client_start(const longpole_client_functions* functions) {
  static struct counts waiting = {"waiting"}, dropping = {"dropping"};
  longpole = functions;
  join(&waiting, print, 16, 0);
  join(&dropping, print, 4, 1);
  pthread_create(&visitor, NULL, visit, NULL);
  atexit(stop_visiting);
}
