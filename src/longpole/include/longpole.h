/* Markers and counters for `longpole record`. There is nothing to link (but -ldl before
 * glibc 2.34), and with no recorder each call is a test of one pointer. */
#ifndef LONGPOLE_H
#define LONGPOLE_H

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct longpole_name longpole_name;
typedef struct longpole_counter longpole_counter;

/* A counter's type. */
#define LONGPOLE_LEVEL 0 /* holds until the next sample, as a queue's length does */
#define LONGPOLE_TOTAL 1 /* a running total */
#define LONGPOLE_DELTA 2 /* the amount since the last sample */
/* Its scope. */
#define LONGPOLE_PROCESS 0
#define LONGPOLE_THREAD 1 /* each thread that samples it has its own */
#define LONGPOLE_NO_DEVICE (-1)

/* Later releases only add members at the end. `args` is a JSON object, or null. */
typedef struct longpole_functions {
  size_t size;
  void (*begin)(const char* name);
  void (*end)(void);
  const longpole_name* (*name)(const char* text);
  void (*begin_owned)(const longpole_name* name, const void* owner, const char* args);
  int (*end_owned)(const void* owner);
  void (*mark)(const longpole_name* name, const char* args);
  uint64_t (*start)(const longpole_name* name, const char* args);
  void (*stop)(uint64_t range);
  void (*pause)(void);
  void (*resume)(void);
  void (*flush)(void);
  int (*is_recording)(void);
  const longpole_counter* (*define_counter)(const char* name, const char* unit, int type, int scope,
                                            int device);
  void (*sample)(const longpole_counter* counter, double value);
} longpole_functions;

/* Null if the program is not being recorded. */
static __inline__ const longpole_functions* longpole_recorder(void) {
  static const longpole_functions* found;
  static int has_looked;
  if (!__atomic_load_n(&has_looked, __ATOMIC_ACQUIRE)) {
    union {
      void* symbol;
      const longpole_functions* (*get)(void);
    } entry;
    const int programs_errno = errno;
    entry.symbol = dlsym(NULL, "longpole_functions_1");
    if (!entry.symbol) dlerror();
    __atomic_store_n(&found, entry.symbol ? entry.get() : NULL, __ATOMIC_RELAXED);
    __atomic_store_n(&has_looked, 1, __ATOMIC_RELEASE);
    errno = programs_errno;
  }
  return __atomic_load_n(&found, __ATOMIC_RELAXED);
}

/* A range on this thread. Ranges nest. */
static __inline__ void longpole_begin(const char* name) {
  const longpole_functions* recorder = longpole_recorder();
  if (recorder) recorder->begin(name);
}

static __inline__ void longpole_end(void) {
  const longpole_functions* recorder = longpole_recorder();
  if (recorder) recorder->end();
}

/* A range that any thread may stop, in any order. */
static __inline__ uint64_t longpole_start(const char* name) {
  const longpole_functions* recorder = longpole_recorder();
  return recorder ? recorder->start(recorder->name(name), NULL) : 0;
}

static __inline__ void longpole_stop(uint64_t range) {
  const longpole_functions* recorder = longpole_recorder();
  if (recorder) recorder->stop(range);
}

static __inline__ void longpole_mark(const char* name) {
  const longpole_functions* recorder = longpole_recorder();
  if (recorder) recorder->mark(recorder->name(name), NULL);
}

/* The result lasts for ever, and may be null. `device` is the GPU that the counter is about. */
static __inline__ const longpole_counter* longpole_define_counter(const char* name,
                                                                  const char* unit, int type,
                                                                  int scope, int device) {
  const longpole_functions* recorder = longpole_recorder();
  return recorder ? recorder->define_counter(name, unit, type, scope, device) : NULL;
}

static __inline__ void longpole_sample(const longpole_counter* counter, double value) {
  const longpole_functions* recorder = counter ? longpole_recorder() : NULL;
  if (recorder) recorder->sample(counter, value);
}

/* These act on the whole process. */
static __inline__ void longpole_pause(void) {
  const longpole_functions* recorder = longpole_recorder();
  if (recorder) recorder->pause();
}

static __inline__ void longpole_resume(void) {
  const longpole_functions* recorder = longpole_recorder();
  if (recorder) recorder->resume();
}

/* Collects the GPU's finished work, and waits for the disk. */
static __inline__ void longpole_flush(void) {
  const longpole_functions* recorder = longpole_recorder();
  if (recorder) recorder->flush();
}

#ifdef __cplusplus
}

/* In case this header is included within extern "C". */
extern "C++" {
namespace longpole {

/* A range on this thread, to the end of the scope: `longpole::span guard("solve");` */
class span {
 public:
  explicit span(const char* name) {
    const longpole_functions* recorder = longpole_recorder();
    if (recorder) recorder->begin_owned(recorder->name(name), this, NULL);
  }
  ~span() {
    const longpole_functions* recorder = longpole_recorder();
    if (recorder) recorder->end_owned(this);
  }

 private:
  span(const span&);
  span& operator=(const span&);
};

} /* namespace longpole */
}
#endif

#endif
