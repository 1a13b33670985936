// For --counters: says when the process and its threads begin and end, and which software-defined
// events of PAPI's it registers.

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "counters/hooks.hpp"

namespace longpole::recorder::counters {
namespace {

const Hooks& hooks() { return *longpole_counter_hooks(); }

__attribute__((constructor)) void on_load() { hooks().begin_process(); }
__attribute__((destructor)) void on_unload() { hooks().end_process(); }

struct Start {
  void* (*routine)(void*);
  void* argument;
};

void* run_thread(void* untyped) {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit pthread_key_t key = PTHREAD_KEYS_MAX;
  const Start start = *static_cast<Start*>(untyped);
  free(untyped);
  pthread_once(&once, [] { pthread_key_create(&key, [](void*) { hooks().end_thread(); }); });
  pthread_setspecific(key, &key);
  hooks().begin_thread();
  return start.routine(start.argument);
}

// Only a plugin of the program may be able to see libsde.
void* real_sde_function(const char* name, void*& library) {
  const int error = errno;
  void* function = dlsym(RTLD_NEXT, name);
  Dl_info home{.dli_fname = "libsde.so.1"};
  if (function) dladdr(function, &home);
  library = dlopen(home.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (!function && library) function = dlsym(library, name);
  dlerror();
  errno = error;
  return function;
}

template <class... Arguments>
int pass_on(const char* name, const Registration* added, Arguments... arguments) {
  void* library = nullptr;
  const auto real = reinterpret_cast<int (*)(Arguments...)>(real_sde_function(name, library));
  if (!real) return 0;
  auto call = [&] { return real(arguments...); };
  const auto run = [](void* untyped) { return (*static_cast<decltype(call)*>(untyped))(); };
  return hooks().change_events(library, added && !added->name ? nullptr : added, run, &call);
}

}  // namespace

LONGPOLE_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                   void* (*routine)(void*), void* argument) noexcept {
  static constinit std::atomic<void*> found = nullptr;
  if (!found) found = dlsym(RTLD_NEXT, "pthread_create");
  const auto real = reinterpret_cast<decltype(&pthread_create)>(found.load());
  auto* const start = hooks().is_ours() ? nullptr : static_cast<Start*>(malloc(sizeof(Start)));
  if (!start) return real(thread, attributes, routine, argument);
  *start = {routine, argument};
  const int error = real(thread, attributes, run_thread, start);
  if (error) free(start);
  return error;
}

// Shells and Python's worker processes end so.
LONGPOLE_EXPORT void _exit(int status) {
  // A signal handler blocks its own signal, and may have interrupted anything.
  sigset_t blocked;
  sigemptyset(&blocked);
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  sigisemptyset(&blocked) ? hooks().end_process() : hooks().abandon_process();
  for (;;) syscall(SYS_exit_group, status);
}

LONGPOLE_EXPORT void _Exit(int status) noexcept { _exit(status); }

LONGPOLE_EXPORT int papi_sde_register_counter(void* owner, const char* name, int mode, int type,
                                              void* variable) {
  const Registration added{name, mode, type, variable};
  return pass_on(__func__, &added, owner, name, mode, type, variable);
}

LONGPOLE_EXPORT int papi_sde_register_counter_cb(void* owner, const char* name, int mode, int type,
                                                 void* callback, void* data) {
  const Registration added{name, mode, type, callback, true};
  return pass_on(__func__, &added, owner, name, mode, type, callback, data);
}

LONGPOLE_EXPORT int papi_sde_create_counter(void* owner, const char* name, int mode, void** made) {
  const Registration added{name, mode};
  return pass_on(__func__, &added, owner, name, mode, made);
}

LONGPOLE_EXPORT int papi_sde_add_counter_to_group(void* owner, const char* member,
                                                  const char* group, uint32_t flags) {
  const Registration added{.name = group, .like = member};
  return pass_on(__func__, &added, owner, member, group, flags);
}

LONGPOLE_EXPORT int papi_sde_unregister_counter(void* owner, const char* name) {
  return pass_on(__func__, nullptr, owner, name);
}

LONGPOLE_EXPORT int papi_sde_shutdown(void* owner) { return pass_on(__func__, nullptr, owner); }

}  // namespace longpole::recorder::counters
