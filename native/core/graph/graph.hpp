#pragma once

#include <algorithm>
#include <atomic>
#include <string>
#include <vector>

#include "graph/tape_reader.hpp"

namespace longpole {

// Of those that lie within a tape.
constexpr int kEdgeKinds = static_cast<int>(EdgeKind::LOCK) + 1;
// A start or a return that is later than this, with nothing to account for it, is unexplained.
constexpr Time kLongestLatency = 100 * kMicrosecond;

// From one thread's signal to another's running, Python's lock included.
constexpr Time kLongestWakeUp = 500 * kMicrosecond;

// Host time between two points is a long stretch of work from this length on. Shorter ones are the
// cost of making calls, and are what a tracer inflates.
constexpr Time kLongStretch = 250 * kMicrosecond;

constexpr bool is_between_threads(EdgeKind kind) {
  return kind == EdgeKind::WAKE_UP || (kind >= EdgeKind::FORK && kind <= EdgeKind::LOCK);
}

// The stretch of time that an analysis covers, and the spans whose ends make its end.
struct Window {
  Time start = 0;
  Time end = 0;
  std::vector<int64_t> last_span;  // by track; kUnknown where the track does not count

  bool ends_at(const Point& point) const {
    return point.side == Side::END && point.span == last_span[point.track];
  }
};

// Which of a point's predecessors held it up, and what came between.
struct Binding {
  const Edge* edge = nullptr;  // null where it is the point's own predecessor, or there is none
  Time lag = 0;                // the time after that source, less the edge's work
  Time idle = 0;               // the part of `lag` that is no latency and no span's work
  bool is_origin = false;
};

// How much longer than is typical GPU work starts after the sources of its `work_edges`.
struct WorkLateness {
  Time launch, before;

  bool launch_binds() const { return launch <= before; }
  bool is_explained() const { return std::min(launch, before) <= kLongestLatency; }
};

struct Graph {
  std::vector<Shard> shards;
  std::vector<TapeBlock> blocks;    // tape after tape
  std::vector<int32_t> process_of;  // by track
  std::vector<int32_t> tape_of;     // by process; -1 where it is linked on another machine
  std::vector<Time> typical_lags;   // of a GPU start, by process and then edge kind
  int32_t tapes = 0;
  int32_t slots = 0;
  int32_t contexts = 0;
  int32_t blocks_ahead = 0;                      // that a reader may be fetching
  int32_t walkers = 1;                           // threads that may share a long walk
  mutable std::atomic<int64_t> points_read = 0;  // by all readers, to show progress by

  TapeReader reader(bool with_inferred = true) const { return {*this, with_inferred}; }

  // A tape's blocks that hold its points from `start` to `end`.
  std::span<const TapeBlock> blocks_in(int32_t tape, Time start, Time end) const {
    const auto first = std::ranges::partition_point(
        blocks, [&](auto& b) { return std::tie(b.tape, b.last) < std::tie(tape, start); });
    const auto past = std::ranges::partition_point(
        blocks, [&](auto& b) { return std::tie(b.tape, b.first) <= std::tie(tape, end); });
    return {first, std::max(first, past)};
  }

  Time typical_lag(const Point& point, const Edge& edge) const {
    return typical_lags[process_of[point.track] * kEdgeKinds + static_cast<int>(edge.kind)];
  }

  // What `bind` goes by for such a start.
  WorkLateness lateness(const Point& start, Source launch, Source before) const {
    const Time* lags = typical_lags.data() + process_of.data()[start.track] * kEdgeKinds;
    return {start.time - launch.time - lags[static_cast<int>(EdgeKind::LAUNCH)],
            start.time - before.time - lags[static_cast<int>(EdgeKind::STREAM)]};
  }

  Binding bind(const Point& point) const {
    return point.is_device_start() ? bind_device_start(point) : bind_wait(point);
  }

  // The least time from an edge's source to its target, less its work, had nothing else held it.
  Time lag(const Point& point, const Binding& binding, const Edge& edge) const {
    if (!point.is_device_start() || &edge == binding.edge) return binding.lag;
    return std::min(edge.gap, typical_lag(point, edge));
  }

  // The same from the point's own predecessor. A thread that need not sleep need not be woken.
  static Time own_lag(const Binding& binding) {
    const bool was_woken = binding.edge && is_between_threads(binding.edge->kind);
    return was_woken ? std::max<Time>(binding.lag - kLongestWakeUp, 0) : binding.lag;
  }

 private:
  // A thread waits for the last of its sources, then works for what remains.
  static Binding bind_wait(const Point& point) {
    Binding binding{.lag = point.since == kNoPredecessor ? kNever : point.since};
    for (const Edge& edge : point.edges()) {
      if (edge.gap < binding.lag) binding = {&edge, edge.gap};
    }
    if (binding.lag == kNever) return {.is_origin = true};
    if (point.opaque && binding.lag > kLongestLatency) binding.idle = binding.lag;
    return binding;
  }

  // Sources reach a GPU after different delays, so the latest need not be the one that bound.
  Binding bind_device_start(const Point& point) const {
    if (point.edges().empty()) return {.is_origin = true};
    const auto lateness = [&](const Edge& edge) { return edge.gap - typical_lag(point, edge); };
    const Edge& edge = *std::ranges::min_element(point.edges(), {}, lateness);
    const Time tolerated = point.opaque ? 2 * kMicrosecond : kLongestLatency;
    return {&edge, edge.gap, lateness(edge) > tolerated ? lateness(edge) : 0};
  }
};

}  // namespace longpole
