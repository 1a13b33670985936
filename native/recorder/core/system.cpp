#include "core/system.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <new>
#include <string>
#include <utility>

namespace longpole::recorder {
namespace {

constexpr long kCloseRange = 436, kUnshare = 2;  // close_range and its flag, from Linux 5.9

LONGPOLE_THREAD_LOCAL bool thread_is_inside = false, thread_stays_inside = false;
LONGPOLE_THREAD_LOCAL bool descriptors_are_private = false;
constinit std::mutex structure;
constinit std::atomic<int> our_threads = 0;

using FileId = std::pair<dev_t, ino_t>;
constinit FileId first_standard_error;
constinit bool knows_standard_error = false;

FileId file_at(int descriptor) {
  struct stat status;
  return fstat(descriptor, &status) == 0 ? FileId(status.st_dev, status.st_ino) : FileId();
}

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
  if (const auto tell = on_own_thread.load()) tell(start.name);
  start.run(start.argument);
  --our_threads;
  // The last thread to leave runs the program's exit handlers.
  thread_is_inside = false;
  return nullptr;
}

// The folder has two links of its own, and one for the main thread even after it has left.
int threads_beside_main() {
  struct stat tasks;
  return stat("/proc/self/task", &tasks) == 0 ? static_cast<int>(tasks.st_nlink) - 3 : -1;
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

bool is_inside_recorder() { return thread_is_inside | thread_stays_inside; }

void stay_inside_recorder(bool stays) { thread_stays_inside = stays; }

Uninterrupted::Uninterrupted() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

Uninterrupted::~Uninterrupted() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

StructureLock::StructureLock() { structure.lock(); }

StructureLock::~StructureLock() { structure.unlock(); }

void* map_memory(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

void note_standard_error() {
  if (!std::exchange(knows_standard_error, true)) first_standard_error = file_at(STDERR_FILENO);
}

void say(std::string_view text) {
  const Unseen unseen;
  // The descriptor may have been closed, and now be a file of the program's data.
  note_standard_error();
  if (first_standard_error == FileId() || file_at(STDERR_FILENO) != first_standard_error) return;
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
  const Uninterrupted inherited;
  pthread_t thread;
  ++our_threads;
  const int error =
      pthread_create(&thread, nullptr, run_thread, new ThreadStart{name, run, argument});
  if (error) return --our_threads, error;
  return pthread_detach(thread);
}

// The link goes with the main thread. Neither call takes a descriptor from the program.
bool only_our_threads_remain() {
  char target;
  return readlink("/proc/self/exe", &target, 1) < 0 && errno == ENOENT &&
         threads_beside_main() == our_threads;
}

void wait_to_be_last_thread() {
  for (int tries = 0; tries < 1000 && threads_beside_main() > 1; ++tries) usleep(1000);
}

void forget_threads_after_fork() {
  our_threads = 0;
  new (&structure) std::mutex;
}

void use_private_descriptors() {
  descriptors_are_private = syscall(kCloseRange, 0, ~0U, kUnshare) == 0;
}

bool has_private_descriptors() { return descriptors_are_private; }

void Bell::ring() {
  if (has_rung_.exchange(1) == 0) syscall(SYS_futex, &has_rung_, FUTEX_WAKE_PRIVATE, 1);
}

void Bell::wait(int64_t most_ns) {
  const timespec timeout{most_ns / 1'000'000'000, most_ns % 1'000'000'000};
  syscall(SYS_futex, &has_rung_, FUTEX_WAIT_PRIVATE, 0, &timeout);
  has_rung_.exchange(0);
}

}  // namespace longpole::recorder
