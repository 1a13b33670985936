// The part of ProcessLinker that finds what a runtime call submits, and what it waits for.

#include <algorithm>

#include "link/process_linker.hpp"

namespace longpole {

void ProcessLinker::learn_statements(Time until) {
  auto& statements = lookahead_.statements;
  for (; !statements.empty() && statements[0].start <= until; statements.pop_front())
    rules_.learn(statements[0]);
}

// The tracer says when a launch found the queue full, which counting cannot tell if the queue was
// filled before the trace began.
void ProcessLinker::note_full_queue(const SpanRow& stall) {
  for (Thread& thread : threads_) {
    if (thread.open.empty()) continue;
    OpenSpan& call = thread.open.back();
    call.found_queue_full |= submits(call.role) && call.span.end() >= stall.end();
  }
}

// Applies the call's rule. Gives the time at which it hands work to the GPU, or kNever.
Time ProcessLinker::make_call(Thread& thread, HostRow& row, int32_t context) {
  const SpanRow& span = row.span;
  const Role role = row.role;
  const CallRef anonymous = row.call ? nullptr : pools_.calls.make();
  Call& call = *(row.call ? row.call : anonymous);
  call.context = context;
  const auto is_call = [](const OpenSpan& open) { return open.span.kind == Kind::API; };
  const OpenSpan* outer =
      thread.calls_open > 0 ? &*std::ranges::find_if(thread.open, is_call) : nullptr;

  const auto take = [&](WorkRef& work) {
    if (!work->started()) works_.push_back(std::move(work));
  };
  if (call.first_work) take(call.first_work);
  if (call.more_works) std::ranges::for_each(*call.more_works, take);
  const bool has_work = !works_.empty();
  Time handover = kNever;
  if (has_work) {
    handover = rules_.submit(thread.caller, span, call, works_, thread.waits);
    rules_.block_for(outer ? outer->span : span, works_.back(), thread.waits);
    works_.clear();
  } else if (submits(role) && row.call) {
    handover = span.end();
  }
  if (queues_callback(span)) {
    rules_.queue_callback(call);
    queues_callbacks_ = true;
  }
  // A nested call is how the outer one does its job, and must not count twice.
  switch (!outer || outer->role == Role::NONE ? role : Role::NONE) {
    case Role::LAUNCH:
      // One of HIP's launches takes an event to record after its kernel.
      if (stated_.waits && call.event != kUnknown) rules_.record_event(thread.caller, call);
      break;
    case Role::EVENT_RECORD:
      rules_.record_event(thread.caller, call);
      break;
    case Role::STREAM_WAIT:
      rules_.wait_event(thread.caller, call);
      break;
    case Role::EVENT_SYNC:
      rules_.sync_event(span, call, thread.waits);
      break;
    case Role::STREAM_SYNC:
      rules_.sync_stream(thread.caller, span, call, thread.waits);
      break;
    case Role::DEVICE_SYNC:
      rules_.sync_device(thread.caller, span, call, thread.waits);
      thread.caller.blind_waits.clear();
      break;
    case Role::FREE:
      rules_.free_memory(span, context, thread.waits);
      break;
    default:
      break;
  }
  if (row.call) {
    lookahead_.retire(row, submits(role) && (!has_work || role == Role::GRAPH_LAUNCH));
  }
  return handover;
}

// A wait ends at the first point after its source, which may lie in a nested call. One whose
// source was done beforehand holds the outer call's end.
void ProcessLinker::add_waits(Thread& thread, Time time, bool call_ends) {
  if (thread.waits.empty()) return;
  std::erase_if(thread.waits, [&](const Dependency& wait) {
    const bool ends_now = wait.source->ended && wait.source->end() > thread.last;
    if (ends_now || call_ends) add_edge(edges_, wait, time);
    return ends_now || call_ends;
  });
}

// A call that returns just after some GPU work ends, with nothing else to explain its length,
// waited for that work.
void ProcessLinker::explain_long_call(const Thread& thread, const OpenSpan& call) {
  const SpanRow& span = call.span;
  const Role role = call.role;
  const WorkRef& work = device_.last_ended();
  Time late = span.end() - thread.last;
  for (const Edge& edge : edges_) late = std::min(late, edge.gap);
  if (!work || span.end() - work->end() >= late) return;
  const Time gap = span.end() - work->end();
  if (role == Role::DEVICE_SYNC && !work->has_launch()) {
    add_edge(edges_, {work, EdgeKind::SYNC, Evidence::IMPLIED}, span.end());
  } else if (stated_.waits && role != Role::SIGNAL_WAIT && late < kLargeDelay) {
    return;
  } else if (only_waits(role)
                 ? late > 30 * kMicrosecond && gap < late / 2
                 : late > kLongestLatency && gap < std::max(late / 50, 30 * kMicrosecond) &&
                       device_.running() == 0 && work == work->stream->last) {
    add_edge(edges_, {work, EdgeKind::SYNC}, span.end());
  }
}

// Where waits for the GPU leave no call, a thread had waited if it resumes just as a host callback
// falls due, or else as a stream drains.
void ProcessLinker::explain_silence(const Thread& thread, Time time) {
  const Time silence = time - thread.last;
  if (silence <= 2 * kLongestLatency || thread.calls_open > 0) return;
  WorkRef work = stated_.waits && edges_.empty() ? rules_.last_called_back(time) : nullptr;
  const WorkRef& last = device_.last_ended();
  if (!work && hides_syncs_ && last && last == last->stream->last) work = last;
  if (work && time - work->end() < std::min(silence / 4, kMillisecond)) {
    add_edge(edges_, {work, EdgeKind::SYNC}, time);
  }
}

}  // namespace longpole
