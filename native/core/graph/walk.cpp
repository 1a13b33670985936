#include "graph/walk.hpp"

#include "graph/walker.hpp"

namespace longpole {

Time ready_without(const Point& point, const Edge& bound) {
  Time ready = point.since == kNoPredecessor ? kLongAgo : point.time - point.since;
  for (const Edge& edge : point.edges()) {
    if (&edge != &bound) ready = std::max(ready, point.time - edge.gap);
  }
  return ready == kLongAgo ? point.time - bound.gap : ready;
}

Walk walk_stretches(const Graph& graph, const Window& window, Side from, size_t most_legs,
                    std::span<const Stretch> stretches) {
  return Walker(graph, window, from, most_legs).run(stretches);
}

Walk walk_back(const Graph& graph, const Window& window, Side from, size_t most_legs) {
  return Walker(graph, window, from, most_legs).run();
}

Walk walk_replayed(const Graph& graph, const Replay& replay) {
  return Walker(graph, replay.window(), Side::END, 0).following(replay).run();
}

void list_path(const Graph& graph, const Window& window, TakePieces take) {
  Walker(graph, window, Side::END, 0, std::move(take)).run();
}

}  // namespace longpole
