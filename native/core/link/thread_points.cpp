// The part of ProcessLinker that writes a thread's point, once its edges are found.

#include <algorithm>

#include "link/process_linker.hpp"

namespace longpole {

void ProcessLinker::write(Thread& thread, Time time, int64_t span, Side side, int32_t out,
                          bool opaque) {
  if (edges_.empty() && thread.last != kLongAgo && is_plain(thread)) {
    return write_plain(thread, {.time = time,
                                .duration = starting_ ? starting_->span.dur : 0,
                                .span = span,
                                .row = starting_ ? starting_->number : kUnknown,
                                .own_context = starting_context_,
                                .out = out,
                                .side = side,
                                .opaque = opaque});
  }
  drop_refuted_guesses(thread, time);
  write_point(thread, time, span, side, out, opaque);
  move_on(thread, time, span);
}

void ProcessLinker::note_activity(Thread& thread) {
  if (thread.standing != Standing::BYSTANDER && (!active_ || active_->last <= thread.last))
    active_ = &thread;
}

void ProcessLinker::move_on(Thread& thread, Time time, int64_t span) {
  const bool was_silent = time - thread.last >= Handoffs::kLongSilence && thread.last != kLongAgo;
  if (was_silent) thread.silence = {thread.last, time};
  thread.last = time, thread.last_span = span;
  note_activity(thread);
}

void ProcessLinker::write_point(Thread& thread, Time time, int64_t span, Side side, int32_t out,
                                bool opaque) {
  const Time since = thread.latest() == kLongAgo ? kNoPredecessor : time - thread.latest();
  const int32_t context = thread.context();
  const bool skips_back = !thread.rank_waits.empty() && end_rank_waits(thread, time, span, side);
  parts_.clear();
  if (!thread.cpu.spans.empty()) divide(thread, time, since);
  if (!thread.open.empty()) {
    Time awake = since, unblocked = since;
    for (const Edge& edge : edges_) {
      if (edge.import || edge.kind == EdgeKind::ORDER) continue;
      Time& rest = is_between_threads(edge.kind) ? awake : unblocked;
      rest = std::min(rest, edge.gap);
    }
    Context& sums = scribe_.context(context);
    sums.self += awake, sums.blocked += since - unblocked;
  }
  scribe_.tape.write({.time = time,
                      .since = skips_back ? kNoPredecessor : since,
                      .duration = starting_ ? starting_->span.dur : 0,
                      .span = span,
                      .row = starting_ ? starting_->number : kUnknown,
                      .track = thread.track,
                      .context = context,
                      .own_context = starting_context_,
                      .out = out,
                      .side = side,
                      .opaque = opaque,
                      .edges = edges_,
                      .parts = parts_,
                      .exports = exports_});
  exports_.clear();
}

}  // namespace longpole
