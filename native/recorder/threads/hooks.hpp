#pragma once

// What shims/threads.cpp tells the recorder about the program's threads. A release is a span with a
// FLOW_OUT, and the wait that it ends is a span with a WAKE_IN of the same number.

#include <pthread.h>

#include "core/recorder.hpp"

namespace longpole::recorder::threads {

enum class Primitive : uint8_t { THREAD = 1, MUTEX = 2, CONDITION = 4, SEMAPHORE = 8 };

// A function of the C library, whose name is that of its spans.
struct Function {
  const char* name;
  Primitive primitive;
};

// What a new thread is told by the one that made it.
struct Birth {
  int64_t flow = kUnknown;
  bool is_the_programs = false;
};

// Whether such calls from this code are recorded. The next three are only for those that are.
LONGPOLE_EXPORT bool longpole_threads_follows(const Function& function, const void* caller);
// The thread is about to sleep. `mutex` is that of a condition variable.
LONGPOLE_EXPORT void longpole_threads_block(const Function& function, const void* object,
                                            const void* mutex);
// Comes after every wait, whether it blocked or not.
LONGPOLE_EXPORT void longpole_threads_resume(const Function& function, const void* object,
                                             bool was_released);
LONGPOLE_EXPORT void longpole_threads_release(const Function& function, const void* object);

// Comes before every unlock, and is quick where no thread has waited long.
LONGPOLE_EXPORT void longpole_threads_unlock(const void* mutex);
LONGPOLE_EXPORT void longpole_threads_init_semaphore(const void* semaphore, unsigned value);

// For record/python_handoffs.py. A channel is counted as a semaphore is, once it has been made one.
LONGPOLE_EXPORT void longpole_threads_send(const char* name, const void* channel);
LONGPOLE_EXPORT void longpole_threads_receive(const char* name, const void* channel);

LONGPOLE_EXPORT Birth longpole_threads_create(const void* caller, const void* routine);
LONGPOLE_EXPORT void longpole_threads_start(Birth birth);
LONGPOLE_EXPORT void longpole_threads_exit();

}  // namespace longpole::recorder::threads
