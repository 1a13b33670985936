#include "graph/thread_waits.hpp"

#include <map>

namespace longpole {

std::vector<ThreadWait> thread_waits(const Graph& graph, Time start, Time end) {
  struct Source {
    int32_t context = kUntraced, track = -1;
  };
  std::vector<Source> sources(graph.slots);
  std::map<std::tuple<int32_t, int32_t, int32_t, int32_t, EdgeKind>, ThreadWait> sums;
  TapeReader reader = graph.reader(false);
  reader.skim();
  for (const TapeBlock& block : graph.blocks) {
    if (block.last < start || block.first > end) continue;
    reader.each_point(block, [&](const Point& point) {
      const bool may_wait = !point.on_device && !point.edges().empty() &&
                            point.since != kNoPredecessor && point.time >= start &&
                            point.time <= end;
      const Edge* edge = may_wait ? graph.bind(point).edge : nullptr;
      if (edge && is_between_threads(edge->kind)) {
        const Source source = sources[edge->slot];
        ThreadWait& sum = sums[{point.context, graph.process_of[point.track], source.context,
                                source.track, edge->kind}];
        const Time ns = std::max<Time>(std::min(point.since, point.time - start) - edge->gap, 0);
        sum = {point.context, point.track,   source.context, source.track,
               edge->kind,    sum.count + 1, sum.ns + ns};
      }
      if (point.out != kNoSlot) sources[point.out] = {point.context, point.track};
    });
  }
  std::vector<ThreadWait> rows;
  for (const auto& [key, sum] : sums) rows.push_back(sum);
  return rows;
}

}  // namespace longpole
