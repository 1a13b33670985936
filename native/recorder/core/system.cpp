#include "core/system.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

namespace longpole::recorder {
namespace {

LONGPOLE_THREAD_LOCAL bool thread_is_inside = false;
constinit std::mutex structure;
constinit std::atomic<int> our_threads = 0;

struct ThreadStart {
  const char* name;
  void (*run)(void*);
  void* argument;
};

void* run_thread(void* untyped) {
  const ThreadStart start = *static_cast<ThreadStart*>(untyped);
  thread_is_inside = true;
  delete static_cast<ThreadStart*>(untyped);
  pthread_setname_np(pthread_self(), start.name);
  start.run(start.argument);
  --our_threads;
  // The last thread to leave runs the program's exit handlers.
  thread_is_inside = false;
  return nullptr;
}

}  // namespace

Unseen::Unseen() : errno_(errno), was_inside_(thread_is_inside) {
  thread_is_inside = true;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
}

Unseen::~Unseen() {
  pthread_setcancelstate(cancel_state_, nullptr);
  thread_is_inside = was_inside_;
  errno = errno_;
}

bool is_inside_recorder() { return thread_is_inside; }

std::mutex& structure_mutex() { return structure; }

void say(std::string_view text) {
  const Unseen unseen;
  std::string line = "longpole: " + std::string(text);
  for (char& letter : line) {
    if (static_cast<unsigned char>(letter) < ' ') letter = '?';
  }
  line += '\n';
  // Standard error may be a closed pipe or a file at its size limit.
  sigset_t fatal, before;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGPIPE);
  sigaddset(&fatal, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &fatal, &before);
  if (write(STDERR_FILENO, line.data(), line.size()) < 0 && (errno == EPIPE || errno == EFBIG)) {
    const timespec at_once{};
    sigtimedwait(&fatal, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

int start_thread(const char* name, void (*run)(void*), void* argument) {
  const Unseen unseen;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  const int error =
      pthread_create(&thread, nullptr, run_thread, new ThreadStart{name, run, argument});
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error) return error;
  ++our_threads;
  return pthread_detach(thread);
}

bool only_our_threads_remain() {
  char text[1024] = {};
  const int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool was_read = read(file, text, sizeof text - 1) > 0;
  close(file);
  const char* fields = was_read ? strrchr(text, ')') : nullptr;
  char state = 0;
  int threads = 0;
  const char* format = ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %d";
  // The main thread stays as a zombie, and is counted.
  return fields && sscanf(fields, format, &state, &threads) == 2 && state == 'Z' &&
         threads == our_threads + 1;
}

void forget_threads_after_fork() { our_threads = 0; }

void Bell::ring() {
  if (has_rung_.exchange(1) == 0) syscall(SYS_futex, &has_rung_, FUTEX_WAKE_PRIVATE, 1);
}

void Bell::wait(int64_t most_ns) {
  const timespec timeout{most_ns / 1'000'000'000, most_ns % 1'000'000'000};
  syscall(SYS_futex, &has_rung_, FUTEX_WAIT_PRIVATE, 0, &timeout);
  has_rung_.exchange(0);
}

}  // namespace longpole::recorder
