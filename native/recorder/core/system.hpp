#pragma once

#include <signal.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string_view>

#define LONGPOLE_THREAD_LOCAL constinit thread_local __attribute__((tls_model("initial-exec")))

namespace longpole::recorder {

// Hides the recorder's own work from the program: errno is kept, the thread cannot be cancelled,
// and wrapped system functions can tell that the call is ours.
class Unseen {
 public:
  Unseen();
  ~Unseen();
  Unseen(const Unseen&) = delete;

 private:
  int errno_, cancel_state_;
  bool was_inside_;
};

bool is_inside_recorder();
// For a thread of another tool's.
void stay_inside_recorder(bool stays);

class Locked {
 public:
  explicit Locked(std::mutex& mutex) : lock_(mutex) {}

 private:
  Unseen unseen_;
  std::lock_guard<std::mutex> lock_;
};

// Holds the thread's signals back, so that no handler's marker meets a lock that its thread has.
class Uninterrupted {
 public:
  Uninterrupted();
  ~Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;

 private:
  sigset_t before_;
};

// Guards the names, the definitions and the start of a recording.
class StructureLock {
 public:
  StructureLock();
  ~StructureLock();

 private:
  Uninterrupted uninterrupted_;
  Unseen unseen_;
};

// Zeroed memory. Unlike malloc, this is safe in a signal handler. Gives null if there is none.
void* map_memory(size_t bytes);

// One line on standard error, if that is still what it was when it was first noted.
void note_standard_error();
void say(std::string_view text);

// Starts a thread that takes no signal and that nothing waits for. Gives an errno, or 0.
int start_thread(const char* name, void (*run)(void*), void* argument);
// Each of those calls it first.
inline constinit std::atomic<void (*)(const char* name)> on_own_thread = nullptr;
// Whether the program's last thread has left by pthread_exit, so that only ours keep it alive.
bool only_our_threads_remain();
// The last thread runs the program's exit handlers, and needs the program's descriptors.
void wait_to_be_last_thread();
// Also frees the structure lock, which a thread that the child lacks may have held.
void forget_threads_after_fork();
// Gives this thread an empty table of descriptors, if the kernel can. A program that closes all of
// its own, and opens others, then cannot meet ours. The thread has no standard error any more.
void use_private_descriptors();
bool has_private_descriptors();

// Wakes one sleeper, with no lock.
class Bell {
 public:
  void ring();
  // Returns at once if it has rung since the last wait.
  void wait(int64_t most_ns);

 private:
  std::atomic<uint32_t> has_rung_ = 0;
};

}  // namespace longpole::recorder
