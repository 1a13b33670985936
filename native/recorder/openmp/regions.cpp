// Parallel regions, work-sharing and barriers.

#include <unistd.h>

#include "openmp/callbacks.hpp"
#include "openmp/serial.hpp"

namespace longpole::recorder::openmp {
namespace {

Team::Sight sight_of(Thread& thread, const void* code) {
  const Team* outer = thread.implicit_frame().team;
  if (!code && outer && outer->is_league) return Team::IMPLIED;
  const bool is_the_runtimes = !thread.has_worked && code && !Place::at(code).is_the_programs();
  return is_the_runtimes && gettid() != getpid() ? Team::HIDDEN : Team::SHOWN;
}

bool is_hidden(Thread& thread) {
  const Team* team = thread.task_frame().team;
  return team && team->sight == Team::HIDDEN;
}

void begin_implicit_task(Thread& thread, Team& team, unsigned index) {
  ++team.users;
  if (index > 0 && !std::exchange(thread.is_named, true)) {
    name_thread(team.sight == Team::HIDDEN ? "omp target helper"
                : team.is_league           ? "omp team " + std::to_string(index)
                                           : "omp thread " + team.path + std::to_string(index));
  }
  const bool is_shown = team.sight == Team::SHOWN;
  if (is_shown && index > 0) await(Meeting::FORK, team.fork());
  Frame& frame = is_shown ? thread.open(Construct::IMPLICIT_TASK, *team.place)
                          : thread.push(Construct::IMPLICIT_TASK, *team.place);
  frame.team = &team, frame.index = index, frame.is_offloaded = team.is_offloaded;
  frame.event = thread.new_events(1);
}

// GCC's code never says that a `single` has ended, nor a runtime that a loop was cancelled.
void end_work_sharing(Thread& thread) {
  const Construct top = thread.top().construct;
  if (top == Construct::SINGLE || top == Construct::FOR || top == Construct::SECTIONS) thread.pop();
}

Construct construct_of(abi::Work work) {
  switch (work) {
    case abi::Work::SECTIONS:
      return Construct::SECTIONS;
    case abi::Work::SINGLE_EXECUTOR:
      return Construct::SINGLE;
    case abi::Work::WORKSHARE:
      return Construct::WORKSHARE;
    case abi::Work::DISTRIBUTE:
      return Construct::DISTRIBUTE;
    case abi::Work::TASKLOOP:
      return Construct::TASKLOOP;
    case abi::Work::SCOPE:
      return Construct::SCOPE;
    default:
      return Construct::FOR;
  }
}

bool ends_region(abi::Sync sync, const Frame& implicit, const void* code) {
  if (!implicit.team) return false;
  if (sync == abi::Sync::PARALLEL_BARRIER || sync == abi::Sync::TEAMS_BARRIER) return true;
  // Before OpenMP 5.1, only its address tells it from the barrier of a loop.
  return sync == abi::Sync::ANY_IMPLICIT_BARRIER &&
         code == (implicit.index == 0 ? implicit.team->code : nullptr);
}

// A worker hears that this barrier has ended only when it is next needed, or never. So nothing of
// its own stays open meanwhile, which would show as work after a crash.
void begin_last_barrier(Thread& thread) {
  Frame* implicit = thread.unwind_to(Construct::IMPLICIT_TASK);
  if (!implicit) return;
  Team& team = *implicit->team;
  const bool is_shown = team.sight == Team::SHOWN, is_worker = implicit->index > 0;
  if (is_shown) arrive(Meeting::BARRIER, team.join());
  thread.end_span(*implicit);
  Frame& barrier = is_shown && !is_worker ? thread.open(Construct::IMPLICIT_BARRIER, *team.place)
                                          : thread.push(Construct::IMPLICIT_BARRIER, *team.place);
  barrier.event = is_shown ? team.join() : 0;
  if (is_shown && is_worker && is_kept()) barrier.idle_since = now() + 1;
}

void begin_barrier(Thread& thread, Construct construct, const void* code) {
  Place& place = thread.place_for(code);
  end_work_sharing(thread);
  Frame& implicit = thread.implicit_frame();
  Frame& barrier = thread.open(construct, place);
  barrier.event = implicit.team ? implicit.team->barrier(implicit.barriers++) : 0;
  arrive(Meeting::BARRIER, barrier.event);
}

void end_barrier(Thread& thread) {
  Frame* barrier = thread.unwind_to(Construct::IMPLICIT_BARRIER);
  if (!barrier && !(barrier = thread.unwind_to(Construct::BARRIER))) return;
  Team* team = thread.implicit_frame().team;
  if (barrier->has_span) {
    const Time time = now();
    await(Meeting::BARRIER, barrier->event, time);
    if (team && barrier->event == team->join()) team->joined_at = time;
  } else if (barrier->idle_since && team->joined_at > barrier->idle_since) {
    await(Meeting::BARRIER, barrier->event, team->joined_at);
    thread.end_idleness(*barrier, team->joined_at + 1);
  }
  thread.pop();
}

void wait_for_tasks(Thread& thread, Construct construct, int endpoint, const void* code) {
  if (endpoint & abi::kBegin) thread.open(construct, thread.place_for(code));
  if (!(endpoint & abi::kEnd) || !thread.unwind_to(construct)) return;
  const bool is_group = construct == Construct::TASKGROUP_WAIT;
  await(Meeting::TASK, is_group ? thread.taskgroup() : thread.task_frame().event);
  thread.pop();
}

}  // namespace

void on_thread_end(Data*) { Thread::detach(); }

void on_parallel_begin(Data*, const void*, Data* parallel, unsigned, int flags, const void* code) {
  Thread& thread = Thread::current();
  Team* team = new Team{.place = &thread.place_for(code),
                        .code = code,
                        .first_event = thread.new_events(Team::kEvents),
                        .sight = sight_of(thread, code),
                        .is_offloaded = thread.top().is_offloaded,
                        .is_league = (flags & abi::kLeague) != 0};
  if (const Frame& outer = thread.implicit_frame(); outer.team) {
    team->path = outer.team->path;
    if (outer.team->sight == Team::SHOWN) team->path += std::to_string(outer.index) + ".";
  }
  parallel->ptr = team;
  const Construct construct = team->is_league ? Construct::TEAMS : Construct::PARALLEL;
  const bool is_shown = team->sight == Team::SHOWN;
  if (is_shown && !team->is_offloaded) mark_program_start();
  (is_shown ? thread.open(construct, *team->place) : thread.push(construct, *team->place)).team =
      team;
  if (is_shown) arrive(Meeting::FORK, team->fork());
}

void on_parallel_end(Data*, Data*, int, const void*) {
  Thread& thread = Thread::current();
  // The flags of the end need not repeat those of the start.
  thread.close(thread.top().construct == Construct::TEAMS ? Construct::TEAMS : Construct::PARALLEL);
}

void on_implicit_task(int endpoint, Data* parallel, Data*, unsigned, unsigned index, int) {
  Thread& thread = Thread::current();
  if (endpoint == abi::kEnd && thread.frames().size() == 1) return mark_program_end();
  if (endpoint == abi::kEnd) return thread.close(Construct::IMPLICIT_TASK);
  if (!parallel) return;
  if (parallel->ptr) return begin_implicit_task(thread, *static_cast<Team*>(parallel->ptr), index);
  // The region around a thread's initial task may hold barriers too.
  if (Frame& initial = thread.top(); thread.frames().size() == 1 && !initial.team) {
    initial.team = new Team{.place = initial.place,
                            .first_event = thread.new_events(Team::kEvents),
                            .sight = Team::IMPLIED};
    parallel->ptr = initial.team;
  }
}

void on_work(abi::Work work, int endpoint, Data*, Data*, uint64_t, const void* code) {
  Thread& thread = Thread::current();
  if (endpoint & abi::kBegin && work != abi::Work::TASKLOOP) end_work_sharing(thread);
  if (work == abi::Work::SINGLE_OTHER) return;
  if (endpoint & abi::kBegin) thread.open(construct_of(work), thread.place_for(code));
  if (!(endpoint & abi::kEnd)) return;
  // GCC's sections may begin as one kind and end as the other.
  const bool is_sections = thread.top().construct == Construct::SECTIONS;
  thread.close(is_sections ? Construct::SECTIONS : construct_of(work));
}

void on_masked(int endpoint, Data*, Data*, const void* code) {
  Thread& thread = Thread::current();
  if (is_hidden(thread)) return;
  if (endpoint & abi::kBegin) thread.open(Construct::MASKED, thread.place_for(code));
  if (endpoint & abi::kEnd) thread.close(Construct::MASKED);
}

void on_sync_region(abi::Sync sync, int endpoint, Data*, Data*, const void* code) {
  if (sync != abi::Sync::TASKGROUP) return;
  Thread& thread = Thread::current();
  if (endpoint & abi::kBegin)
    thread.open(Construct::TASKGROUP, thread.place_for(code)).event = thread.new_events(1);
  if (endpoint & abi::kEnd) thread.close(Construct::TASKGROUP);
}

void on_sync_region_wait(abi::Sync sync, int endpoint, Data*, Data*, const void* code) {
  Thread& thread = Thread::current();
  if (sync == abi::Sync::TASKWAIT)
    return wait_for_tasks(thread, Construct::TASKWAIT, endpoint, code);
  // It is named as its group, not by the line that ends that.
  if (sync == abi::Sync::TASKGROUP)
    return wait_for_tasks(thread, Construct::TASKGROUP_WAIT, endpoint, nullptr);
  if (sync == abi::Sync::REDUCTION) return;
  if (endpoint & abi::kBegin) {
    const bool is_implicit =
        sync == abi::Sync::ANY_IMPLICIT_BARRIER || sync == abi::Sync::WORKSHARE_BARRIER;
    if (ends_region(sync, thread.implicit_frame(), code)) {
      begin_last_barrier(thread);
    } else {
      begin_barrier(thread, is_implicit ? Construct::IMPLICIT_BARRIER : Construct::BARRIER, code);
    }
  }
  if (endpoint & abi::kEnd) end_barrier(thread);
}

}  // namespace longpole::recorder::openmp
