#include "cluster/routes.hpp"

#include "graph/path_cursor.hpp"
#include "util/flat_map.hpp"

namespace longpole {
namespace {

// Where clocks still disagree, a junction may lie after its consumer, and so after the window.
constexpr Time kLongestLead = 100'000 * kMicrosecond;

Route route_behind(const Graph& graph, const Point& point, const std::vector<Route>& by_slot) {
  const Binding binding = graph.bind(point);
  if (binding.is_origin) return {};
  if (!binding.edge) return by_slot[point.own_slot()];
  const Edge& edge = *binding.edge;
  Route route = edge.import ? Route{.junction = edge.import->junction,
                                    .time = point.junction_time(edge),
                                    .left_at = point.time - edge.gap - edge.work,
                                    .process = edge.import->process}
                            : by_slot[edge.slot];
  if (edge.evidence == Evidence::INFERRED) {
    route.inferred_from = std::min(route.inferred_from, ready_without(point, edge));
  }
  return route;
}

}  // namespace

Ending ending_of(const Graph& graph, const Window& window, Side from) {
  PathCursor cursor(graph, window);
  const Point* last = cursor.go_to_end(from);
  return last ? Ending{last->time, graph.process_of[last->track]} : Ending{};
}

std::vector<Route> routes_of(const Graph& graph, const Window& window, Side from) {
  PathCursor cursor(graph, window);
  const Point* last = cursor.go_to_end(from);
  const int64_t ending = last ? last->ordinal() : -1;
  std::vector<Route> routes, by_slot(graph.slots);
  const auto keep = [&](Route route, int64_t start) {
    route.start = start;
    if (route.junction != kUnknown && route.left_at > window.start) routes.push_back(route);
  };
  TapeReader reader = graph.reader();
  for (const TapeBlock& block : graph.blocks) {
    if (block.last < window.start || block.first > window.end + kLongestLead) continue;
    reader.each_point(block, [&](const Point& point) {
      Route& own = by_slot[point.own_slot()];
      if (!point.edges().empty() || point.since == kNoPredecessor || point.is_device_start()) {
        own = route_behind(graph, point, by_slot);
      }
      if (point.out != kNoSlot) by_slot[point.out] = own;
      if (point.ordinal() == ending) keep(own, kUnknown);
      for (const Export& to : point.exports()) {
        if (to.is_last) keep(own, to.junction);
      }
    });
  }
  return routes;
}

std::vector<Stretch> chase(const std::vector<Route>& routes, Time start, Time end,
                           int32_t process) {
  FlatMap<const Route*> by_start;
  for (const Route& route : routes) by_start[route.start] = &route;
  std::vector<Stretch> stretches{{.now = end, .process = process}};
  // Each route is taken once, so a circle in a trace that contradicts itself ends the chase.
  while (const Route** found = by_start.find(stretches.back().junction)) {
    const Route& route = **found;
    const Stretch later = stretches.back();
    if (std::min(later.now, route.left_at) <= start) break;
    by_start.erase(later.junction);
    stretches.back().ends_at_import = true;
    stretches.push_back({route.junction, route.time, std::min(later.now, route.left_at),
                         std::min(later.inferred_from, route.inferred_from), route.process});
  }
  return stretches;
}

}  // namespace longpole
