#include "sched/threads.hpp"

#include <algorithm>

namespace longpole::recorder::sched {
namespace {

// From one thread's leaving a CPU to the next one's having it.
constexpr Time kLongestSwitch = 50'000;
// From a thread's exit to its joiner's having a CPU.
constexpr Time kLongestJoin = 20 * kMillisecond;
// A thread may still wake another after its exit has been reported.
constexpr Time kRemembered = kSecond;
constexpr size_t kMostNames = 1 << 18;

}  // namespace

Threads::Thread* Threads::find(int32_t tid) {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? nullptr : &found->second;
}

// The record of its start may have been lost.
Threads::Thread& Threads::thread_of(const Event& event) {
  Thread* known = find(event.tid);
  return known && !known->has_exited ? *known : add_thread(event.pid, event.tid, "");
}

void Threads::add_process(int32_t pid, uint32_t parent, const std::string& name) {
  Process& process = processes_[pid] = {++process_count_};
  if (is_kept(process)) process.kept_since = now_;
  trace_.define(now_, Definition::PROCESS, process.number, parent, pid, name);
}

Threads::Thread& Threads::add_thread(int32_t pid, int32_t tid, const std::string& name) {
  if (Thread* namesake = find(tid)) exit(*namesake);
  if (!processes_.contains(pid)) add_process(pid, 0, name);
  Process& process = processes_[pid];
  ++process.threads;
  trace_.define(now_, Definition::THREAD, ++thread_count_, process.number, tid, name);
  return threads_[tid] = {.number = thread_count_, .pid = pid, .name = name, .since = now_};
}

uint32_t Threads::name_number(const std::string& text) {
  const bool is_refused = names_.size() >= kMostNames && !names_.contains(text);
  const auto [entry, is_new] =
      names_.try_emplace(is_refused ? "(too many names)" : text, names_.size() + 1);
  if (is_new) trace_.define(now_, Definition::NAME, entry->second, 0, 0, entry->first);
  return entry->second;
}

void Threads::change(Thread& thread, std::optional<State> state, Party other, Time ago) {
  const Time start = std::max(thread.since, processes_[thread.pid].kept_since), end = now_ - ago;
  const bool is_wanted = request_.has_switches || thread.state == State::SAMPLE;
  if (thread.state && is_wanted && (start < end || (start == end && other.is != Other::NONE))) {
    trace_.add({now_, *thread.state, other.is, thread.cpu, thread.number, other.number,
                uint32_t(ago), end - start});
  }
  thread.state = state, thread.since = end;
}

void Threads::take(const Event& event) {
  now_ = std::max(now_, event.time);
  // A thread that is being reaped has no number any more.
  if (event.tid < 0 && event.type != Event::INTERRUPT_WAKING && event.type != Event::WAKING) return;
  switch (event.type) {
    case Event::SWITCH_IN:
      return switch_in(event);
    case Event::BLOCK:
    case Event::PREEMPTION: {
      Thread& thread = thread_of(event);
      if (thread.state != State::RUNNING) thread.state.reset();
      thread.cpu = event.cpu;
      const Party sampled = std::exchange(thread.sampled, {});
      const bool goes_on =
          thread.state && sampled.number && now_ - thread.since < request_.sample_period;
      if (goes_on) thread.state = State::SAMPLE;
      change(thread, event.type == Event::BLOCK ? State::BLOCKED : State::RUNNABLE,
             goes_on ? sampled : Party{});
      if (event.type == Event::BLOCK) thread.taker = {};
      if (event.type == Event::PREEMPTION && !thread.taker.number) thread.taker = {Other::OUTSIDER};
      departures_[event.cpu] = {event.tid, thread.number, now_};
      return;
    }
    case Event::DISPLACED:
      if (Thread* thread = find(event.tid); thread && event.other > 0 && !find(event.other)) {
        const std::string name = event.text + " (tid " + std::to_string(event.other) + ")";
        thread->taker = {Other::NAME, name_number(name)};
      }
      return;
    case Event::WAKING:
    case Event::INTERRUPT_WAKING:
      return wake(event);
    case Event::FORK:
      return fork(event);
    case Event::EXITING:
      if (const Thread* thread = find(event.tid); thread && find(thread->creator)) {
        Thread& creator = *find(thread->creator);
        // If it has been woken by an exit, it may be what makes this thread end.
        if (creator.child_exit > creator.since && now_ - creator.child_exit < kLongestJoin) return;
        creator.exited_child = thread->number, creator.child_exit = event.time + kExitNotice;
      }
      return;
    case Event::EXIT:
      if (Thread* thread = find(event.tid)) exit(*thread);
      return;
    case Event::EXEC:
      return exec(event);
    case Event::RENAME: {
      Thread& thread = thread_of(event);
      thread.name = event.text;
      return trace_.define(now_, Definition::THREAD, thread.number, processes_[thread.pid].number,
                           event.tid, thread.name);
    }
    case Event::MAP:
      return processes_[thread_of(event).pid].code.add(event);
    case Event::SAMPLE:
      return sample(event);
    case Event::LOSS:
      for (auto& [tid, thread] : threads_) thread.state.reset();
      return;
    case Event::GATE_OPENS:
    case Event::GATE_CLOSES:
      if (event.pid == 0) {
        for (auto& [pid, process] : processes_) process.gate = process.gate ? true : process.gate;
      } else if (processes_.contains(event.pid)) {
        processes_[event.pid].gate = event.type == Event::GATE_OPENS;
      }
      return update_gates();
  }
}

void Threads::switch_in(const Event& event) {
  Thread& thread = thread_of(event);
  const Departure& last = departures_[event.cpu];
  const bool follows = now_ - last.time < kLongestSwitch && last.number != thread.number;
  if (Thread* victim = follows ? find(last.tid) : nullptr;
      victim && victim->state == State::RUNNABLE && victim->taker.is == Other::OUTSIDER) {
    victim->taker = {Other::THREAD, thread.number};
  }
  thread.cpu = event.cpu;
  const Time exit = std::min(thread.child_exit, now_);
  if (thread.state == State::BLOCKED && exit > thread.since && now_ - exit < kLongestJoin) {
    change(thread, State::RUNNABLE, {Other::LIKELY_THREAD, thread.exited_child}, now_ - exit);
    thread.child_exit = 0;
  }
  if (thread.state == State::RUNNING) thread.state.reset();
  if (follows && !thread.taker.number) thread.taker = {Other::THREAD, last.number};
  change(thread, State::RUNNING, thread.state == State::RUNNABLE ? thread.taker : Party{});
  thread.taker = {};
}

void Threads::wake(const Event& event) {
  Thread* woken = find(event.other);
  if (!woken || woken->state != State::BLOCKED) return;
  const Thread* waker = event.type == Event::WAKING ? find(event.tid) : nullptr;
  change(*woken, State::RUNNABLE, waker ? Party{Other::THREAD, waker->number} : Party{});
}

// A new thread is woken by its creator, from a block of no length.
void Threads::fork(const Event& event) {
  const Thread* known = find(event.other);
  const Thread creator = known && !known->has_exited ? *known : Thread{};
  if (event.pid == event.tid && creator.number) {
    if (Thread* namesake = find(event.tid)) exit(*namesake);
    add_process(event.pid, processes_[creator.pid].number, creator.name);
    processes_[event.pid].code = processes_[creator.pid].code;
  }
  Thread& thread = add_thread(event.pid, event.tid, creator.name);
  thread.creator = event.other, thread.state = State::BLOCKED;
  change(thread, State::RUNNABLE, creator.number ? Party{Other::THREAD, creator.number} : Party{});
}

void Threads::exec(const Event& event) {
  const Thread before = find(event.tid) ? *find(event.tid) : Thread{};
  const uint32_t image = processes_.contains(event.pid) ? processes_[event.pid].number : 0;
  for (auto& [tid, thread] : threads_) {
    if (thread.pid == event.pid) exit(thread);
  }
  add_process(event.pid, image, event.text);
  Thread& thread = add_thread(event.pid, event.tid, event.text);
  thread.creator = before.creator, thread.cpu = event.cpu, thread.state = State::BLOCKED;
  change(thread, State::RUNNING, before.number ? Party{Other::THREAD, before.number} : Party{});
}

void Threads::exit(Thread& thread) {
  if (std::exchange(thread.has_exited, true)) return;
  change(thread, std::nullopt, {});
  Process& process = processes_[thread.pid];
  if (--process.threads > 0) return;
  const bool had_gate = process.gate.has_value();
  processes_.erase(thread.pid);
  if (had_gate) update_gates();
}

// A sample stands for the CPU time since the one before.
void Threads::sample(const Event& event) {
  Thread& thread = thread_of(event);
  const Process& process = processes_[thread.pid];
  if (process.kept_since == kNever) return;
  if (thread.state != State::RUNNING) thread.since = now_ - request_.sample_period;
  thread.cpu = event.cpu;
  // Timers are late, so only a whole period with no sample is time in the kernel.
  if (now_ - thread.since > 2 * request_.sample_period) {
    change(thread, State::RUNNING, {}, request_.sample_period);
  }
  thread.state = State::SAMPLE;
  thread.sampled = {Other::NAME, name_number(process.code.name_of(event.address))};
  change(thread, State::RUNNING, thread.sampled);
}

bool Threads::is_kept(const Process& process) const {
  return is_in_time_ && process.gate.value_or(gates_ ? open_gates_ > 0 : is_open_by_default_);
}

void Threads::update_gates() {
  gates_ = std::ranges::count_if(processes_, [](auto& each) { return bool(each.second.gate); });
  open_gates_ = std::ranges::count(processes_, true, [](auto& each) { return each.second.gate; });
  for (auto& [tid, thread] : threads_) {
    if (thread.has_exited) continue;
    const Process& process = processes_[thread.pid];
    if (process.kept_since == kNever || is_kept(process)) continue;
    // Or each of a million short ranges would write a span for every idle thread.
    if (gates_ && thread.state == State::BLOCKED && thread.since < process.kept_since) continue;
    change(thread, thread.state, thread.state == State::RUNNABLE ? thread.taker : Party{});
  }
  for (auto& [pid, process] : processes_) {
    process.kept_since = is_kept(process) ? std::min(process.kept_since, now_) : kNever;
  }
}

void Threads::set_schedule(Time time, bool is_in_time, bool is_open_by_default) {
  now_ = std::max(now_, time);
  if (now_ >= next_census_) {
    next_census_ = now_ + kRemembered;
    std::erase_if(threads_, [&](const auto& each) {
      return each.second.has_exited && each.second.since < now_ - kRemembered;
    });
  }
  if (is_in_time == is_in_time_ && is_open_by_default == is_open_by_default_) return;
  is_in_time_ = is_in_time, is_open_by_default_ = is_open_by_default;
  update_gates();
}

void Threads::finish(Time time) {
  now_ = std::max(now_, time);
  for (auto& [tid, thread] : threads_) exit(thread);
}

}  // namespace longpole::recorder::sched
