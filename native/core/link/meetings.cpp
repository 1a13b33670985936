// The part of ProcessLinker that follows OpenMP's recorded waits.

#include <algorithm>

#include "link/process_linker.hpp"

namespace longpole {

void ProcessLinker::meet(Thread& thread, const OperationRow& row) {
  if (!Meetings::is_known(row)) return;
  thread.has_met = true;
  edges_.clear();
  row.operation == Operation::ARRIVE ? arrive(thread, row) : await(thread, row);
}

// Each arrival is joined to those before it, so that the edges grow with the threads and not with
// their square. A lock's release follows the one before it anyway.
void ProcessLinker::arrive(Thread& thread, const OperationRow& row) {
  if (thread.last == kLongAgo) return;
  const int64_t span = thread.open.empty() ? thread.last_span : thread.open.back().span.id;
  const EdgeKind kind = Meetings::edge_kind(row);
  Meetings::Place& place = meetings_.at(row);
  const bool joins = place.anchor && (kind == EdgeKind::BARRIER || kind == EdgeKind::TASK);
  if (!joins) place.anchor = std::make_shared<Anchor>();
  place.context = thread.context();
  add_awaited(thread, row.start);
  if (!joins || thread.last < row.start || !edges_.empty()) {
    write(thread, row.start, span, Side::INSIDE,
          joins ? kNoSlot : place.anchor->place(scribe_, row.start));
  }
  if (!joins) return;
  const Edge edges[] = {{.slot = thread.track, .kind = kind},
                        place.anchor->edge_to(row.start, kind, Evidence::RECORDED)};
  scribe_.tape.write({.time = row.start,
                      .span = span,
                      .track = thread.track,
                      .context = place.context,
                      .out = place.anchor->place(scribe_, row.start),
                      .side = Side::INSIDE,
                      .on_device = true,
                      .edges = edges});
}

// All that a thread awaits at one time holds one point. Between spans, that is its next.
void ProcessLinker::await(Thread& thread, const OperationRow& first) {
  thread.awaited.clear();
  const auto add = [&](const OperationRow& row) {
    const Meetings::Place* place = Meetings::is_known(row) ? meetings_.find(row) : nullptr;
    if (!place) return;
    thread.awaited.emplace_back(place->anchor, Meetings::edge_kind(row));
    // A worker's part of a region belongs to the call path that forked it.
    if (Meetings::edge_kind(row) == EdgeKind::FORK)
      thread.root = place->context, thread.root_until = kNever;
  };
  add(first);
  auto& rows = lookahead_.flows_out;
  for (auto row = rows.begin(); row != rows.end() && row->start == first.start;) {
    if (row->track != first.track || row->operation != Operation::AWAIT) {
      ++row;
    } else {
      add(*row);
      row = rows.erase(row);
    }
  }
  if (thread.open.empty()) {
    thread.is_pooled |= thread.standing != Standing::MAIN;
  } else if (!thread.awaited.empty()) {
    add_awaited(thread, first.start);
    write(thread, first.start, thread.open.back().span.id, Side::INSIDE, kNoSlot);
  }
}

void ProcessLinker::add_awaited(Thread& thread, Time time) {
  for (const auto& [anchor, kind] : thread.awaited) {
    edges_.push_back(anchor->edge_to(time, kind, Evidence::RECORDED));
  }
  thread.awaited.clear();
}

}  // namespace longpole
