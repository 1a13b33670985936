/* A client that prints all that it is told, as a line of JSON each. Its library's file name is its
 * name, and the variables NAME_CALLS and NAME_RECORDS are globs of the DOMAIN/OPERATION it wants.
 * NAME_BUFFER, NAME_WATERMARK and NAME_DROPS set its buffer. Within each range, its external id is
 * NAME_BASE plus the length of the range's name. */

#define _GNU_SOURCE
#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "longpole_client.h"

static const longpole_client_functions* longpole;
static longpole_member* self;
static char name[64];
static _Atomic uint64_t last_slot;

/* Not by dprintf, whose stream a child inherits, locked and listed, if another thread forks. */
__attribute__((format(printf, 1, 2))) static void print(const char* format, ...) {
  char* line;
  va_list values;
  va_start(values, format);
  const int length = vasprintf(&line, format, values);
  va_end(values);
  if (length < 0 || write(1, line, length) != length) abort();
  free(line);
}

#define SAY(what, format, ...)                                                               \
  print("{\"client\":\"%s\",\"what\":\"%s\",\"pid\":%d,\"tid\":%d" format "}\n", name, what, \
        getpid(), gettid(), ##__VA_ARGS__)

static const char* setting(const char* key) {
  char variable[128];
  snprintf(variable, sizeof variable, "%s_%s", name, key);
  return getenv(variable) ?: "";
}

static int choose(const longpole_operation* operation, void* data) {
  char full[256];
  snprintf(full, sizeof full, "%s/%s", operation->domain, operation->name);
  const int has_calls = fnmatch(setting("CALLS"), full, FNM_EXTMATCH) == 0;
  const int has_records = fnmatch(setting("RECORDS"), full, FNM_EXTMATCH) == 0;
  return has_calls * LONGPOLE_CALLBACKS | has_records * LONGPOLE_RECORDS;
}

static void say_call(const char* what, const longpole_call* call) {
  /* The third argument of either runtime's copy is its size. */
  const int is_copy = strstr(call->operation->name, "MemcpyAsync") != NULL;
  SAY(what,
      ",\"domain\":\"%s\",\"name\":\"%s\",\"subject\":\"%s\",\"correlation\":%lu,\"external\":%lu,"
      "\"slot\":%lu,\"result\":%d,\"bytes\":%lu",
      call->operation->domain, call->operation->name, call->subject ?: "", call->correlation,
      call->external, *call->slot, call->result ? *(const int*)call->result : -1,
      is_copy ? ((const size_t*)call->arguments)[2] : 0);
  errno = EDOM;
}

static int is_range(const longpole_call* call) {
  return strcmp(call->operation->name, "range") == 0;
}

static void enter(const longpole_call* call, void* data) {
  *call->slot += ++last_slot;
  say_call("enter", call);
  if (is_range(call)) longpole->push_external(self, atoi(setting("BASE")) + strlen(call->subject));
}

static void leave(const longpole_call* call, void* data) {
  say_call("exit", call);
  if (is_range(call)) longpole->pop_external(self);
}

static void take(const longpole_record* const* records, size_t count, uint64_t lost, void* data) {
  SAY("batch", ",\"count\":%zu,\"lost\":%lu", count, lost);
  for (const longpole_record* each; count-- > 0 && (each = *records++);) {
    SAY("record",
        ",\"domain\":\"%s\",\"name\":\"%s\",\"subject\":\"%s\",\"correlation\":%lu,"
        "\"external\":%lu,\"start\":%ld,\"end\":%ld,\"thread\":%ld,\"device\":%ld,\"stream\":%ld,"
        "\"bytes\":%lu,\"symbol\":%lu",
        each->operation->domain, each->operation->name, each->subject ?: "", each->correlation,
        each->external, each->start, each->end, each->thread, each->device, each->stream,
        each->bytes, each->kernel_symbol);
  }
}

static void notice(const longpole_notice* notice, void* data) {
  static const char* const kinds[] = {"", "context", "code", "symbol", "helper"};
  const int is_elf = notice->image && memcmp(notice->image, "\177ELF", 4) == 0;
  SAY(kinds[notice->kind],
      ",\"ended\":%d,\"domain\":\"%s\",\"id\":%lu,\"parent\":%lu,\"device\":%ld,\"name\":\"%s\","
      "\"elf_bytes\":%lu",
      notice->has_ended, notice->domain, notice->id, notice->parent, notice->device, notice->name,
      is_elf ? notice->image_bytes : 0);
}

static void finish(void* data) { SAY("finish", ""); }

longpole_member* witness_join(const longpole_client_functions* functions) {
  Dl_info library;
  dladdr(name, &library);
  snprintf(name, sizeof name, "%s", strrchr(library.dli_fname, '/') + 1);
  const longpole_client client = {sizeof client,
                                  name,
                                  NULL,
                                  choose,
                                  enter,
                                  leave,
                                  take,
                                  notice,
                                  finish,
                                  atoi(setting("BUFFER")),
                                  atoi(setting("WATERMARK")),
                                  atoi(setting("DROPS"))};
  longpole = functions;
  return self = functions->join(&client);
}

#ifndef JOINS_LATE
void longpole_client_start(const longpole_client_functions* functions) { witness_join(functions); }
#endif
