/* A client with callbacks: it counts and times every call and range, on the thread that makes it.
 *
 *   cc -shared -fPIC -I"$(longpole doctor --include-dir)" count_calls.c -o count_calls.so
 *   longpole record --client ./count_calls.so -- ./app
 */

#include <inttypes.h>
#include <longpole_client.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

enum { ROWS = 8192 };

static struct row {
  const longpole_operation* operation;
  uint64_t calls, ns;
} rows[ROWS];

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* An operation's address identifies it. */
static struct row* row_of(const longpole_operation* operation) {
  size_t at = (uintptr_t)operation / sizeof *operation % ROWS;
  for (;; at = (at + 1) % ROWS) {
    const longpole_operation* taken = __atomic_load_n(&rows[at].operation, __ATOMIC_ACQUIRE);
    if (!taken || taken == operation) return &rows[at];
  }
}

static int choose(const longpole_operation* operation, void* data) {
  static int chosen;
  if (++chosen >= ROWS) return 0;
  __atomic_store_n(&row_of(operation)->operation, operation, __ATOMIC_RELEASE);
  return LONGPOLE_CALLBACKS;
}

static void enter(const longpole_call* call, void* data) { *call->slot = now(); }

static void leave(const longpole_call* call, void* data) {
  struct row* row = row_of(call->operation);
  __atomic_add_fetch(&row->calls, 1, __ATOMIC_RELAXED);
  __atomic_add_fetch(&row->ns, now() - *call->slot, __ATOMIC_RELAXED);
}

static void print(void* data) {
  for (const struct row* row = rows; row < rows + ROWS; ++row) {
    if (row->calls == 0) continue;
    fprintf(stderr, "count_calls: %" PRIu64 " calls, %" PRIu64 " ns: %s %s\n", row->calls, row->ns,
            row->operation->domain, row->operation->name);
  }
}

/* A forked child is still a client, and counts for itself. */
static void forget(void) {
  for (struct row* row = rows; row < rows + ROWS; ++row) row->calls = row->ns = 0;
}

void longpole_client_start(const longpole_client_functions* longpole) {
  const longpole_client client = {.size = sizeof client,
                                  .name = "count_calls",
                                  .choose = choose,
                                  .on_enter = enter,
                                  .on_exit = leave,
                                  .on_finish = print};
  pthread_atfork(NULL, NULL, forget);
  longpole->join(&client);
}
