#include "clients/helper_threads.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "clients/clients.hpp"

namespace longpole::recorder::clients {
namespace {

constexpr char kHelperDomain[] = "threads";
LONGPOLE_THREAD_LOCAL bool is_noted = false;

void end_helper_thread(void*) {
  // A client's files are not open on such a thread.
  if (!has_private_descriptors()) withdraw(LONGPOLE_HELPER_THREAD, kHelperDomain, gettid());
  // The last thread to leave runs the program's exit handlers.
  stay_inside_recorder(false);
}

}  // namespace

void note_helper_thread(const char* name) {
  if (std::exchange(is_noted, true)) return;
  const Unseen unseen;
  set_thread_aside("helper thread: " + std::string(name));
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit pthread_key_t key = 0;
  pthread_once(&once, [] { pthread_key_create(&key, end_helper_thread); });
  pthread_setspecific(key, &key);
  notify({.kind = LONGPOLE_HELPER_THREAD,
          .domain = kHelperDomain,
          .id = uint64_t(gettid()),
          .name = name});
}

void declare_helper_thread(const char* name) {
  if (is_noted) return;
  if (!name) name = "";
  const Unseen unseen;
  // What watches threads from outside, as the scheduler's source does, goes by this prefix.
  prctl(PR_SET_NAME, ("longpole:" + std::string(name)).c_str());
  note_helper_thread(name);
  stay_inside_recorder(true);
}

}  // namespace longpole::recorder::clients
