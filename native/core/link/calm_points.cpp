// The part of ProcessLinker that takes short cuts where no rule can find an edge. A new rule that
// could find one must be shut out by the conditions here.

#include "link/process_linker.hpp"

namespace longpole {

// Whether the thread goes straight on to this span from its last point, with nothing to wait for.
bool ProcessLinker::is_calm(const Thread& thread, const HostRow& row) const {
  return row.span.start - thread.last < kShortestRest && thread.waits.empty() &&
         thread.awaited.empty() && !row.extras && thread_call(row.span) == ThreadCall::NONE &&
         row.role != Role::DELEGATED && has_started(thread);
}

// Whether no rule can find anything for the span's end to wait for, unless the queue was full.
bool ProcessLinker::ends_calmly(const Thread& thread, const SpanRow& span, Role role) const {
  return span.kind == Kind::API && span.dur < kShortestRest && !only_waits(role) &&
         thread.waits.empty() && has_started(thread);
}

// Whether its next point meets no other rank, and has nothing of the scheduler's before it.
bool ProcessLinker::is_plain(const Thread& thread) const {
  const CpuStates& cpu = thread.cpu;
  return ports_.empty() && cpu.spans.empty() && !cpu.was_woken && cpu.last_point <= thread.last;
}

// A simple call is a calm one that means nothing to any rule, or only launches one operation that
// starts after it. Nearly all of a long run's host spans are. This is the thread's part in that,
// which such calls do not change.
bool ProcessLinker::may_call_simply(const Thread& thread) const {
  return thread.waits.empty() && thread.awaited.empty() && has_started(thread) &&
         is_plain(thread) && lookahead_.statements.empty();
}

// This is the call's part, after a point at `last`.
bool ProcessLinker::is_simple_call(const Thread& thread, const HostRow& row, Time last) {
  if (!row.is_light || row.in_poll || row.call || row.extras ||
      row.span.start - last >= kShortestRest) [[unlikely]]
    return false;
  if (!row.work) return row.role == Role::NONE;
  return row.role == Role::LAUNCH && !row.work->work && row.work->span.start >= row.span.end() &&
         thread.calls_open == 0;
}

// Simple calls have nothing to do with what the GPUs do meanwhile, nor, where hand-offs are stated,
// with other threads. So they run ahead of all that, as far as the next point that may. Long runs
// of one sort of point are much quicker to link and to decode. Says whether there were any.
[[gnu::flatten]] bool ProcessLinker::run_ahead(Time until) {
  const int64_t rows = rows_at_hand_;
  const Time before =
      std::min({next_rare_, lookahead_.next_barrier(), lookahead_.furthest_ahead(), until});
  while (rows_at_hand_ > 0 && !scribe_.tape.is_overdue()) {
    const Time next_other = std::min(before, due_.next().time);
    if (lookahead_.next_host_start() >= next_other || !make_simple_calls<true>(next_other)) break;
  }
  return rows_at_hand_ != rows;
}

// What `start_span` comes to for the next rows, as long as they are simple calls of one thread and
// pass. False if the first is none.
template <bool runs_ahead>
bool ProcessLinker::make_simple_calls(Time next_other) {
  const std::span<HostRow> rows = lookahead_.next_host_rows();
  HostRow *const first = rows.data(), *row = first;
  const bool passes_threads = runs_ahead && (stated_.handoffs || threads_.size() == 1);
  HostRow* const end = first + std::min<size_t>(rows.size() - !passes_threads, rows_at_hand_);
  Thread* const own = thread_of_[first->span.track];
  if (first == end || !own || !is_simple_call(*own, *first, own->last) || !may_call_simply(*own))
      [[unlikely]]
    return false;
  Thread& thread = *own;
  if (runs_ahead) scribe_.tape.loosen();
  if (stated_.handoffs) go_on(thread, row->span.end());
  const int32_t caller = thread.context();
  const Time keeps_root_until = thread.root == kUntraced ? kNever : thread.root_until;
  Time last = thread.last, between = 0;
  std::optional<int32_t> left_open;
  do {
    const SpanRow& span = row->span;
    prefetch_after(row, kPrefetchedRows);
    const int32_t context = scribe_.enter_whole(caller, span);
    bool passes =
        span.end() < std::min(next_other, passes_threads ? row->next_start() : row[1].span.start);
    int32_t out = kNoSlot;
    if (row->work) {
      const WorkRef& work = lookahead_.prepare_work(*row);
      rules_.submit_simply(thread.caller, span, context, work, thread.waits);
      passes &= thread.waits.empty();
      if (passes) out = work->hand_over(scribe_, span.end());
    }
    if (!passes) [[unlikely]] {
      left_open = context, scribe_.context(context).self -= span.dur;
      break;
    }
    const Time since = span.start - std::exchange(last, span.end());
    scribe_.tape.write_whole(thread.track, {span, row->number}, since, caller, context, out);
    between += since;
  } while (++row != end && row->span.track == thread.track && row->span.start < next_other &&
           row->span.end() <= keeps_root_until && is_simple_call(thread, *row, last));
  if (row != first) rest_after(thread, row[-1].span, between);
  if (left_open) open_simple_call(thread, *row++, *left_open);
  lookahead_.skip_host_rows({first, row});
  rows_at_hand_ -= row - first;
  return true;
}

void ProcessLinker::open_simple_call(Thread& thread, const HostRow& row, int32_t context) {
  write_plain(thread, {.time = row.span.start,
                       .duration = row.span.dur,
                       .span = row.span.id,
                       .row = row.number,
                       .own_context = context});
  OpenSpan& open = open_span(thread, row, context, false);
  open.is_simple = true;
  if (row.work) open.work = row.work->work;
}

// What `end_span` comes to for one that has nothing to wait for.
void ProcessLinker::end_simple_call(Thread& thread, Time time) {
  const OpenSpan& open = thread.open.back();
  write_plain(thread, {.time = time,
                       .span = open.span.id,
                       .out = open.work ? open.work->hand_over(scribe_, time) : kNoSlot,
                       .side = Side::END});
  note_ended_call(thread, open.span);
  --thread.calls_open, thread.is_working = false;
  thread.open.pop_back();
}

// A call that starts and ends calmly, and before anything else happens, need never be open.
void ProcessLinker::pass(Thread& thread, const HostRow& row, int32_t context, int32_t out) {
  const Time since = row.span.start - thread.last;
  scribe_.context(context).self += row.span.dur;
  scribe_.tape.write_whole(thread.track, {row.span, row.number}, since, thread.context(), context,
                           out);
  rest_after(thread, row.span, since);
}

// Takes the last of the calls that have passed, and the time between them.
void ProcessLinker::rest_after(Thread& thread, const SpanRow& call, Time between) {
  if (!thread.open.empty()) scribe_.context(thread.context()).self += between;
  thread.last = call.end(), thread.last_span = call.id, thread.is_working = false;
  note_activity(thread), note_ended_call(thread, call);
}

void ProcessLinker::note_ended_call(const Thread& thread, const SpanRow& call) {
  if (!thread.never_woke && thread.standing != Standing::BYSTANDER)
    scribe_.may_end_the_run(call, thread.track);
}

// What `write` comes to where the point follows only the one before it.
void ProcessLinker::write_plain(Thread& thread, NewPoint point) {
  point.since = point.time - thread.last;
  point.track = thread.track, point.context = thread.context();
  if (!thread.open.empty()) scribe_.context(point.context).self += point.since;
  scribe_.tape.write(point);
  move_on(thread, point.time, point.span);
}

}  // namespace longpole
