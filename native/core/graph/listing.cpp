#include "graph/listing.hpp"

#include "graph/path_cursor.hpp"

namespace longpole {
namespace {

constexpr size_t kBatchRows = 1 << 17;

}  // namespace

SlackSweep::SlackSweep(const Graph& graph, Window window)
    : graph_(graph),
      window_(std::move(window)),
      tapes_(graph, window_.start, window_.end, true),
      slacks_(graph.slots, kNever) {
  PathCursor cursor(graph, window_);
  if (const Point* last = cursor.go_to_end(Side::END)) traced_end_ = last->time;
}

void SlackSweep::set_apart(Time traced_end, const std::vector<SlackRow>& given) {
  is_apart_ = true, traced_end_ = traced_end;
  for (const SlackRow& row : given) given_[row.span] = row.slack;
}

std::vector<SlackRow> SlackSweep::allowed() const {
  std::vector<SlackRow> rows;
  junctions_.for_each(
      [&](int64_t number, const Junction& each) { rows.push_back({number, each.slack}); });
  std::ranges::sort(rows, {}, &SlackRow::span);
  return rows;
}

bool SlackSweep::is_ready(const Point& point) {
  if (is_apart_) return true;
  return std::ranges::all_of(point.exports(), [&](const Export& to) {
    const Junction* junction = junctions_.find(to.junction);
    return junction && junction->consumers == to.consumers;
  });
}

Time SlackSweep::visit(const Point& point) {
  Time slack =
      (point.time <= traced_end_ ? std::min(traced_end_, window_.end) : window_.end) - point.time;
  for (const Export& to : point.exports()) {
    if (const Time* given = given_.find(to.junction)) slack = std::min(slack, *given + to.slack);
    Junction* junction = is_apart_ ? nullptr : junctions_.find(to.junction);
    if (!junction) continue;
    slack = std::min(slack, junction->slack + to.slack);
    if (++junction->contributors == to.contributors) junctions_.erase(to.junction);
  }
  for (const int32_t slot : {point.own_slot(), point.out}) {
    if (slot != kNoSlot) slack = std::min(slack, std::exchange(slacks_[slot], kNever));
  }
  const Binding binding = graph_.bind(point);
  if (point.since != kNoPredecessor)
    slacks_[point.own_slot()] = slack + point.since - Graph::own_lag(binding);
  for (const Edge& edge : point.edges()) {
    const Time allowed = slack + edge.gap - graph_.lag(point, binding, edge);
    Junction* junction = edge.import ? &junctions_[edge.import->junction] : nullptr;
    Time& least = junction ? junction->slack : slacks_[edge.slot];
    least = std::min(least, allowed);
    if (junction) ++junction->consumers;
  }
  return slack;
}

std::vector<SlackRow> SlackSweep::next() {
  std::vector<SlackRow> rows;
  const auto take = [&](const Point& point) {
    const Time slack = visit(point);
    if (point.side == Side::END) rows.push_back({point.span, slack, point.context});
  };
  const auto ready = [this](const Point& point) { return is_ready(point); };
  while (rows.size() < kBatchRows && tapes_.step(window_.start, ready, take)) continue;
  return rows;
}

EdgeSweep::EdgeSweep(const Graph& graph)
    : graph_(graph), reader_(graph.reader()), blocks_(graph.blocks), held_(graph.slots) {}

std::vector<EdgeRow> EdgeSweep::next() {
  std::vector<EdgeRow> rows;
  for (; !blocks_.empty() && rows.size() < kBatchRows; blocks_ = blocks_.subspan(1)) {
    reader_.each_point(blocks_.front(), [&](const Point& point) {
      const Edge* bound = point.edges().empty() ? nullptr : graph_.bind(point).edge;
      for (const Edge& edge : point.edges()) {
        const Held source =
            edge.import ? Held{edge.import->span, point.time - edge.gap} : held_[edge.slot];
        rows.push_back({source.span, point.span, source.time, point.time, edge.kind, edge.evidence,
                        &edge == bound});
      }
      held_[point.own_slot()] = {point.span, point.time};
      if (point.out != kNoSlot) held_[point.out] = {point.span, point.time};
    });
  }
  return rows;
}

}  // namespace longpole
