// The part of ProcessLinker that follows what a recording says of the scheduler.

#include <algorithm>

#include "link/process_linker.hpp"

namespace longpole {
namespace {

constexpr size_t kMostHeldSpans = 1 << 12, kMostWakeUps = 1 << 12;
// A thread that waits a moment for a watchdog's lock must not put the watchdog's sleep on the path.
constexpr Time kLongestDetour = 20;

}  // namespace

void ProcessLinker::watch_threads(const std::vector<int32_t>& tracks) {
  for (const int32_t track : tracks) {
    const int32_t watched = scribe_.rules.watched[track];
    if (watched < 0) continue;
    Thread* marked = thread_of_[watched];
    watched_[track] = marked ? marked : &unmarked_.emplace_back(Thread{track});
  }
}

// Whether some rule knows, or some name says, what the thread waits for if it sleeps here.
bool ProcessLinker::is_in_runtime(const Thread& thread, Time time) const {
  if (thread.calls_open > 0 || time < thread.polls_until) return true;
  if (thread.open.empty()) return thread.is_pooled;
  const SpanRow& span = thread.open.back().span;
  return span.kind == Kind::MPI || span.kind == Kind::OPENMP || span.kind == Kind::OVERHEAD ||
         thread_call(span) != ThreadCall::NONE;
}

// Where the GPU answers through a host callback, the waker would be the driver's thread.
bool ProcessLinker::follows_wake_ups(const Thread& thread, Time time) const {
  return !hides_syncs_ && !queues_callbacks_ && !is_in_runtime(thread, time);
}

void ProcessLinker::take_cpu_state(Time time) {
  const auto take = [&](auto& rows, auto use) {
    if (rows.empty() || rows[0].start != time) return false;
    if (Thread** thread = watched_.find(rows[0].track)) (this->*use)(**thread, rows[0]);
    rows.pop_front();
    return true;
  };
  edges_.clear();
  if (take(lookahead_.cpu_spans, &ProcessLinker::start_cpu_span)) return;
  if (take(lookahead_.wakenings, &ProcessLinker::be_woken)) return;
  take(lookahead_.wakings, &ProcessLinker::wake_another);
}

void ProcessLinker::start_cpu_span(Thread& thread, const SpanRow& span) {
  CpuStates& cpu = thread.cpu;
  cpu.last_span = span.id;
  cpu.first = std::min(cpu.first, span.start);
  if (cpu.alone_since == kLongAgo) cpu.alone_since = span.start;
  // A block that another thread will end says so, as model/states.py has it.
  const bool will_be_woken = span.correlation != 0 && follows_wake_ups(thread, span.start);
  const bool is_full = cpu.spans.size() >= kMostHeldSpans;
  if (will_be_woken || (is_full && follows_wake_ups(thread, span.start))) {
    write_unseen(thread, span.start, nullptr);
  } else if (is_full) {
    cpu.spans.erase(cpu.spans.begin(), cpu.spans.begin() + kMostHeldSpans / 2);
  }
  cpu.awaits_wake_up |= will_be_woken;
  if (!cpu.spans.empty() && cpu.spans.back().name == scribe_.rules.blocked_name) {
    const SpanRow& sleep = cpu.spans.back();
    if (sleep.correlation == 0) cpu.longest_sleep = std::max(cpu.longest_sleep, sleep.dur);
  }
  cpu.spans.push_back(span);
}

void ProcessLinker::wake_another(Thread& thread, const OperationRow& waking) {
  CpuStates& cpu = thread.cpu;
  const Time time = waking.start;
  const bool is_known = thread.latest() != kLongAgo || cpu.first <= time;
  if (!is_known || !follows_wake_ups(thread, time)) return;
  if (wake_ups_.size() == kMostWakeUps) wake_ups_ = {};
  const auto anchor = std::make_shared<Anchor>();
  write_unseen(thread, time, anchor.get());
  const Time alone = time - std::max({cpu.alone_since, cpu.last_waking, thread.last});
  wake_ups_[waking.event] = {anchor, &thread, std::max(alone, cpu.longest_sleep)};
  cpu.last_waking = time;
}

void ProcessLinker::be_woken(Thread& thread, const OperationRow& wakening) {
  CpuStates& cpu = thread.cpu;
  const Time time = wakening.start;
  const bool is_new = thread.latest() == kLongAgo && cpu.first == time;
  const bool was_waiting = std::exchange(cpu.awaits_wake_up, false);
  const WakeUp* found = wake_ups_.find(wakening.event);
  if (!found) return;
  const WakeUp wake_up = *found;
  wake_ups_.erase(wakening.event);
  Thread& waker = *wake_up.waker;
  const bool is_idle = thread.standing == Standing::BYSTANDER;
  const bool matters = is_new || (is_idle && waker.standing != Standing::BYSTANDER) ||
                       time - thread.latest() >= wake_up.alone / kLongestDetour;
  if (!(is_new || was_waiting) || !matters) return;

  // The recorder gives a negative number to a wake-up that it has only concluded from an exit.
  const Evidence evidence = wakening.event < 0 ? Evidence::INFERRED : Evidence::RECORDED;
  edges_.push_back(wake_up.anchor->edge_to(time, EdgeKind::WAKE_UP, evidence));
  write_unseen(thread, time, nullptr);
  cpu.was_woken = true;
  for (CpuStates* each : {&cpu, &waker.cpu}) each->alone_since = time, each->longest_sleep = 0;
  // A thread with no spans of its own works for whoever started it.
  if (is_new && scribe_.rules.types[thread.track] != TrackType::THREAD)
    thread.root = waker.context();
}

void ProcessLinker::write_unseen(Thread& thread, Time time, Anchor* anchor) {
  CpuStates& cpu = thread.cpu;
  if (thread.latest() == kLongAgo && edges_.empty()) cpu.last_point = std::min(cpu.first, time);
  const int64_t span = !thread.open.empty()        ? thread.open.back().span.id
                       : cpu.last_span != kUnknown ? cpu.last_span
                                                   : thread.last_span;
  write_point(thread, time, span, Side::INSIDE, place(anchor, time), false);
  cpu.last_point = time;
}

// The kernel knows better than timing who ended a wait.
void ProcessLinker::drop_refuted_guesses(Thread& thread, Time time) {
  if (!edges_.empty()) thread.cpu.alone_since = time, thread.cpu.longest_sleep = 0;
  if (!std::exchange(thread.cpu.was_woken, false)) return;
  std::erase_if(edges_, [&](const Edge& edge) {
    return edge.kind == EdgeKind::WAKE_UP && edge.evidence != Evidence::RECORDED &&
           edge.gap <= time - thread.latest();
  });
}

// Inside a runtime's call, only pre-emption says more than the call's name. Inside MPI's, where a
// rank spins and yields while it waits, not even that does.
void ProcessLinker::divide(Thread& thread, Time time, Time since) {
  std::vector<SpanRow>& spans = thread.cpu.spans;
  Time lag = since == kNoPredecessor ? (edges_.empty() ? 0 : kNever) : since;
  for (const Edge& edge : edges_) lag = std::min(lag, edge.gap);
  const Kind kind = thread.open.empty() ? Kind::RANGE : thread.open.back().span.kind;
  const bool is_named = kind != Kind::OPENMP && is_in_runtime(thread, time);
  Time from = time - lag;
  for (const SpanRow& span : spans) {
    const Time start = std::max(span.start, from), end = std::min(span.end(), time);
    const bool tells = !is_named || span.name == scribe_.rules.runnable_name;
    if (start >= end || !tells || kind == Kind::MPI || kind == Kind::OVERHEAD) continue;
    const int32_t context = scribe_.enter_part(thread.context(), span, end - start);
    parts_.push_back({time - end, end - start, context});
    from = end;
  }
  std::erase_if(spans, [&](const SpanRow& span) { return span.end() <= time; });
}

}  // namespace longpole
