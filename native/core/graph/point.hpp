#pragma once

#include <array>
#include <span>

#include "model/rows.hpp"

namespace longpole {

// A point's time is kept in a slot until its last use; edges name their source by that slot. A
// thread's latest point is in the slot numbered as its track. So a sweep in either direction
// needs memory for the work in flight, and none for the length of the trace.
constexpr int32_t kNoSlot = -1;
// From one slot that is no track's to the next of its sort.
constexpr int32_t kSlotStep = 2;
// A context is a call path. The first are no spans: the root, and two gaps that can be scaled.
constexpr int32_t kUntraced = 0, kLaunchDelay = 1, kUnexplained = 2, kGapContexts = 3;
constexpr Time kNoPredecessor = -1;

// Tapes meet only at junctions. A junction is reached when its last contributor is, and stands for
// all of them: a collective's edges number twice its ranks, and not their square.
struct Import {
  int64_t junction = 0;
  int64_t span = kUnknown;  // of its last contributor, as is `process`
  Time lead = 0;            // where clocks still disagree: how far it lies after its consumer
  int32_t process = 0;
  int32_t consumers = 1;
};

struct Export {
  int64_t junction = 0;
  Time slack = 0;  // until the junction is reached
  int32_t contributors = 1;
  int32_t consumers = 1;
  bool is_last = true;
};

// Its source lies `work + gap` before its target.
struct Edge {
  Time gap = 0;
  Time work = 0;  // of `context`, done after the source: the target overlaps that span
  int32_t slot = kNoSlot;
  int32_t context = kUntraced;
  int32_t hypothesis = 0;  // the edge is void if this was refuted anywhere in the trace
  EdgeKind kind = EdgeKind::ORDER;
  Evidence evidence = Evidence::RECORDED;
  const Import* import = nullptr;  // its source, in place of a slot
};

// A point that an edge starts from.
struct Source {
  Time time = 0;
  int32_t slot = kNoSlot;

  Edge edge_to(Time target, EdgeKind kind, Evidence evidence) const {
    return {.gap = target - time, .slot = slot, .kind = kind, .evidence = evidence};
  }
};

// Of GPU work that follows its recorded launch, and the end of the work before it in its stream.
inline std::array<Edge, 2> work_edges(Time start, Source launch, Source before) {
  return {launch.edge_to(start, EdgeKind::LAUNCH, Evidence::RECORDED),
          before.edge_to(start, EdgeKind::STREAM, Evidence::IMPLIED)};
}

// Time just before a point that has a context of its own, such as pre-emption. It lies after all of
// the point's sources.
struct Part {
  Time gap = 0;  // from its end to the point
  Time length = 0;
  int32_t context = kUntraced;
};

// What few points have.
struct Extras {
  Time duration = 0;  // of the GPU operation that starts here
  Time early = 0;     // of a collective that starts here: how long until its last rank arrives
  DeviceState activity = DeviceState::COMPUTING;
  std::span<const Part> parts;  // in order of time
  std::span<const Export> exports;
};

inline constexpr Extras kNoExtras;

// It fills one cache line, since sweeps over a long run are bound by memory.
struct alignas(64) Point {
  Time time;
  Time since;  // from the point before it, on its thread or in its GPU operation
  int64_t span;
  const Edge* first_edge;
  const Extras* extras;
  int32_t edge_count;
  int32_t track;
  int32_t context;  // what ran just before this point
  int32_t out;
  int32_t block;
  uint32_t place : 24;  // in its block
  Side side : 5;
  bool on_device : 1;  // or a join, which is INSIDE and has no predecessor of its own
  // On a thread: the call only waits, so a long remainder is unexplained. On a device: the launch
  // was not traced, so a late start is the host's doing.
  bool opaque : 1;
  bool imports : 1;  // one of its edges does

  std::span<const Edge> edges() const { return {first_edge, static_cast<size_t>(edge_count)}; }
  std::span<const Part> parts() const { return extras->parts; }
  std::span<const Export> exports() const { return extras->exports; }
  int64_t ordinal() const { return int64_t{block} << 24 | place; }
  int32_t own_slot() const { return on_device ? out : track; }
  bool is_device_start() const { return on_device && side == Side::START; }
  Time junction_time(const Edge& edge) const { return time - edge.gap + edge.import->lead; }
};

}  // namespace longpole
