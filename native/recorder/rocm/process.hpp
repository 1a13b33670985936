#pragma once

#include <atomic>

namespace longpole::recorder::rocm {

// How many forks lie between this process and the one in which the recorder first met ROCm.
int forks();

// A forked child gets a new one, since another thread may have held its parent's lock.
template <class State>
State& of_this_process() {
  struct Held {
    int forks;
    State state;
  };
  static constinit std::atomic<Held*> current = nullptr;
  Held* held = current.load(std::memory_order_acquire);
  if (held && held->forks == forks()) [[likely]]
    return held->state;
  Held* made = new Held{forks()};
  if (current.compare_exchange_strong(held, made)) return made->state;
  delete made;
  return held->state;
}

}  // namespace longpole::recorder::rocm
