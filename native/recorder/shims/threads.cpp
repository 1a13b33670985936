// Wraps the C library's thread functions, to record which thread released which.

#include <dlfcn.h>
#include <semaphore.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>

#include "threads/hooks.hpp"

LONGPOLE_EXPORT __attribute__((weak)) int __pthread_mutex_unlock(pthread_mutex_t*);

namespace longpole::recorder::threads {
namespace {

// A mutex that comes free within this time is left out.
constexpr long kBriefContentionNs = 50'000;

constinit std::atomic<bool> has_looked_up = false;

void* look_up(const char* name) {
  const int error = errno;
  void* found = dlsym(RTLD_NEXT, name);
#ifdef __x86_64__
  // Condition variables come in two versions, of which some C libraries give the older.
  const std::string_view text = name;
  if (text.starts_with("pthread_cond_") && !text.ends_with("clockwait") &&
      found == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5")) {
    found = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
  }
#endif
  errno = error;
  return found;
}

// The function that ours stands in for.
template <auto wrapper>
decltype(wrapper) next(const char* name) {
  static constinit std::atomic<void*> found = nullptr;
  if (!found.load(std::memory_order_relaxed)) found.store(look_up(name), std::memory_order_relaxed);
  return reinterpret_cast<decltype(wrapper)>(found.load(std::memory_order_relaxed));
}

#define NEXT(name) next<&name>(#name)
#define CALLER __builtin_return_address(0)
#define DESCRIBE(name, primitive) \
  static constexpr Function function { #name, Primitive::primitive }

// A later lookup would need the loader's lock, which a thread that waits for this one may hold.
__attribute__((constructor)) void look_up_all() {
  NEXT(pthread_create), NEXT(pthread_join), NEXT(pthread_tryjoin_np), NEXT(pthread_timedjoin_np);
  NEXT(pthread_mutex_lock), NEXT(pthread_mutex_timedlock), NEXT(pthread_mutex_unlock);
  NEXT(pthread_cond_init), NEXT(pthread_cond_wait), NEXT(pthread_cond_timedwait);
  NEXT(pthread_cond_destroy), NEXT(pthread_cond_signal), NEXT(pthread_cond_broadcast);
  NEXT(sem_init), NEXT(sem_post), NEXT(sem_wait), NEXT(sem_trywait), NEXT(sem_timedwait);
#if __GLIBC_PREREQ(2, 31)
  NEXT(pthread_clockjoin_np), NEXT(pthread_mutex_clocklock);
  NEXT(pthread_cond_clockwait), NEXT(sem_clockwait);
#endif
  has_looked_up = true;
}

template <class Wait>
int wait_for(const Function& function, const void* caller, const void* object, const void* mutex,
             Wait wait) {
  if (!longpole_threads_follows(function, caller)) return wait();
  longpole_threads_block(function, object, mutex);
  const int result = wait();
  longpole_threads_resume(function, object, result == 0);
  return result;
}

template <class Lock>
int lock_mutex(const Function& function, const void* caller, pthread_mutex_t* mutex, Lock lock) {
  if (const int result = pthread_mutex_trylock(mutex); result != EBUSY) return result;
  if (!longpole_threads_follows(function, caller)) return lock();
  timespec soon;
  clock_gettime(CLOCK_REALTIME, &soon);
  soon.tv_nsec += kBriefContentionNs;
  soon.tv_sec += soon.tv_nsec / kSecond, soon.tv_nsec %= kSecond;
  const int result = NEXT(pthread_mutex_timedlock)(mutex, &soon);
  return result == ETIMEDOUT ? wait_for(function, caller, mutex, nullptr, lock) : result;
}

template <class Take>
int take_at_once(const Function& function, const void* caller, const void* object, Take take) {
  const int result = take();
  if (result == 0 && longpole_threads_follows(function, caller))
    longpole_threads_resume(function, object, true);
  return result;
}

template <class Take>
int take_semaphore(const Function& function, const void* caller, sem_t* semaphore, Take take) {
  int value = 0;
  sem_getvalue(semaphore, &value);
  return value > 0 ? take_at_once(function, caller, semaphore, take)
                   : wait_for(function, caller, semaphore, nullptr, take);
}

void release(const Function& function, const void* caller, const void* object) {
  if (longpole_threads_follows(function, caller)) longpole_threads_release(function, object);
}

const void* object_of(pthread_t thread) { return reinterpret_cast<const void*>(thread); }

struct Start {
  void* (*routine)(void*);
  void* argument;
  Birth birth;
};

void* run_thread(void* untyped) {
  const Start start = *static_cast<Start*>(untyped);
  free(untyped);
  longpole_threads_start(start.birth);
  void* result;
  pthread_cleanup_push([](void*) { longpole_threads_exit(); }, nullptr);
  result = start.routine(start.argument);
  pthread_cleanup_pop(1);
  return result;
}

}  // namespace
}  // namespace longpole::recorder::threads

using namespace longpole::recorder::threads;

LONGPOLE_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                   void* (*routine)(void*), void* argument) noexcept {
  auto* start = static_cast<Start*>(malloc(sizeof(Start)));
  if (!start) return NEXT(pthread_create)(thread, attributes, routine, argument);
  *start = {routine, argument, longpole_threads_create(CALLER, reinterpret_cast<void*>(routine))};
  const int error = NEXT(pthread_create)(thread, attributes, run_thread, start);
  if (error) free(start);
  return error;
}

LONGPOLE_EXPORT int pthread_join(pthread_t thread, void** result) {
  DESCRIBE(pthread_join, THREAD);
  return wait_for(function, CALLER, object_of(thread), nullptr,
                  [&] { return NEXT(pthread_join)(thread, result); });
}

