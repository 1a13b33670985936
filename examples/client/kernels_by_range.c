/* A client with buffered records: it sums the kernels that each range has launched. An external
 * id carries the range from the launching thread to the kernel's record.
 *
 *   cc -shared -fPIC -I"$(longpole doctor --include-dir)" kernels_by_range.c -o kernels_by_range.so
 *   longpole record --client ./kernels_by_range.so -- ./app
 */

#include <inttypes.h>
#include <longpole_client.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { ROWS = 1024 };

static const longpole_client_functions* longpole;
static longpole_member* self;
static struct row {
  const char* range;
  uint64_t kernels, ns;
} rows[ROWS] = {{"(no range)"}, {"(other ranges)"}};
static uint64_t lost_records;

static int choose(const longpole_operation* operation, void* data) {
  if (strcmp(operation->domain, "gpu") == 0) {
    return strcmp(operation->name, "kernel") == 0 ? LONGPOLE_RECORDS : 0;
  }
  return strcmp(operation->name, "range") == 0 ? LONGPOLE_CALLBACKS : 0;
}

/* A subject lasts for ever, so its address can be the id. */
static void enter(const longpole_call* call, void* data) {
  longpole->push_external(self, (uintptr_t)call->subject);
}

static void leave(const longpole_call* call, void* data) { longpole->pop_external(self); }

static struct row* row_of(const char* range) {
  if (!range) return &rows[0];
  for (struct row* row = rows + 2; row < rows + ROWS; ++row) {
    if (!row->range) row->range = range;
    if (row->range == range) return row;
  }
  return &rows[1];
}

/* Batches come one at a time, so this needs no lock. */
static void add(const longpole_record* const* records, size_t count, uint64_t lost, void* data) {
  for (size_t at = 0; at < count; ++at) {
    struct row* row = row_of((const char*)(uintptr_t)records[at]->external);
    row->kernels += 1;
    row->ns += records[at]->end - records[at]->start;
  }
  lost_records += lost;
}

static void print(void* data) {
  for (const struct row* row = rows; row < rows + ROWS; ++row) {
    if (row->kernels == 0) continue;
    fprintf(stderr, "kernels_by_range: %" PRIu64 " kernels, %" PRIu64 " ns: %s\n", row->kernels,
            row->ns, row->range);
  }
  if (lost_records) fprintf(stderr, "kernels_by_range: %" PRIu64 " lost\n", lost_records);
}

/* A forked child is still a client, and counts for itself. */
static void forget(void) {
  for (struct row* row = rows; row < rows + ROWS; ++row) row->kernels = row->ns = 0;
  lost_records = 0;
}

void longpole_client_start(const longpole_client_functions* functions) {
  const longpole_client client = {.size = sizeof client,
                                  .name = "kernels_by_range",
                                  .choose = choose,
                                  .on_enter = enter,
                                  .on_exit = leave,
                                  .on_records = add,
                                  .on_finish = print};
  pthread_atfork(NULL, NULL, forget);
  longpole = functions;
  self = functions->join(&client);
}
