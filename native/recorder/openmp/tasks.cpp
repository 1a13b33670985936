#include "openmp/tasks.hpp"

#include <pthread.h>

#include <algorithm>
#include <unordered_map>

#include "openmp/callbacks.hpp"

namespace longpole::recorder::openmp {
namespace {

// Tasks by the address of their slot, which lasts as long as they do.
struct Shelf {
  std::mutex mutex;
  std::unordered_map<const Data*, Task*> tasks;
};
constexpr int kShelfBits = 6;
constinit Shelf* shelves = nullptr;

Shelf& shelf_of(const Data* slot) {
  return shelves[bucket_of(reinterpret_cast<uintptr_t>(slot), kShelfBits)];
}

// LLVM's runtime aborts at a `taskwait depend` if the slot of an implicit task or of an earlier
// such wait holds anything. So only explicit tasks are ever filed.
void file_task(Data* slot, Task* task) {
  if (!shelves) return void(slot->ptr = task);
  Shelf& shelf = shelf_of(slot);
  const Locked locked(shelf.mutex);
  task ? void(shelf.tasks[slot] = task) : void(shelf.tasks.erase(slot));
}

Task* task_in(const Data* slot) {
  if (!slot || !shelves) return slot ? static_cast<Task*>(slot->ptr) : nullptr;
  Shelf& shelf = shelf_of(slot);
  const Locked locked(shelf.mutex);
  const auto found = shelf.tasks.find(slot);
  return found == shelf.tasks.end() ? nullptr : found->second;
}

enum Users { WRITERS, READERS, SET_MEMBERS };
constinit std::atomic<bool> has_sets = false;

// Runtimes name only the predecessors that are still unfinished, and a what-if needs all. Whatever
// has used a variable by the time that a task starts, in a way that conflicts, came before it.
Event event_of(const Task& task, uint64_t variable, Users users) {
  uint64_t hash = (variable ^ variable >> 32) * 0x9E3779B97F4A7C15 + task.siblings;
  hash = (hash ^ hash >> 29) * 0xBF58476D1CE4E5B9;
  return Event(hash >> 4 << 2 | uint64_t{1} << 62 | users);
}

void add_dependence(Task& task, Frame& parent, const abi::Dependence& dependence) {
  const abi::Access access = dependence.access;
  if (access == abi::Access::OUT_ALL_MEMORY || access == abi::Access::INOUT_ALL_MEMORY) {
    parent.awaits_all_memory = true;
    task.awaited.push_back(event_of(task, 0, READERS));
    task.signalled.push_back(event_of(task, 0, WRITERS));
    return;
  }
  const Users own = access == abi::Access::IN         ? READERS
                    : access == abi::Access::INOUTSET ? SET_MEMBERS
                                                      : WRITERS;
  if (own == SET_MEMBERS) has_sets = true;
  for (const Users others : {WRITERS, READERS, SET_MEMBERS}) {
    if ((others == WRITERS || others != own) && (others != SET_MEMBERS || has_sets))
      task.awaited.push_back(event_of(task, dependence.variable.value, others));
  }
  task.signalled.push_back(event_of(task, dependence.variable.value, own));
}

void await_predecessors(const Task& task, Time time) {
  for (const Event event : task.awaited) await(Meeting::TASK, event, time);
}

void start_task(Thread& thread, Task& task) {
  const Time time = now();
  if (task.last_thread != thread.serial) await(Meeting::TASK, task.start, time);
  if (!std::exchange(task.has_started, true)) await_predecessors(task, time);
  thread.end_idleness(thread.top(), time + 1);
  task.last_thread = thread.serial;
  ++task.users;
  Frame& frame = thread.open(task.construct, *task.place);
  frame.task = &task, frame.event = task.children, frame.is_offloaded = task.is_offloaded;
}

// A barrier ends only once its team's tasks have, and this thread may have arrived there already.
void stop_task(Thread& thread, Time time) {
  const Frame& below = thread.frames()[thread.frames().size() - 2];
  const bool is_in_barrier =
      below.construct == Construct::BARRIER || below.construct == Construct::IMPLICIT_BARRIER;
  if (is_in_barrier) arrive(Meeting::BARRIER, below.event, time);
  thread.pop();
  if (is_in_barrier && below.event && !below.has_span && is_kept())
    thread.top().idle_since = now() + 1;
}

// What this thread will itself wait for later needs no word.
void announce_completion(Thread& thread, const Task& task, bool ran_here, Time time) {
  for (const Event event : task.signalled) arrive(Meeting::TASK, event, time);
  if (task.parent_thread != thread.serial) arrive(Meeting::TASK, task.siblings, time);
  arrive(Meeting::TASK, task.group, time);
  const Team* team = thread.implicit_frame().team;
  if (ran_here && team && team->join() == task.join) return;
  arrive(Meeting::BARRIER, task.barrier, time);
  arrive(Meeting::BARRIER, task.join, time);
}

// Ends what is open inside the task, if that is the one which this thread runs.
bool returns_to(Thread& thread, const Task* task) {
  return task && thread.task_frame().task == task && thread.unwind_to(task->construct);
}

// An untied task may leave its thread before it is complete, for the task that it interrupted.
bool is_suspended(const Thread& thread, const Task* prior, const Task* next) {
  if (!prior || !prior->is_untied) return false;
  return !next || std::ranges::count(thread.frames(), next, &Frame::task) > 0;
}

// A `taskwait depend`, or the wait of an undeferred task for its dependences.
void end_dependence_wait(Thread& thread) {
  if (!thread.unwind_to(Construct::TASKWAIT)) return;
  if (const Task* stand_in = thread.top().awaited_as) await_predecessors(*stand_in, now());
  thread.pop();
}

}  // namespace

void keep_tasks_aside() {
  const auto renew = [] { shelves = new Shelf[1 << kShelfBits]; };
  renew();
  pthread_atfork(nullptr, nullptr, renew);
}

void on_task_create(Data*, const void*, Data* slot, int flags, int, const void* code) {
  if (flags & abi::kInitialTask) return;
  Thread& thread = Thread::current();
  const Frame &parent = thread.task_frame(), &implicit = thread.implicit_frame();
  const Team* team = implicit.team;
  const Event first = thread.new_events(2);
  Task* task = thread.last_created =
      new Task{.place = &thread.place_for(code),
               .construct = flags & abi::kTargetTask ? Construct::TARGET_TASK : Construct::TASK,
               .is_offloaded = thread.top().is_offloaded,
               .start = first,
               .children = first + 1,
               .siblings = parent.event,
               .group = thread.taskgroup(),
               .barrier = parent.task ? parent.task->barrier
                          : team      ? team->barrier(implicit.barriers)
                                      : 0,
               .join = parent.task ? parent.task->join
                       : team      ? team->join()
                                   : 0,
               .last_thread = thread.serial,
               .parent_thread = parent.task && parent.task->is_untied ? 0 : thread.serial,
               .is_untied = (flags & abi::kUntiedTask) != 0};
  thread.last_slot = slot;
  if (flags & abi::kTaskwaitTask) {
    thread.open(Construct::TASKWAIT, *task->place).awaited_as = task;
    return;
  }
  file_task(slot, task);
  arrive(Meeting::TASK, task->start);
}

// It follows the task's creation at once, on the same thread.
void on_dependences(Data* slot, const abi::Dependence* dependences, int count) {
  Thread& thread = Thread::current();
  if (count <= 0 || std::exchange(thread.last_slot, nullptr) != slot) return;
  if (dependences->access == abi::Access::SOURCE || dependences->access == abi::Access::SINK)
    return;
  Task& task = *thread.last_created;
  Frame& parent = thread.task_frame();
  for (const auto& dependence : std::span(dependences, count))
    add_dependence(task, parent, dependence);
  if (parent.awaits_all_memory) {
    task.awaited.push_back(event_of(task, 0, WRITERS));
    task.signalled.push_back(event_of(task, 0, READERS));
  }
}

void on_task_schedule(Data* prior_slot, abi::TaskStatus status, Data* next_slot) {
  using enum abi::TaskStatus;
  if (status == EARLY_FULFILL) return;
  Thread& thread = Thread::current();
  thread.last_slot = nullptr;
  if (status == TASKWAIT_COMPLETE) return end_dependence_wait(thread);
  Task* prior = task_in(prior_slot);
  if (status == COMPLETE || status == CANCEL || status == DETACH || status == LATE_FULFILL) {
    if (!prior) return;
    const bool ran_here = returns_to(thread, prior);
    const Time time = now();
    if (status != DETACH) announce_completion(thread, *prior, ran_here, time);
    if (ran_here) stop_task(thread, time);
    if (status != DETACH) file_task(prior_slot, nullptr), prior->release();
    return;
  }
  Task* next = task_in(next_slot);
  if (next && next == thread.task_frame().task) return;
  if (next != prior && is_suspended(thread, prior, next)) {
    if (!returns_to(thread, prior)) return;
    const Time time = now();
    arrive(Meeting::TASK, prior->start, time);
    stop_task(thread, time);
  } else if (next) {
    start_task(thread, *next);
  }
}

}  // namespace longpole::recorder::openmp
