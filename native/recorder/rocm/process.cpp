#include "rocm/process.hpp"

#include <pthread.h>

namespace longpole::recorder::rocm {

int forks() {
  static constinit std::atomic<int> count = 0;
  static constinit std::atomic<bool> is_counting = false;
  if (!is_counting.load(std::memory_order_relaxed) && !is_counting.exchange(true)) {
    pthread_atfork(nullptr, nullptr, [] { ++count; });
  }
  return count.load(std::memory_order_relaxed);
}

}  // namespace longpole::recorder::rocm
