/* Lets a tool listen to what `longpole record` sees, beside the recorder and other tools. There is
 * nothing to link (but -ldl before glibc 2.34).
 *
 * Each struct starts with its size, and later releases only add members at the end. Times are
 * nanoseconds on CLOCK_BOOTTIME. A thread, device or stream that does not apply is -1. */
#ifndef LONGPOLE_CLIENT_H
#define LONGPOLE_CLIENT_H

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It lasts for ever, so its address identifies it. */
typedef struct longpole_operation {
  size_t size;
  const char* domain; /* "cuda", "hip", "mpi", "markers", "gpu" and so on */
  const char* name;   /* "cudaMemcpy", "range", "kernel" */
} longpole_operation;

/* What a client wants of an operation: either, both or 0. */
enum { LONGPOLE_CALLBACKS = 1, LONGPOLE_RECORDS = 2 };

/* It and what it points to last until the callback returns. */
typedef struct longpole_call {
  size_t size;
  const longpole_operation* operation;
  const char* subject;   /* the name of a range, region or kernel, or null */
  uint64_t correlation;  /* which the GPU work of this call bears too, or 0 */
  uint64_t external;     /* the top of this client's stack on entering, or 0 */
  const void* arguments; /* in the runtime's own layout, or null */
  const void* result;    /* null on entering, or if there is none */
  uint64_t* slot;        /* this client's own, from entering, when it is 0, to exiting */
} longpole_call;

/* It lasts until the callback returns, and its texts for ever. */
typedef struct longpole_record {
  size_t size;
  const longpole_operation* operation;
  const char* subject; /* the name of a range, region, kernel, copy or fill, or null */
  uint64_t correlation;
  uint64_t external;
  int64_t start, end;
  int64_t thread, device, stream;
  uint64_t bytes;
  uint64_t kernel_symbol; /* the id of its notice, or 0 */
} longpole_record;

/* Kinds of notice. Later releases may add others. */
enum {
  LONGPOLE_CONTEXT = 1,
  LONGPOLE_CODE_OBJECT = 2,
  LONGPOLE_KERNEL_SYMBOL = 3,
  LONGPOLE_HELPER_THREAD = 4
};

/* It and what it points to last until the callback returns. */
typedef struct longpole_notice {
  size_t size;
  int32_t kind;
  int32_t has_ended;
  const char* domain;
  uint64_t id;     /* among those of its kind and domain; a thread's is the system's */
  uint64_t parent; /* a symbol's code object, a code object's context, or 0 */
  int64_t device;
  const char* name;  /* a symbol, a code object's URI, a thread's name, or "" */
  const void* image; /* a code object's bytes while it is being loaded, or null */
  uint64_t image_bytes;
} longpole_notice;

/* Zero it, and set its size and what you need. Every function is given `data`. */
typedef struct longpole_client {
  size_t size;
  const char* name;
  void* data;
  /* Asked once of each operation, before it first occurs. If null, all are wanted. */
  int (*choose)(const longpole_operation* operation, void* data);
  /* On the calling thread. */
  void (*on_enter)(const longpole_call* call, void* data);
  void (*on_exit)(const longpole_call* call, void* data);
  /* On any thread, one batch at a time. `lost` counts what was dropped since the last. */
  void (*on_records)(const longpole_record* const* records, size_t count, uint64_t lost,
                     void* data);
  /* On any thread, one at a time. What already exists comes first, during the join. */
  void (*on_notice)(const longpole_notice* notice, void* data);
  /* The last callback, on leaving or at exit. */
  void (*on_finish)(void* data);
  size_t buffer_records;    /* 0 for 4096 */
  size_t watermark_records; /* a batch is delivered at so many; 0 for half the buffer */
  int64_t drops_when_full;  /* if 0, whoever finds it full waits for a delivery */
} longpole_client;

/* A client that has joined. */
typedef struct longpole_member longpole_member;

typedef struct longpole_client_functions {
  size_t size;
  /* Copies the struct. Gives null, and says why on standard error, if it is refused. */
  longpole_member* (*join)(const longpole_client* client);
  /* Flushes and finishes, so that no callback follows. Gives 0, or -1 within a callback. */
  int (*leave)(longpole_member* member);
  /* Delivers all that has finished, on the GPU too. Within a callback, it only asks for that. */
  void (*flush)(longpole_member* member);
  /* Each client has a stack on each thread. Popping an empty one gives 0. */
  void (*push_external)(longpole_member* member, uint64_t id);
  uint64_t (*pop_external)(longpole_member* member);
  /* Says that the calling thread is the tool's own, and no part of the program. */
  void (*declare_helper_thread)(const char* name);
} longpole_client_functions;

/* Define this in a library or, with -rdynamic, in the program. The recorder calls it once, before
 * the process's first event, so that it can join. It must not call a runtime. */
__attribute__((visibility("default"))) void longpole_client_start(
    const longpole_client_functions* functions);

/* For joining at any later time. Null if the program is not being recorded. */
static __inline__ const longpole_client_functions* longpole_clients(void) {
  union {
    void* symbol;
    const longpole_client_functions* (*get)(void);
  } entry;
  const int programs_errno = errno;
  entry.symbol = dlsym(NULL, "longpole_client_functions_1");
  if (!entry.symbol) dlerror();
  errno = programs_errno;
  return entry.symbol ? entry.get() : NULL;
}

#ifdef __cplusplus
}
#endif

#endif
