#include "link/process_linker.hpp"

#include <algorithm>
#include <stdexcept>

namespace longpole {
namespace {

constexpr size_t kMostOpenFlows = 1 << 16;
// With fewer, a page's GPU work would be more than the calls may leave behind.
constexpr size_t kLeastRowsToRunAhead = 4 * kPagePoints;

}  // namespace

ProcessLinker::ProcessLinker(Scribe& scribe, Pools& pools, Flows& flows, WakeUps& wake_ups,
                             SharedGpus& shared_gpus, ProcessInput input)
    : scribe_(scribe),
      pools_(pools),
      flows_(flows),
      wake_ups_(wake_ups),
      stated_(input.stated),
      ports_(std::move(input.ports)),
      meetings_(std::max<size_t>(input.lookahead_rows / 16, 1024)),
      lookahead_(scribe, pools, input.tracks, std::move(input.spans), std::move(input.operations),
                 stated_, input.lookahead_rows),
      streams_(scribe, input.tracks),
      rules_(scribe, streams_, stated_, input.queue_depth),
      device_(scribe, streams_, ports_, shared_gpus, input.host_is_traced, stated_),
      thread_of_(scribe, input.tracks.size()),
      handoffs_(threads_, lookahead_, stated_.waits),
      hides_syncs_(input.hides_syncs),
      gpu_unused_until_(input.gpu_unused_until),
      sched_end_(input.sched_end),
      may_run_ahead_(scribe.tape.is_packed() && input.lookahead_rows >= kLeastRowsToRunAhead) {
  for (const int32_t track : input.tracks) {
    if (scribe.rules.types[track] == TrackType::THREAD) {
      threads_.push_back({track, scribe.rules.standings[track]});
    }
  }
  std::ranges::stable_sort(threads_, std::greater(), &Thread::standing);
  for (Thread& thread : threads_) thread_of_[thread.track] = &thread;
  watch_threads(input.tracks);
}

// Work is still running if linking is cut short.
ProcessLinker::~ProcessLinker() {
  while (running_.next().time != kNever) running_.take().owner->while_running = nullptr;
}

[[gnu::flatten]] Time ProcessLinker::run(Time until) {
  for (;;) {
    if (rows_at_hand_ <= 0) rows_at_hand_ = lookahead_.fill(), find_rare_rows();
    if (may_run_ahead_ && run_ahead(until)) continue;
    const Time host = std::min({due_.next().time, lookahead_.next_host_start(), next_rare_});
    const Time device = std::min(running_.next().time, lookahead_.next_work_start());
    const Time next = std::min(host, device);
    if (next > until || next == kNever) return next;
    if (scribe_.tape.is_overdue()) scribe_.tape.end_page_before(next);
    lookahead_.pass_barriers(next);
    device < host ? run_device(std::min(host, until + 1)) : take_next(next, until);
  }
}

// At one time, points go in the order in which they can cause each other.
void ProcessLinker::take_next(Time next, Time until) {
  const Time due = due_.next().time, work = lookahead_.next_work_start();
  if (next_cpu_state_ == next) {
    take_cpu_state(next), find_rare_rows(), --rows_at_hand_;
  } else if (running_.next().time == next) {
    end_work();
  } else if (due == next && !(work == next && may_be_awaited(lookahead_.next_work()))) {
    take_due();
  } else if (due != next && lookahead_.next_host_start() == next) {
    start_spans(std::min({due, running_.next().time, work, next_rare_, until}));
  } else if (due != next && next_flow_ == next) {
    start_flow(), find_rare_rows(), --rows_at_hand_;
  } else {
    start_work(next);
  }
}

// Nothing else happens before `next_other`.
void ProcessLinker::start_spans(Time next_other) {
  if (make_simple_calls<false>(next_other)) return;
  HostRow& row = lookahead_.take_host_row();
  start_span(row, std::min(next_other, lookahead_.next_host_start()));
  lookahead_.drop_host_row(), --rows_at_hand_;
}

[[gnu::flatten]] void ProcessLinker::run_device(Time before) {
  while (rows_at_hand_ > 0) {
    const Time end = running_.next().time, start = lookahead_.next_work_start();
    if (std::min(end, start) >= before) return;
    end <= start ? end_work() : start_work(before);
  }
}

void ProcessLinker::find_rare_rows() {
  const auto first = [](const auto& rows) { return rows.empty() ? kNever : rows[0].start; };
  next_flow_ = first(lookahead_.flows_out);
  next_cpu_state_ = std::min(
      {first(lookahead_.cpu_spans), first(lookahead_.wakings), first(lookahead_.wakenings)});
  next_rare_ = std::min(next_flow_, next_cpu_state_);
}

// A call that returns now may have waited for work that takes no time and starts now.
bool ProcessLinker::may_be_awaited(const Work* work) const {
  const Thread* thread = due_.next().owner;
  return thread && !thread->waits.empty() && work && work->has_launch() && work->is_handed_over();
}

// The tracer's own work comes without a thread. It held up the one that was silent throughout.
Thread* ProcessLinker::thread_for(const SpanRow& span) {
  if (Thread* thread = thread_of_[span.track]) return thread;
  const bool held_up = active_ && handoffs_.next_point(*active_) >= span.end();
  return held_up && scribe_.role(span) != Role::QUEUE_FULL ? active_ : nullptr;
}

// Finds what a span's start waits for.
void ProcessLinker::find_sources(Thread& thread, const HostRow& row) {
  const SpanRow& span = row.span;
  const bool is_delegated = row.role == Role::DELEGATED;
  thread.serves |= is_delegated && thread.standing != Standing::MAIN;
  add_awaited(thread, span.start);
  if (stated_.handoffs) {
    resume(thread, row);
  } else {
    // A new thread is woken without having been blocked.
    const bool is_new = span.kind == Kind::SCHED && thread.last == kLongAgo;
    wake(thread, span.start, is_new ? lookahead_.take_wake(span.track, span.start) : row.flow(),
         is_delegated);
  }
  add_waits(thread, span.start, false);
  explain_silence(thread, span.start);
}

// The span may pass if it ends before `alone_until`.
[[gnu::flatten]] void ProcessLinker::start_span(HostRow& row, Time alone_until) {
  lookahead_.prepare_call(row);
  const SpanRow& span = row.span;
  const Role role = row.role;
  if (role == Role::QUEUE_FULL) note_full_queue(span);
  Thread* thread = thread_for(span);
  if (!thread) return;
  if (row.in_poll && span.start < thread->polls_until) {
    enter(scribe_.contexts[thread->context()].parent, row);
    if (row.call) lookahead_.retire(row, false);
    return;
  }

  const bool is_call = span.kind == Kind::API, calm = is_calm(*thread, row);
  if (is_call && !lookahead_.statements.empty()) learn_statements(span.end());
  const bool has_rule = is_call && (row.call || role != Role::NONE || queues_callback(span));
  if (calm && stated_.handoffs) go_on(*thread, span.end());
  edges_.clear();
  if (!calm) find_sources(*thread, row);
  const int32_t context = enter(thread->context(), row);
  if (role == Role::QUERY && !row.in_poll) await_polled(*thread, row);
  if (thread_call(span) == ThreadCall::WAITS && !row.in_poll) await_retried(*thread, row);
  const Time handover = has_rule ? make_call(*thread, row, context) : kNever;
  const bool found_queue_full = row.call && row.call->found_queue_full && submits(role);
  if (calm && is_plain(*thread) && span.end() < alone_until && ends_calmly(*thread, span, role) &&
      !found_queue_full && handover >= span.end()) {
    const int32_t out = place(handover == kNever ? nullptr : &row.call->handover, span.end());
    return pass(*thread, row, context, out);
  }

  const bool at_start = handover == span.start && span.dur > 0;
  Anchor* wait_start = ports_.empty() ? nullptr : start_rank_waits(*thread, row);
  starting_ = &row, starting_context_ = context;
  write(*thread, span.start, span.id, Side::START,
        place(at_start ? &row.call->handover : wait_start, span.start));
  starting_ = nullptr;

  OpenSpan& open = open_span(*thread, row, context, found_queue_full);
  if (handover != kNever && !at_start) open.call = std::move(row.call);
  if (handover < span.end() && !at_start) due_.add({handover, open.order - 1, thread});
}

OpenSpan& ProcessLinker::open_span(Thread& thread, const HostRow& row, int32_t context,
                                   bool found_queue_full) {
  const int64_t order = -(started_ += 2);
  thread.calls_open += row.span.kind == Kind::API;
  thread.constructs_open += row.span.kind == Kind::OPENMP;
  thread.is_working = row.role != Role::AWAITS;
  due_.add({row.span.end(), order, &thread});
  return thread.open.emplace_back(row, context, found_queue_full, order);
}

int32_t ProcessLinker::enter(int32_t parent, const HostRow& row) {
  const int32_t context = scribe_.enter(parent, row.span);
  if (row.extras) {
    scribe_.context(context).count += row.extras->repeats;
    scribe_.context(context).total -= row.extras->between_repeats;
  }
  return context;
}

// Adds the edge of a recorded flow, and those that timing suggests where the kernel recorded none.
void ProcessLinker::wake(Thread& thread, Time time, int64_t flow, bool is_delegated) {
  if (auto* source = flow == kUnknown ? nullptr : flows_.find(flow)) {
    edges_.push_back((*source)->edge_to(time, EdgeKind::WAKE_UP, Evidence::RECORDED));
    flows_.erase(flow);
  }
  if (!scribe_.rules.scheduled[thread.track]) handoffs_.wake(thread, time, is_delegated, edges_);
}

[[gnu::flatten]] void ProcessLinker::take_due() {
  const Due due = due_.take();
  Thread& thread = *due.owner;
  const OpenSpan& open = thread.open.back();
  const bool is_simple = open.is_simple && open.order == due.order && !open.found_queue_full &&
                         thread.waits.empty() && is_plain(thread);
  is_simple ? end_simple_call(thread, due.time) : take_due_of(thread, due);
}

[[gnu::flatten]] void ProcessLinker::take_due_of(Thread& thread, const Due<Thread>& due) {
  edges_.clear();
  OpenSpan* open = &thread.open.back();
  while (open->order != due.order && open->order - 1 != due.order) --open;
  if (open->order == due.order) return end_span(thread, *open, due.time);
  const CallRef call = std::move(open->call);
  add_waits(thread, due.time, false);
  write(thread, due.time, open->span.id, Side::INSIDE, place(&call->handover, due.time));
}

// Finds what a span's end waits for.
void ProcessLinker::find_end_sources(Thread& thread, const OpenSpan& open) {
  const SpanRow& span = open.span;
  const Time time = span.end();
  const bool is_call = span.kind == Kind::API, is_off_cpu = span.kind == Kind::SCHED;
  const ThreadCall call = thread_call(span);
  if (!stated_.handoffs) {
    wake(thread, time, is_off_cpu ? lookahead_.take_wake(thread.track, time) : kUnknown, false);
  } else if (call != ThreadCall::NONE) {
    const int64_t flow = std::max(open.release, lookahead_.take_release(thread.track));
    take_release(thread, time, flow, call == ThreadCall::WAITS && thread.open.size() == 1);
  }
  add_waits(thread, time, is_call && thread.calls_open == 1);
  if (open.found_queue_full && edges_.empty()) {
    const WorkRef& work = device_.last_ended();
    if (work && work->end() > span.start)
      add_edge(
          edges_,
          {work, EdgeKind::FULL_QUEUE, stated_.waits ? Evidence::RECORDED : Evidence::INFERRED},
          time);
  }
  is_call ? explain_long_call(thread, open) : explain_silence(thread, time);
}

void ProcessLinker::end_span(Thread& thread, OpenSpan& open, Time time) {
  const SpanRow& span = open.span;
  const bool is_call = span.kind == Kind::API, is_off_cpu = span.kind == Kind::SCHED;
  const ThreadCall call = thread_call(span);
  if (!ends_calmly(thread, span, open.role) || open.found_queue_full)
    find_end_sources(thread, open);
  const int32_t out = open.work ? open.work->hand_over(scribe_, time)
                                : place(open.call ? &open.call->handover : nullptr, time);
  write(thread, time, span.id, Side::END, out,
        is_call && only_waits(open.role) && time > gpu_unused_until_);

  // A worker's outer frames stay open until the profiler stops, long after its last work.
  // So do the waits of an idle pool.
  const bool lingers =
      call != ThreadCall::NONE || (span.kind == Kind::FUNCTION && !streams_.with_work().empty());
  // A kernel trace stops with most threads asleep, and those did not end the run.
  thread.never_woke |= is_off_cpu && time >= sched_end_;
  if (!thread.never_woke &&
      (thread.standing == Standing::MAIN || (thread.standing == Standing::WORKER && !lingers))) {
    scribe_.may_end_the_run(span, thread.track);
  }
  thread.calls_open -= is_call;
  thread.constructs_open -= span.kind == Kind::OPENMP;
  thread.is_working = false;
  std::move(&open + 1, &thread.open.back() + 1, &open);
  thread.open.pop_back();
}

// Nothing happens on the host before `alone_until`.
void ProcessLinker::start_work(Time alone_until) {
  WorkRef work = lookahead_.take_work();
  --rows_at_hand_;
  if (!device_.start_simply(work)) [[unlikely]]
    start_unusual_work(work);
  Work& running = *work;
  if (running.end() < std::min({alone_until, running_.next().time, lookahead_.next_work_start()}))
    return device_.end(std::move(work));
  running_.add({running.end(), ++started_, &running});
  running.while_running = std::move(work);
}

void ProcessLinker::start_unusual_work(const WorkRef& work) {
  const Thread* caller =
      work->call && work->call->is_seen() ? thread_of_[work->call->track] : nullptr;
  const bool has_begun = caller && caller->last != kLongAgo && caller->latest() <= work->span.start;
  device_.start(work, has_begun ? caller : nullptr);
}

void ProcessLinker::end_work() { device_.end(std::move(running_.take().owner->while_running)); }

void ProcessLinker::start_flow() {
  const OperationRow flow = lookahead_.flows_out.front();
  lookahead_.flows_out.pop_front();
  Thread* thread = thread_of_[flow.track];
  if (!thread) return;
  if (flow.operation >= Operation::ARRIVE) return meet(*thread, flow);
  // A thread that wakes another is running, though no span may say so.
  const bool is_in_a_span = !thread->open.empty();
  if (!is_in_a_span && (flow.operation != Operation::WAKE_OUT || thread->last == kLongAgo)) return;
  // Flows that never arrive would pile up.
  if (flows_.size() == kMostOpenFlows) flows_ = {};
  const auto anchor = std::make_shared<Anchor>();
  if (stated_.handoffs) {
    const int32_t caller = scribe_.contexts[thread->context()].parent;
    releases_[flow.event] = {anchor, caller, thread->asks_until};
  } else {
    flows_[flow.event] = anchor;
  }
  edges_.clear();
  const int64_t span = is_in_a_span ? thread->open.back().span.id : thread->last_span;
  write(*thread, flow.start, span, Side::INSIDE, place(anchor.get(), flow.start));
}

}  // namespace longpole
