// Locks, critical sections, ordered regions, and the atomics that take a lock.

#include <algorithm>

#include "openmp/callbacks.hpp"

namespace longpole::recorder::openmp {
namespace {

// A lock that lay free for longer than so many of its holds would not be fought over in any likely
// what-if, and the order in which threads happened to take it must not bind them.
constexpr int kMostIdleHolds = 16;
constexpr size_t kTurnsKept = 16;
constexpr int kLockBits = 11;
constexpr auto kRelaxed = std::memory_order_relaxed;

// Only a lock's holder changes its entry. Two locks that share one lose some edges.
struct Turns {
  std::atomic<uint64_t> id, taken, released;
  std::atomic<Event> event;
  std::atomic<uint32_t> holder;
  std::atomic<Time> released_at;
  std::atomic<Time> taken_at[kTurnsKept];
};
constinit Turns lock_table[1 << kLockBits];

Turns& turns_of(uint64_t id) { return lock_table[bucket_of(id, kLockBits)]; }
Owner owner_of(uint64_t id) { return reinterpret_cast<Owner>(id); }

Construct construct_of(abi::Mutex mutex) {
  return mutex == abi::Mutex::CRITICAL  ? Construct::CRITICAL
         : mutex == abi::Mutex::ATOMIC  ? Construct::ATOMIC
         : mutex == abi::Mutex::ORDERED ? Construct::ORDERED
                                        : Construct::LOCK;
}

Construct wait_for(Construct lock) { return Construct(uint8_t(lock) + 1); }

auto find_held(Thread& thread, uint64_t id) {
  return std::ranges::find(thread.locks, id, &Thread::HeldLock::id);
}

// Whether this turn has to follow the one before it.
bool follows_last_turn(const Turns& turns, uint64_t last, const Thread& thread, Time time) {
  if (turns.holder.load(kRelaxed) == thread.serial) return false;
  const Time released_at = turns.released_at.load(kRelaxed);
  if (turns.released.load(kRelaxed) != last || released_at >= thread.wanted.since) return true;
  const Time held = released_at - turns.taken_at[last % kTurnsKept].load(kRelaxed);
  return time - released_at < kMostIdleHolds * held;
}

}  // namespace

void give_up_lock(Thread& thread) {
  const Thread::WantedLock wanted = std::exchange(thread.wanted, {});
  if (wanted.has_span) end_span(wanted.wait, &thread.wanted);
}

// Only a lock that seems taken gets a span for its wait, which then shows in a deadlock too.
void on_mutex_acquire(abi::Mutex mutex, unsigned, unsigned, uint64_t id, const void* code) {
  Thread& thread = Thread::current();
  give_up_lock(thread);
  Place& place = thread.place_for(code);
  const Turns& turns = turns_of(id);
  const bool only_tests = mutex == abi::Mutex::TEST_LOCK || mutex == abi::Mutex::TEST_NEST_LOCK;
  const bool is_taken =
      turns.id.load(kRelaxed) == id && turns.taken.load(kRelaxed) != turns.released.load(kRelaxed);
  const bool may_wait = is_taken || mutex == abi::Mutex::ORDERED;
  const bool is_nested =
      mutex == abi::Mutex::NEST_LOCK && find_held(thread, id) != thread.locks.end();
  thread.wanted = {id, &place, now(), wait_for(construct_of(mutex)),
                   may_wait && !only_tests && !is_nested};
  if (thread.wanted.has_span) begin_span(thread.wanted.wait, place, &thread.wanted);
}

void on_mutex_acquired(abi::Mutex mutex, uint64_t id, const void* code) {
  Thread& thread = Thread::current();
  if (thread.wanted.id != id) on_mutex_acquire(abi::Mutex::TEST_LOCK, 0, 0, id, code);
  const Thread::WantedLock wanted = thread.wanted;
  const Construct construct = construct_of(mutex);
  // Another thread may have released what this one took.
  if (const auto stale = find_held(thread, id); stale != thread.locks.end()) {
    end_span(stale->construct, owner_of(id));
    thread.locks.erase(stale);
  }

  Turns& turns = turns_of(id);
  const Time time = now();
  const uint64_t last = turns.taken.load(kRelaxed);
  const bool is_known = turns.id.load(kRelaxed) == id;
  const bool follows = is_known && follows_last_turn(turns, last, thread, time);
  const bool has_waited = follows && (turns.released.load(kRelaxed) != last ||
                                      turns.released_at.load(kRelaxed) >= wanted.since);
  if (!is_known) turns.id.store(id, kRelaxed), turns.event.store(thread.new_events(1), kRelaxed);
  const Event event = turns.event.load(kRelaxed);
  turns.holder.store(thread.serial, kRelaxed);
  turns.taken_at[(last + 1) % kTurnsKept].store(time, kRelaxed);
  turns.taken = last + 1;

  if (follows && (wanted.has_span || has_waited)) await(Meeting::LOCK, event);
  if (has_waited && !wanted.has_span && is_kept())
    add_span(Kind::OPENMP, wanted.place->name(wait_for(construct)), wanted.since, now() + 1);
  give_up_lock(thread);
  thread.locks.push_back({id, last + 1, event, construct});
  begin_span(construct, *wanted.place, owner_of(id));
  if (follows && !wanted.has_span && !has_waited) await(Meeting::LOCK, event);
}

// This comes after the release, perhaps long after the next thread has said that it has the lock.
void on_mutex_released(abi::Mutex, uint64_t id, const void*) {
  Thread& thread = Thread::current();
  give_up_lock(thread);
  const auto found = find_held(thread, id);
  if (found == thread.locks.end()) return;
  const Thread::HeldLock held = *found;
  thread.locks.erase(found);

  Turns& turns = turns_of(id);
  Time time = now();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const uint64_t later_turns = turns.taken - held.turn;
  if (turns.id.load(kRelaxed) == id && later_turns == 0) {
    turns.released_at.store(time, kRelaxed), turns.released.store(held.turn, kRelaxed);
  } else if (turns.id.load(kRelaxed) == id && later_turns <= kTurnsKept) {
    time = std::min(time, turns.taken_at[(held.turn + 1) % kTurnsKept].load(kRelaxed) - 1);
  }
  if (later_turns <= kTurnsKept) arrive(Meeting::LOCK, held.event, time);
  end_span(held.construct, owner_of(id));
}

void on_nest_lock(int, uint64_t, const void*) { give_up_lock(Thread::current()); }

}  // namespace longpole::recorder::openmp
