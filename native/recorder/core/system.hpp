#pragma once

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

class Locked {
 public:
  explicit Locked(std::mutex& mutex) : lock_(mutex) {}

 private:
  Unseen unseen_;
  std::lock_guard<std::mutex> lock_;
};

// Guards the names, the definitions and the start of a recording.
std::mutex& structure_mutex();

// One line on standard error.
void say(std::string_view text);

// Starts a thread that takes no signal and that nothing waits for. Gives an errno, or 0.
int start_thread(const char* name, void (*run)(void*), void* argument);
// Whether the program's last thread has left by pthread_exit, so that only ours keep it alive.
bool only_our_threads_remain();
void forget_threads_after_fork();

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
