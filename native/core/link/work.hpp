#pragma once

#include <memory>
#include <vector>

#include "link/pool.hpp"
#include "link/ports.hpp"
#include "link/scribe.hpp"

namespace longpole {

struct Call;
struct Work;
struct Stream;
using CallRef = Ref<Call>;
using WorkRef = Ref<Work>;

// Times rounded to microseconds put an end this far after the start that it caused.
constexpr Time kRounding = 2 * kMicrosecond;
// A drifting GPU clock puts an end this far after the call that must have waited for it.
constexpr Time kDrift = kMillisecond;
// Where a trace states its waits, only a delay this long is worth a guess.
constexpr Time kLargeDelay = kMillisecond;

inline bool only_waits(Role role) { return role >= Role::EVENT_SYNC && role <= Role::SIGNAL_WAIT; }
inline bool submits(Role role) { return role >= Role::LAUNCH && role <= Role::ASYNC_COPY_CALL; }

struct Dependency {
  WorkRef source;
  EdgeKind kind = EdgeKind::EVENT;
  Evidence evidence = Evidence::INFERRED;
  int32_t hypothesis = 0;
};
using Dependencies = std::vector<Dependency>;

// A runtime call, with whatever else carries its correlation id.
struct Call : Pooled<Call> {
  int32_t track = 0;
  Time end = kLongAgo;  // kLongAgo until the call's span is seen
  Anchor handover;      // where it hands its work to the GPU
  // Until the call is made. Few have more than one.
  WorkRef first_work;
  std::unique_ptr<std::vector<WorkRef>> more_works;
  int64_t stream = kUnknown, event = kUnknown, awaited_stream = kUnknown;
  CallRef record;         // the call that recorded the event which this one awaits
  Dependencies captured;  // by this call, if it is such a record
  int32_t context = kUntraced;
  bool made = false;
  bool found_done = false;
  bool found_queue_full = false;
  Evidence evidence = Evidence::RECORDED;  // that the work is this call's

  bool is_seen() const { return end != kLongAgo; }
};

// A kernel, copy or fill.
struct Work : Pooled<Work> {
  Work(const SpanRow& span, int64_t row) : span(span), row(row) {}

  int32_t context = kUntraced;
  SpanRow span;
  Stream* stream = nullptr;
  CallRef call;                      // until it starts
  Dependencies after;                // likewise
  std::unique_ptr<Awaited> awaited;  // of a collective
  Anchor anchor;                     // its start, and then its end
  WorkRef while_running;             // itself
  Time submitted = kNever;
  int64_t row = kUnknown;  // its number among its clock's
  int64_t node = 0;        // of a graph
  // Where a simple launch, which needs no `call`, handed it over. It holds the slot until it
  // starts.
  Time launched = 0;
  int32_t launch_slot = kNoSlot;
  bool has_stated_order = false;  // `after` is complete, and `stream` need not be its track's
  bool ended = false;
  bool synced = false;  // the host has waited for it

  Time end() const { return span.end(); }
  bool started() const { return anchor.placed(); }
  bool has_launch() const { return submitted != kNever; }
  bool is_handed_over() const { return call ? call->handover.placed() : launch_slot != kNoSlot; }
  int32_t hand_over(Scribe& scribe, Time time) {
    return launched = time, launch_slot = scribe.slots.take(false);
  }
};

struct Pools {
  Pool<Call> calls;
  Pool<Work> works;
};

// Adds the edge from a dependency to a point at `time`. Work that is still running holds the
// point by what it has done so far, so that no edge runs backwards.
inline void add_edge(std::vector<Edge>& edges, const Dependency& dependency, Time time) {
  const Work& source = *dependency.source;
  if (!source.started()) return;
  Edge edge = source.anchor.edge_to(time, dependency.kind, dependency.evidence);
  edge.hypothesis = dependency.hypothesis;
  if (!source.ended) edge.work = std::exchange(edge.gap, 0), edge.context = source.context;
  // Two guesses at the same edge both stay, since either may yet be refuted.
  const auto covers = [](const Edge& one, const Edge& other) {
    return one.slot == other.slot && one.evidence <= other.evidence &&
           (one.hypothesis == 0 || one.hypothesis == other.hypothesis);
  };
  bool replaces = false;
  for (const Edge& known : edges) {
    if (covers(known, edge)) return;
    replaces |= covers(edge, known);
  }
  if (replaces) std::erase_if(edges, [&](const Edge& known) { return covers(edge, known); });
  edges.push_back(edge);
}

}  // namespace longpole
