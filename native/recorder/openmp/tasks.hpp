#pragma once

#include "openmp/thread.hpp"

namespace longpole::recorder::openmp {

// An explicit task, from its creation until it is complete.
struct Task {
  void release() {
    if (--users == 0) delete this;
  }

  Place* place = nullptr;
  Construct construct = Construct::TASK;
  bool is_offloaded = false;
  Event start = 0, children = 0;
  // Those that wait for it.
  Event siblings = 0, group = 0, barrier = 0, join = 0;
  uint32_t last_thread = 0;    // that created or ran it
  uint32_t parent_thread = 0;  // 0 if the parent may move
  bool is_untied = false, has_started = false;
  // Each variable has events for its writers, its readers and the members of its sets.
  std::vector<Event> awaited, signalled;
  std::atomic<int> users = 1;
};

// For a process in which another tool has the tasks' data slots.
void keep_tasks_aside();

}  // namespace longpole::recorder::openmp
