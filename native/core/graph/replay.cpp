#include "graph/replay.hpp"

#include <limits>
#include <stdexcept>

namespace longpole {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

}  // namespace

Replay::Replay(const Graph& graph, Window window, size_t scenarios, bool with_inferred)
    : graph_(graph),
      window_(std::move(window)),
      reader_(graph.reader(with_inferred)),
      width_(scenarios),
      blocks_(graph.blocks_in(window_.start, window_.end)),
      shifts_(graph.slots * width_),
      arrival_(width_),
      latest_(width_),
      ends_(width_, kMinusInfinity) {
  if (scenarios == 0) throw std::invalid_argument("a replay needs a scenario");
}

void Replay::advance(Time until, const Changes& changes) {
  const auto classes = static_cast<int32_t>(changes.released.size() / width_);
  if (std::ssize(changes.class_of) != graph_.contexts ||
      2 * changes.released.size() != changes.factors.size() ||
      std::ranges::any_of(changes.class_of, [&](int32_t c) { return c < 0 || c >= classes; })) {
    throw std::invalid_argument("the changes do not fit the graph");
  }
  class_of_ = &changes.class_of;
  growth_.clear(), released_.clear();
  for (double factor : changes.factors) growth_.push_back(factor - 1);
  for (bool released : changes.released) released_.push_back(released ? kMinusInfinity : 0);

  until = std::min(until, window_.end);
  while (!points_.empty() || !blocks_.empty()) {
    if (points_.empty()) points_ = reader_.read(blocks_.front()), blocks_ = blocks_.subspan(1);
    for (; !points_.empty(); points_ = points_.subspan(1)) {
      if (points_.front().time > until) return;
      visit(points_.front());
    }
  }
}

// Scales the `length` before `end`, but for what came before the window.
inline void Replay::grow(double* shifts, int32_t context, Time end, Time length) const {
  const auto work = static_cast<double>(std::clamp<Time>(end - window_.start, 0, length));
  if (work == 0) return;
  const double* growth = &growth_[(2 * (*class_of_)[context] + (length >= kLongStretch)) * width_];
  for (size_t s = 0; s < width_; ++s) shifts[s] += work * growth[s];
}

// The whole stretch has grown as `context` does, and its parts grow as their own do instead.
void Replay::grow_parts(double* shifts, const Point& point, int32_t context, Time stretch) const {
  const auto growth_of = [&](int32_t of) {
    return &growth_[(2 * (*class_of_)[of] + (stretch >= kLongStretch)) * width_];
  };
  const double* whole = growth_of(context);
  for (const Part& part : point.parts) {
    const Time inside = std::clamp<Time>(point.time - part.gap - window_.start, 0, part.length);
    const double* own = growth_of(part.context);
    if (own == whole) continue;
    for (size_t s = 0; s < width_; ++s)
      shifts[s] += static_cast<double>(inside) * (own[s] - whole[s]);
  }
}

void Replay::visit(const Point& point) {
  if (point.time < window_.start) return;
  double* own = shifts(point.own_slot());
  if (point.edges.empty() && point.since != kNoPredecessor && !point.opaque) {
    grow(own, point.context, point.time, point.since);
    if (!point.parts.empty()) grow_parts(own, point, point.context, point.since);
  } else {
    visit_waiting(point);
    std::ranges::copy(latest_, own);
  }
  if (point.out != kNoSlot && !point.on_device) std::copy_n(own, width_, shifts(point.out));
  if (window_.ends_at(point)) {
    traced_end_ = point.time;
    const auto early = static_cast<double>(window_.end - point.time);
    for (size_t s = 0; s < width_; ++s) ends_[s] = std::max(ends_[s], own[s] - early);
  }
}

void Replay::visit_waiting(const Point& point) {
  const Binding binding = graph_.bind(point);
  std::ranges::fill(latest_, binding.is_origin ? 0 : kMinusInfinity);
  if (binding.is_origin) return;
  const bool has_own = point.since != kNoPredecessor;
  if (has_own) {
    const double* own = shifts(point.own_slot());
    const auto slack = static_cast<double>(point.since - Graph::own_lag(binding));
    for (size_t s = 0; s < width_; ++s) latest_[s] = own[s] - slack;
  }
  const bool device_start = point.is_device_start();
  const double* released = &released_[(*class_of_)[point.context] * width_];
  for (const Edge& edge : point.edges) {
    const Time lag = graph_.lag(point, binding, edge), source_time = point.time - edge.gap;
    const auto slack = static_cast<double>(edge.gap - lag);
    std::copy_n(shifts(edge.slot), width_, arrival_.data());
    grow(arrival_.data(), edge.context, source_time, edge.work);
    if (device_start) {
      const Time latency = lag - (&edge == binding.edge ? binding.idle : 0);
      grow(arrival_.data(), kLaunchDelay, source_time + latency, latency);
    }
    for (size_t s = 0; s < width_; ++s) {
      latest_[s] = std::max(latest_[s], arrival_[s] - slack + (has_own ? released[s] : 0));
    }
  }
  // A wait that began before the window cannot end before it.
  const Time earliest = window_.start - point.time + (device_start ? binding.idle : binding.lag);
  for (double& shift : latest_)
    shift = std::max(shift, static_cast<double>(std::min<Time>(earliest, 0)));
  const int32_t idler = device_start && point.opaque ? kUntraced : kUnexplained;
  grow(latest_.data(), idler, point.time, binding.idle);
  if (!device_start) grow(latest_.data(), point.context, point.time, binding.lag - binding.idle);
  if (point.parts.empty()) return;
  grow_parts(latest_.data(), point, binding.idle ? idler : point.context, binding.lag);
}

std::vector<double> Replay::end_shifts() const {
  std::vector<double> shifts(width_);
  if (traced_end_ == kLongAgo) return shifts;
  const auto tail = static_cast<double>(window_.end - traced_end_);
  for (size_t s = 0; s < width_; ++s) shifts[s] = ends_[s] + tail;
  return shifts;
}

}  // namespace longpole
