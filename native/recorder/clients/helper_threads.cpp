#include "clients/helper_threads.hpp"

#include <pthread.h>
#include <unistd.h>

#include <new>
#include <unordered_map>

#include "clients/clients.hpp"

namespace longpole::recorder::clients {
namespace {

// A thread runs on for a moment after its last destructor, and the system may then reuse its id.
constexpr Time kLingers = kSecond;
constexpr char kHelperDomain[] = "threads";

constinit std::mutex helpers_mutex;
constinit std::unordered_map<int64_t, Time>* helper_until = nullptr;
LONGPOLE_THREAD_LOCAL bool is_declared = false;

void set_helper_until(Time time) {
  const Locked locked(helpers_mutex);
  if (!helper_until) helper_until = new std::unordered_map<int64_t, Time>;
  (*helper_until)[gettid()] = time;
}

void end_helper_thread(void*) {
  set_helper_until(boot_time() + kLingers);
  withdraw(LONGPOLE_HELPER_THREAD, kHelperDomain, gettid());
  // The last thread to leave runs the program's exit handlers.
  stay_inside_recorder(false);
}

}  // namespace

void note_helper_thread(const char* name) {
  if (std::exchange(is_declared, true)) return;
  if (!name) name = "";
  const Unseen unseen;
  set_helper_until(kNever);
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
  note_helper_thread(name);
  stay_inside_recorder(true);
}

bool is_helper_thread(int64_t tid, Time time) {
  const Locked locked(helpers_mutex);
  if (!helper_until) return false;
  const auto found = helper_until->find(tid);
  return found != helper_until->end() && time < found->second;
}

void forget_helper_threads_after_fork() {
  new (&helpers_mutex) std::mutex;
  helper_until = nullptr;
}

}  // namespace longpole::recorder::clients
