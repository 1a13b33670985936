#include "graph/listing.hpp"

#include <ranges>

namespace longpole {
namespace {

constexpr size_t kBatchRows = 1 << 17;

}  // namespace

SlackSweep::SlackSweep(const Graph& graph, Window window)
    : graph_(graph),
      window_(std::move(window)),
      reader_(graph.reader()),
      blocks_(graph.blocks_in(window_.start, window_.end)),
      slacks_(graph.slots, kNever) {}

Time SlackSweep::visit(const Point& point) {
  if (traced_end_ == kNever && window_.ends_at(point)) traced_end_ = point.time;
  Time slack = std::min(traced_end_, window_.end) - point.time;
  for (const int32_t slot : {point.own_slot(), point.out}) {
    if (slot != kNoSlot) slack = std::min(slack, std::exchange(slacks_[slot], kNever));
  }
  const Binding binding = graph_.bind(point);
  if (point.since != kNoPredecessor)
    slacks_[point.own_slot()] = slack + point.since - Graph::own_lag(binding);
  for (const Edge& edge : point.edges) {
    const Time allowed = slack + edge.gap - graph_.lag(point, binding, edge);
    slacks_[edge.slot] = std::min(slacks_[edge.slot], allowed);
  }
  return slack;
}

std::vector<SlackRow> SlackSweep::next() {
  std::vector<SlackRow> rows;
  for (; !blocks_.empty() && rows.size() < kBatchRows;
       blocks_ = blocks_.first(blocks_.size() - 1)) {
    for (const Point& point : reader_.read(blocks_.back()) | std::views::reverse) {
      if (point.time > window_.end || point.time < window_.start) continue;
      const Time slack = visit(point);
      if (point.side == Side::END) rows.push_back({point.span, slack, point.context});
    }
  }
  return rows;
}

EdgeSweep::EdgeSweep(const Graph& graph)
    : graph_(graph), reader_(graph.reader()), blocks_(graph.blocks), held_(graph.slots) {}

std::vector<EdgeRow> EdgeSweep::next() {
  std::vector<EdgeRow> rows;
  for (; !blocks_.empty() && rows.size() < kBatchRows; blocks_ = blocks_.subspan(1)) {
    for (const Point& point : reader_.read(blocks_.front())) {
      const Edge* bound = point.edges.empty() ? nullptr : graph_.bind(point).edge;
      for (const Edge& edge : point.edges) {
        const Held& source = held_[edge.slot];
        rows.push_back({source.span, point.span, source.time, point.time, edge.kind, edge.evidence,
                        &edge == bound});
      }
      held_[point.own_slot()] = {point.span, point.time};
      if (point.out != kNoSlot) held_[point.out] = {point.span, point.time};
    }
  }
  return rows;
}

}  // namespace longpole
