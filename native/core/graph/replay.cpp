#include "graph/replay.hpp"

#include <stdexcept>

namespace longpole {

Replay::Replay(const Graph& graph, Window window, size_t scenarios, bool with_inferred,
               Balance balance, bool keeps_path)
    : graph_(graph),
      window_(std::move(window)),
      tapes_(graph, window_.start, window_.end, with_inferred),
      width_(scenarios),
      balance_(std::move(balance)),
      keeps_path_(keeps_path),
      shifts_(graph.slots * width_),
      junctions_(width_),
      arrival_(width_),
      latest_(width_),
      ends_(width_, kMinusInfinity),
      detours_(keeps_path ? graph.blocks.size() : 0) {
  if (scenarios == 0) throw std::invalid_argument("a replay needs a scenario");
  if (keeps_path && !with_inferred) throw std::invalid_argument("a path needs all edges");
}

void Replay::advance(Time until, Changes changes) {
  changes.check(graph_, width_);
  if (!changes_) tapes_.use_sieve(std::make_shared<Sieve>(changes.edited, window_.last_span));
  if (!keeps_path_) stages_.clear();
  changes_ = &stages_.emplace_back(until, std::move(changes)).changes;
  sweep(until);
}

[[gnu::flatten]] void Replay::sweep(Time until) {
  const auto ready = [this](const Point& point) { return is_ready(point); };
  const auto take = [this](const Point& point) { visit(point); };
  const auto take_page = [this](TapeReader& reader, size_t page) { visit_page(reader, page); };
  while (tapes_.step(until, ready, take, take_page)) continue;
}

bool Replay::is_ready(const Point& point) {
  if (skeleton_) return true;
  return std::ranges::all_of(point.edges(), [&](const Edge& edge) {
    return !edge.import || point.junction_time(edge) < window_.start ||
           junctions_.is_reached(*edge.import);
  });
}

void Replay::add_growth(double* shifts, int32_t context, Time time, double work,
                        bool is_long) const {
  const size_t own = changes_->class_at(process_, context);
  const double* factors = &changes_->factors[(2 * own + is_long) * width_];
  each([&](size_t s) { shifts[s] += work * (factors[s] - 1); });
  if (balance_.empty()) return;
  const double evened = work * (balance_.factor(process_, time) - 1);
  const uint8_t* balanced = &changes_->balanced[own * width_];
  each([&](size_t s) { shifts[s] += balanced[s] * evened * factors[s]; });
}

// Scales the `length` before `end`, but for what came before the window.
void Replay::grow(double* shifts, int32_t context, Time end, Time length) const {
  if (!changes_->edited[context]) return;
  const Time work = std::clamp<Time>(end - window_.start, 0, length);
  if (work > 0) add_growth(shifts, context, end, work, length >= kLongStretch);
}

// The whole stretch has grown as `context` does, and its parts grow as their own do instead.
[[gnu::noinline]] void Replay::grow_parts(double* shifts, const Point& point, int32_t context,
                                          Time stretch) const {
  for (const Part& part : point.parts()) {
    if (changes_->class_of[part.context] == changes_->class_of[context]) continue;
    const Time inside = std::clamp<Time>(point.time - part.gap - window_.start, 0, part.length);
    add_growth(shifts, context, point.time, -inside, stretch >= kLongStretch);
    add_growth(shifts, part.context, point.time, inside, stretch >= kLongStretch);
  }
}

void Replay::visit(const Point& point) {
  process_ = graph_.process_of[point.track];
  double* own = shifts(point.own_slot());
  if (point.edges().empty() && point.since != kNoPredecessor && !point.opaque) {
    grow(own, point.context, point.time, point.since);
    if (!point.parts().empty()) grow_parts(own, point, point.context, point.since);
  } else {
    visit_waiting(point);
    each([&](size_t s) { own[s] = latest_[s]; });
  }
  if (point.out != kNoSlot && !point.on_device)
    each([&](size_t s) { shifts(point.out)[s] = own[s]; });
  if (skeleton_) return condense_outputs(point);
  for (const Export& to : point.exports()) junctions_.contribute(to, own);
  if (window_.ends_at(point)) {
    traced_end_ = std::max(traced_end_, point.time);
    const auto early = static_cast<double>(window_.end - point.time);
    if (own[0] - early >= ends_[0]) ending_track_ = point.track;
    each([&](size_t s) { ends_[s] = std::max(ends_[s], own[s] - early); });
  }
}

[[gnu::noinline, gnu::flatten]] void Replay::visit_apart(const Point& point) { visit(point); }

[[gnu::noinline, gnu::flatten]] void Replay::grow_apart(int32_t track, int32_t slot,
                                                        int32_t context, Time end, Time length) {
  process_ = graph_.process_of[track];
  grow(shifts(slot), context, end, length);
}

[[gnu::noinline]] void Replay::condense_outputs(const Point& point) {
  const int32_t slot = point.own_slot();
  if (point.out != kNoSlot && !point.on_device) skeleton_->copy(slot, point.out);
  for (const Export& to : point.exports())
    skeleton_->contribute(to.junction, slot, shifts(slot), to.slack);
  if (window_.ends_at(point))
    skeleton_->contribute(kWindowEnd, slot, shifts(slot), window_.end - point.time);
}

[[gnu::noinline]] void Replay::condense_source(const Point& point, const Edge& edge, double slack) {
  if (!edge.import) return skeleton_->follow(edge.slot, arrival_.data(), slack);
  const Time time = point.junction_time(edge);
  if (time > window_.end) return skeleton_->follow(point.own_slot(), arrival_.data(), slack);
  const int64_t node = time < window_.start ? kUnmoved : edge.import->junction;
  skeleton_->follow_junction(node, std::min<Time>(window_.start - time, 0), arrival_.data(), slack);
}

void Replay::take_source(const Point& point, const Edge& edge) {
  if (!edge.import) return each([&](size_t s) { arrival_[s] = shifts(edge.slot)[s]; });
  if (junctions_.consume(*edge.import, arrival_.data())) return;
  // It precedes the window, or else waits in a circle, and then moves with the point's own track.
  const Time time = point.junction_time(edge);
  const bool stays = time < window_.start || (skeleton_ && time <= window_.end);
  each([&](size_t s) { arrival_[s] = stays ? 0 : shifts(point.own_slot())[s]; });
}

void Replay::visit_waiting(const Point& point) {
  const Binding binding = graph_.bind(point);
  each([&](size_t s) { latest_[s] = binding.is_origin ? 0 : kMinusInfinity; });
  if (binding.is_origin && skeleton_) skeleton_->settle(point.own_slot(), 0);
  if (binding.is_origin) return;
  const bool has_own = point.since != kNoPredecessor;
  if (has_own) {
    const double* own = shifts(point.own_slot());
    const auto slack = static_cast<double>(point.since - Graph::own_lag(binding));
    each([&](size_t s) { latest_[s] = own[s] - slack; });
    if (skeleton_) skeleton_->follow(point.own_slot(), own, slack);
  }
  const bool device_start = point.is_device_start();
  const uint8_t* released =
      &changes_->released[changes_->class_at(process_, point.context) * width_];
  const Edge* holding = nullptr;
  for (const Edge& edge : point.edges()) {
    const Time lag = graph_.lag(point, binding, edge), source_time = point.time - edge.gap;
    const auto slack = static_cast<double>(edge.gap - lag);
    take_source(point, edge);
    grow(arrival_.data(), edge.context, source_time, edge.work);
    if (device_start) {
      const Time latency = lag - (&edge == binding.edge ? binding.idle : 0);
      grow(arrival_.data(), kLaunchDelay, source_time + latency, latency);
    }
    if (has_own || edge.import) {
      each([&](size_t s) { arrival_[s] = released[s] ? kMinusInfinity : arrival_[s]; });
    }
    if (skeleton_) condense_source(point, edge, slack);
    const double ahead = arrival_[0] - slack - latest_[0];
    if (ahead > 0 || (ahead == 0 && &edge == binding.edge)) holding = &edge;
    each([&](size_t s) { latest_[s] = std::max(latest_[s], arrival_[s] - slack); });
  }
  if (keeps_path_ && holding != binding.edge) {
    std::vector<Detour>& detours = detours_[point.block];
    const int32_t place = point.place;
    detours.insert(std::ranges::upper_bound(detours, place, {}, &Detour::point),
                   {place, holding ? static_cast<int32_t>(holding - point.edges().data()) : -1});
  }
  // A wait that began before the window cannot end before it.
  const Time earliest = window_.start - point.time + (device_start ? binding.idle : binding.lag);
  const auto least = static_cast<double>(std::min<Time>(earliest, 0));
  each([&](size_t s) { latest_[s] = std::max(latest_[s], least); });
  if (skeleton_) {
    skeleton_->settle(point.own_slot(), std::min<Time>(earliest, 0));
    std::ranges::fill(latest_, 0);
  }
  const int32_t idler = device_start && point.opaque ? kUntraced : kUnexplained;
  grow(latest_.data(), idler, point.time, binding.idle);
  if (!device_start) grow(latest_.data(), point.context, point.time, binding.lag - binding.idle);
  if (point.parts().empty()) return;
  grow_parts(latest_.data(), point, binding.idle ? idler : point.context, binding.lag);
}

std::vector<double> Replay::end_shifts() const {
  std::vector<double> shifts(width_);
  if (traced_end_ == kLongAgo) return shifts;
  const auto tail = static_cast<double>(window_.end - traced_end_);
  for (size_t s = 0; s < width_; ++s) shifts[s] = ends_[s] + tail;
  return shifts;
}

Window Replay::ending_window() const {
  Window own{window_.start, window_.end, std::vector(window_.last_span.size(), kUnknown)};
  if (ending_track_ >= 0) own.last_span[ending_track_] = window_.last_span[ending_track_];
  return own;
}

Binding Replay::bind(const Point& point) const {
  const Binding traced = graph_.bind(point);
  if (point.edges().empty()) return traced;
  const std::vector<Detour>& detours = detours_.at(point.block);
  const int32_t place = point.place;
  const auto detour = std::ranges::lower_bound(detours, place, {}, &Detour::point);
  if (detour == detours.end() || detour->point != place) return traced;
  if (detour->edge < 0) return {nullptr, Graph::own_lag(traced), traced.idle};
  const Edge& edge = point.edges()[detour->edge];
  const Time idle_after = point.is_device_start() ? traced.idle : 0;
  return {&edge, graph_.lag(point, traced, edge) + idle_after, traced.idle};
}

double Replay::factor(int32_t process, int32_t context, Time time, bool is_long) const {
  const auto stage = std::ranges::lower_bound(stages_, time, {}, &Stage::until);
  const Changes& changes = (stage == stages_.end() ? stages_.back() : *stage).changes;
  const size_t own = changes.class_at(process, context);
  const double evened = changes.balanced[own * width_] ? balance_.factor(process, time) : 1;
  return changes.factors[(2 * own + is_long) * width_] * evened;
}

}  // namespace longpole
