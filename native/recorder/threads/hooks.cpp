#include "threads/hooks.hpp"

#include <utility>

#include "threads/foreign_code.hpp"
#include "threads/ledger.hpp"

namespace longpole::recorder::threads {
namespace {

// Holding a lock for less than this delays nobody by much.
constexpr Time kShortHold = 100'000;
constexpr Function kCreate{"pthread_create", Primitive::THREAD},
    kStart{"thread start", Primitive::THREAD}, kExit{"thread exit", Primitive::THREAD},
    kUnlock{"pthread_mutex_unlock", Primitive::MUTEX};

// A process with one thread has no hand-offs.
constinit std::atomic<bool> has_threads = false;
constinit std::atomic<int> mutex_waiters = 0;

struct Blocked {
  const Function* function;
  const void* object;
  uint32_t releases_before;
  bool is_counted, is_kept;
};
struct Signalled {
  const void *condition, *mutex;
  Time time;
};
LONGPOLE_THREAD_LOCAL Blocked blocked{};
LONGPOLE_THREAD_LOCAL Signalled signalled{};
LONGPOLE_THREAD_LOCAL bool is_left_out = false;

const void* this_thread() { return &blocked; }
const void* handle_of_this_thread() { return reinterpret_cast<const void*>(pthread_self()); }

// Another library's constructor may call before ours has run.
bool is_wanted() {
  static constinit std::atomic<int> answer = -1;
  if (answer < 0) {
    const Unseen unseen;
    answer = !settings().output.empty() && settings().has_source("threads");
  }
  return answer == 1;
}

bool writes() { return !is_left_out && is_recording(); }

// Threads that the program did not start by pthread_create get their track at their first event.
struct Writing {
  const TrackId track = thread_track();
  const Unseen unseen;
};

void write_span(const Function& function, Operation operation, int64_t flow) {
  const Writing writing;
  if (begin(Kind::FUNCTION, name_of(function.name), &function)) {
    state({.operation = operation, .event = flow});
  }
  end(&function);
}

// Gives the flow, if the release is to be written.
int64_t count_release(const OpenAccount& account, bool is_written) {
  account->written = account->written << 1 | is_written;
  ++account->releases;
  return is_written ? account->flow_of(account->releases - 1) : kUnknown;
}

void write_release(const Function& function, int64_t flow) {
  if (flow != kUnknown) write_span(function, Operation::FLOW_OUT, flow);
}

// A thread that posts what it took uses the semaphore as a lock, and the next to take it was not
// waiting for news. But a long first hold is how Python's threads announce their end.
bool post_matters(const OpenAccount& account) {
  const bool is_unlock = account->partner == this_thread();
  if (is_unlock) account->partner = nullptr;
  const Time first_taken = std::exchange(account->since, 0);
  return !is_unlock || account->waiters > 0 || (first_taken && now() - first_taken > kShortHold);
}

// Takes are matched with posts in order.
int64_t count_take(const OpenAccount& account) {
  account->partner = this_thread();
  if (account->takes == account->releases) return kUnknown;
  if (account->takes == 0 && account->releases == 1 && account->written == 0)
    account->since = now();
  return account->written_flow(account->takes++);
}

// Gives the flow of the last release since the wait began.
int64_t stop_counting(const Blocked& wait) {
  if (!wait.is_counted) return kUnknown;
  mutex_waiters -= wait.function->primitive == Primitive::MUTEX;
  const OpenAccount account(wait.object, OpenAccount::IF_KNOWN);
  if (!account || account->waiters == 0) return kUnknown;
  --account->waiters;
  const bool was_released = account->releases != wait.releases_before;
  return was_released ? account->written_flow(account->releases - 1) : kUnknown;
}

// A wait that was cancelled, or left by a jump, never resumes.
void abandon_wait() {
  if (!blocked.function) return;
  const Writing writing;
  stop_counting(std::exchange(blocked, {}));
  end(this_thread());
}

void forget_in_child() {
  has_threads = false, mutex_waiters = 0;
  blocked = {}, signalled = {};
  clear_ledger();
}

__attribute__((constructor)) void prepare_for_forks() {
  if (is_wanted()) pthread_atfork(nullptr, nullptr, forget_in_child);
}

}  // namespace

bool longpole_threads_follows(const Function& function, const void* caller) {
  if (is_inside_recorder() || is_foreign(caller, function.primitive)) return false;
  // A semaphore's posts must be counted from the first.
  return function.primitive == Primitive::SEMAPHORE ? is_wanted() : has_threads && !is_left_out;
}

void longpole_threads_block(const Function& function, const void* object, const void* mutex) {
  if (!has_threads || is_left_out) return;
  if (mutex) longpole_threads_unlock(mutex);
  abandon_wait();
  blocked = {&function, object};
  if (function.primitive != Primitive::THREAD) {
    if (const OpenAccount account{object, OpenAccount::MAKE_IF_NEW}) {
      ++account->waiters;
      if (mutex) account->partner = mutex;
      mutex_waiters += function.primitive == Primitive::MUTEX;
      blocked.releases_before = account->releases, blocked.is_counted = true;
    }
  }
  const Writing writing;
  blocked.is_kept = begin(Kind::FUNCTION, name_of(function.name), this_thread());
}

void longpole_threads_resume(const Function& function, const void* object, bool was_released) {
  const bool has_blocked = blocked.function == &function && blocked.object == object;
  const Blocked wait = has_blocked ? std::exchange(blocked, {}) : Blocked{};
  int64_t flow = stop_counting(wait);
  if (!was_released) {
    flow = kUnknown;
  } else if (function.primitive == Primitive::SEMAPHORE ||
             function.primitive == Primitive::THREAD) {
    const OpenAccount account(object, OpenAccount::IF_KNOWN);
    flow = account ? count_take(account) : kUnknown;
  }
  if (has_blocked) {
    const Writing writing;
    if (wait.is_kept && flow != kUnknown) state({.operation = Operation::WAKE_IN, .event = flow});
    end(this_thread());
  }
  if (wait.is_kept || flow == kUnknown || !writes()) return;
  // If it began to wait while nothing was recorded, all its time before this span was waiting.
  write_span(function, has_blocked ? Operation::FLOW_IN : Operation::WAKE_IN, flow);
}

void longpole_threads_release(const Function& function, const void* object) {
  const bool is_post = function.primitive == Primitive::SEMAPHORE;
  int64_t flow = kUnknown;
  // This may start the recording, which must not happen while an account is open.
  const bool may_write = has_threads && writes();
  if (const OpenAccount account{object,
                                is_post ? OpenAccount::MAKE_IF_NEW : OpenAccount::IF_KNOWN}) {
    flow = count_release(account,
                         (is_post ? post_matters(account) : account->waiters > 0) && may_write);
    if (!is_post && flow != kUnknown) signalled = {object, account->partner, now()};
  }
  write_release(function, flow);
}

void longpole_threads_unlock(const void* mutex) {
  const bool has_signalled = signalled.mutex == mutex;
  if ((!has_signalled && mutex_waiters.load(std::memory_order_relaxed) == 0) ||
      is_inside_recorder())
    return;
  const bool may_write = writes();
  int64_t flow = kUnknown;
  // A thread that was signalled under this mutex could not go on until now.
  if (has_signalled) {
    const Signalled signal = std::exchange(signalled, {});
    const OpenAccount account(signal.condition, OpenAccount::IF_KNOWN);
    if (account && account->waiters > 0 && now() - signal.time > kShortHold)
      flow = count_release(account, may_write);
  }
  write_release(kUnlock, std::exchange(flow, kUnknown));
  if (const OpenAccount account{mutex, OpenAccount::IF_KNOWN}; account && account->waiters > 0) {
    // Others may take it again and again while one thread starves.
    if (const Time time = now(); time - account->since > kShortHold / 2) {
      account->since = time;
      flow = count_release(account, may_write);
    }
  }
  write_release(kUnlock, flow);
}

void longpole_threads_init_semaphore(const void* semaphore, unsigned value) {
  if (is_inside_recorder() || !is_wanted()) return;
  if (const OpenAccount account{semaphore, OpenAccount::MAKE_ANEW}) account->releases = value;
}

void longpole_threads_send(const char* name, const void* channel) {
  const bool may_write = has_threads && writes();
  int64_t flow = kUnknown;
  if (const OpenAccount account{channel, OpenAccount::IF_KNOWN})
    flow = count_release(account, may_write);
  write_release({name, Primitive::SEMAPHORE}, flow);
}

void longpole_threads_receive(const char* name, const void* channel) {
  longpole_threads_resume({name, Primitive::SEMAPHORE}, channel, true);
}

Birth longpole_threads_create(const void* caller, const void* routine) {
  if (is_inside_recorder() || is_left_out || !is_wanted()) return {};
  find_foreign_code();
  if (is_foreign(caller, Primitive::THREAD) || is_foreign(routine, Primitive::THREAD)) return {};
  // A thread's first event allocates, which a post in a signal handler must not.
  thread_track();
  name_of("sem_post");
  has_threads = true;
  const int64_t flow = writes() ? new_flow() : kUnknown;
  write_release(kCreate, flow);
  return {flow, true};
}

void longpole_threads_start(Birth birth) {
  is_left_out = !birth.is_the_programs;
  if (is_left_out) return;
  thread_track();
  // An earlier thread may have had this handle.
  OpenAccount(handle_of_this_thread(), OpenAccount::MAKE_ANEW);
  if (birth.flow != kUnknown) write_span(kStart, Operation::FLOW_IN, birth.flow);
}

void longpole_threads_exit() {
  if (is_left_out) return;
  abandon_wait();
  const bool may_write = has_threads && writes();
  int64_t flow = kUnknown;
  if (const OpenAccount account{handle_of_this_thread(), OpenAccount::MAKE_ANEW})
    flow = count_release(account, may_write);
  write_release(kExit, flow);
  // Its track is about to end.
  is_left_out = true;
}

}  // namespace longpole::recorder::threads