LONGPOLE_EXPORT int pthread_timedjoin_np(pthread_t thread, void** result, const timespec* until) {
  DESCRIBE(pthread_timedjoin_np, THREAD);
  return wait_for(function, CALLER, object_of(thread), nullptr,
                  [&] { return NEXT(pthread_timedjoin_np)(thread, result, until); });
}

LONGPOLE_EXPORT int pthread_tryjoin_np(pthread_t thread, void** result) noexcept {
  DESCRIBE(pthread_tryjoin_np, THREAD);
  return take_at_once(function, CALLER, object_of(thread),
                      [&] { return NEXT(pthread_tryjoin_np)(thread, result); });
}

LONGPOLE_EXPORT int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  DESCRIBE(pthread_mutex_lock, MUTEX);
  return lock_mutex(function, CALLER, mutex, [&] { return NEXT(pthread_mutex_lock)(mutex); });
}

LONGPOLE_EXPORT int pthread_mutex_timedlock(pthread_mutex_t* mutex,
                                            const timespec* until) noexcept {
  DESCRIBE(pthread_mutex_timedlock, MUTEX);
  return lock_mutex(function, CALLER, mutex,
                    [&] { return NEXT(pthread_mutex_timedlock)(mutex, until); });
}

LONGPOLE_EXPORT int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  // The caller may be the allocator, which a lookup may call.
  if (!has_looked_up.load(std::memory_order_relaxed) && __pthread_mutex_unlock)
    return __pthread_mutex_unlock(mutex);
  longpole_threads_unlock(mutex);
  return NEXT(pthread_mutex_unlock)(mutex);
}

// These two only keep a program that asks for the older version on one version throughout.
LONGPOLE_EXPORT int pthread_cond_init(pthread_cond_t* condition,
                                      const pthread_condattr_t* attributes) noexcept {
  return NEXT(pthread_cond_init)(condition, attributes);
}

LONGPOLE_EXPORT int pthread_cond_destroy(pthread_cond_t* condition) noexcept {
  return NEXT(pthread_cond_destroy)(condition);
}

LONGPOLE_EXPORT int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  DESCRIBE(pthread_cond_wait, CONDITION);
  return wait_for(function, CALLER, condition, mutex,
                  [&] { return NEXT(pthread_cond_wait)(condition, mutex); });
}

LONGPOLE_EXPORT int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                           const timespec* until) {
  DESCRIBE(pthread_cond_timedwait, CONDITION);
  return wait_for(function, CALLER, condition, mutex,
                  [&] { return NEXT(pthread_cond_timedwait)(condition, mutex, until); });
}

LONGPOLE_EXPORT int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  DESCRIBE(pthread_cond_signal, CONDITION);
  release(function, CALLER, condition);
  return NEXT(pthread_cond_signal)(condition);
}

LONGPOLE_EXPORT int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  DESCRIBE(pthread_cond_broadcast, CONDITION);
  release(function, CALLER, condition);
  return NEXT(pthread_cond_broadcast)(condition);
}

LONGPOLE_EXPORT int sem_init(sem_t* semaphore, int is_shared, unsigned value) noexcept {
  longpole_threads_init_semaphore(semaphore, value);
  return NEXT(sem_init)(semaphore, is_shared, value);
}

LONGPOLE_EXPORT int sem_post(sem_t* semaphore) noexcept {
  DESCRIBE(sem_post, SEMAPHORE);
  release(function, CALLER, semaphore);
  return NEXT(sem_post)(semaphore);
}

LONGPOLE_EXPORT int sem_wait(sem_t* semaphore) {
  DESCRIBE(sem_wait, SEMAPHORE);
  return take_semaphore(function, CALLER, semaphore, [&] { return NEXT(sem_wait)(semaphore); });
}

LONGPOLE_EXPORT int sem_trywait(sem_t* semaphore) noexcept {
  DESCRIBE(sem_trywait, SEMAPHORE);
  return take_at_once(function, CALLER, semaphore, [&] { return NEXT(sem_trywait)(semaphore); });
}

LONGPOLE_EXPORT int sem_timedwait(sem_t* semaphore, const timespec* until) {
  DESCRIBE(sem_timedwait, SEMAPHORE);
  return take_semaphore(function, CALLER, semaphore,
                        [&] { return NEXT(sem_timedwait)(semaphore, until); });
}

#if __GLIBC_PREREQ(2, 31)
LONGPOLE_EXPORT int pthread_clockjoin_np(pthread_t thread, void** result, clockid_t clock,
                                         const timespec* until) {
  DESCRIBE(pthread_clockjoin_np, THREAD);
  return wait_for(function, CALLER, object_of(thread), nullptr,
                  [&] { return NEXT(pthread_clockjoin_np)(thread, result, clock, until); });
}

LONGPOLE_EXPORT int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                            const timespec* until) noexcept {
  DESCRIBE(pthread_mutex_clocklock, MUTEX);
  return lock_mutex(function, CALLER, mutex,
                    [&] { return NEXT(pthread_mutex_clocklock)(mutex, clock, until); });
}

LONGPOLE_EXPORT int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                           clockid_t clock, const timespec* until) {
  DESCRIBE(pthread_cond_clockwait, CONDITION);
  return wait_for(function, CALLER, condition, mutex,
                  [&] { return NEXT(pthread_cond_clockwait)(condition, mutex, clock, until); });
}

LONGPOLE_EXPORT int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* until) {
  DESCRIBE(sem_clockwait, SEMAPHORE);
  return take_semaphore(function, CALLER, semaphore,
                        [&] { return NEXT(sem_clockwait)(semaphore, clock, until); });
}
#endif
