#pragma once

#include <deque>
#include <vector>

#include "openmp/abi.hpp"
#include "openmp/places.hpp"

namespace longpole::recorder::openmp {

// The number of a place at which threads meet. 0 is none.
using Event = int64_t;

struct Task;

// One run of a parallel region. Its threads share it.
struct Team {
  enum Sight : uint8_t {
    SHOWN,
    IMPLIED,  // a runtime's own region around the program's code
    HIDDEN    // a runtime's own threads, which wait for target tasks until the program ends
  };
  static constexpr int kEvents = 4;

  Event fork() const { return first_event; }
  // No thread is ever two barriers ahead of another.
  Event barrier(uint32_t number) const { return first_event + 1 + number % 2; }
  Event join() const { return first_event + 3; }
  void release() {
    if (--users == 0) delete this;
  }

  Place* place = nullptr;
  const void* code = nullptr;
  Event first_event = 0;
  Sight sight = SHOWN;
  bool is_offloaded = false, is_league = false;
  std::string path;  // the numbers of the threads that forked a nested team, as in "2.1."
  abi::Data guests_slot{};
  std::atomic<Time> joined_at = 0;
  std::atomic<int> users = 1;
};

// A construct that a thread is in.
struct Frame {
  Construct construct = Construct::IMPLICIT_TASK;
  Place* place = nullptr;
  bool has_span = false;
  bool is_offloaded = false;  // its code is in a device's image, which names nothing
  bool awaits_all_memory = false;
  Event event = 0;  // of a barrier, a taskgroup, or a task's children
  Team* team = nullptr;
  Task* task = nullptr;
  Task* awaited_as = nullptr;  // holds the dependences of a taskwait
  unsigned index = 0;          // in its team, or a target's device
  uint32_t barriers = 0;       // that an implicit task has passed
  Time idle_since = 0;         // in a worker's last barrier, if that is recorded
  int64_t correlation = 0;

  bool is_task() const { return construct == Construct::IMPLICIT_TASK || task; }
};

// What a thread is doing. Runtimes leave some ends out, so an end also ends all above it.
class Thread {
 public:
  static Thread& current() { return current_ ? *current_ : attach(); }
  static void detach();

  Frame& top() { return frames_.back(); }
  const std::deque<Frame>& frames() const { return frames_; }
  // The innermost, explicit or implicit.
  Frame& task_frame();
  Frame& implicit_frame();
  // Of the innermost group, which a task's descendants belong to as well.
  Event taskgroup() const;

  // Falls back on the construct around it.
  Place& place_for(const void* return_address);
  Frame& push(Construct construct, Place& place);
  Frame& open(Construct construct, Place& place, Kind kind = Kind::OPENMP, int64_t correlation = 0);
  void end_span(Frame& frame, int64_t bytes = 0);
  void pop(int64_t bytes = 0);
  // Pops all above the innermost such frame of the present task, and gives that frame if any.
  Frame* unwind_to(Construct construct);
  void close(Construct construct, int64_t bytes = 0) {
    if (unwind_to(construct)) pop(bytes);
  }
  // Writes a worker's wait in a region's last barrier, of whose end the runtime tells only later.
  void end_idleness(Frame& barrier, Time end);

  Event new_events(int count);

  const uint32_t serial;
  bool is_named = false, has_worked = false;
  Task* last_created = nullptr;
  const abi::Data* last_slot = nullptr;  // of that task, until it may have been run

  struct HeldLock {
    uint64_t id, turn;
    Event event;
    Construct construct;
  };
  std::vector<HeldLock> locks;
  struct WantedLock {
    uint64_t id = 0;
    Place* place = nullptr;
    Time since = 0;
    Construct wait = Construct::LOCK_WAIT;
    bool has_span = false;
  } wanted;

 private:
  Thread();
  static Thread& attach();

  static LONGPOLE_THREAD_LOCAL Thread* current_;
  std::deque<Frame> frames_;  // the first stands for the initial task
  Event next_event_ = 0, last_event_ = 0;
};

bool is_kept();
bool begin_span(Construct construct, Place& place, Owner owner, Kind kind = Kind::OPENMP,
                int64_t correlation = 0);
void end_span(Construct construct, Owner owner, int64_t bytes = 0);

// What a thread awaits at one moment must bear one time.
inline void state_meeting(Operation side, Meeting meeting, Event event, Time time) {
  if (event && is_kept()) state({.operation = side, .stream = int(meeting), .event = event}, time);
}
inline void arrive(Meeting meeting, Event event, Time time = 0) {
  state_meeting(Operation::ARRIVE, meeting, event, time);
}
inline void await(Meeting meeting, Event event, Time time = 0) {
  state_meeting(Operation::AWAIT, meeting, event, time);
}

}  // namespace longpole::recorder::openmp
