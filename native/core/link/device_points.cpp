#include "link/device_points.hpp"

#include <algorithm>

namespace longpole {
namespace {

// Sources this far apart leave no doubt about which one an operation waited for.
constexpr Time kClearMargin = 20 * kMicrosecond;
constexpr Time kSlowestTypicalLag = 50 * kMicrosecond;
// From one process's work on a GPU to another's; it takes 135 µs on an H100.
constexpr Time kLongestSwitch = 300 * kMicrosecond;
constexpr size_t kLagSamples = 4096;

Time least_gap(const std::vector<Edge>& edges) {
  return edges.empty() ? kNever : std::ranges::min(edges, {}, &Edge::gap).gap;
}

}  // namespace

// Counts the work under its launcher. Gives its slot.
int32_t DevicePoints::enter(Work& work) {
  work.context = scribe_.enter_whole(work.context, work.span);
  ++running_;
  return work.anchor.place(scribe_, work.span.start, true);
}

DeviceState DevicePoints::activity_of(const SpanRow& work) const {
  return work.kind != Kind::KERNEL                ? DeviceState::COPY
         : scribe_.role(work) == Role::COLLECTIVE ? DeviceState::COMMUNICATION
                                                  : DeviceState::COMPUTING;
}

bool DevicePoints::start_simply(const WorkRef& own) {
  Work& work = *own;
  if (work.launch_slot == kNoSlot || !work.after.empty() || shares_a_gpu_) [[unlikely]]
    return false;
  std::vector<WorkRef>& unpassed = work.stream->unpassed;
  if (unpassed.size() != 1 || !unpassed[0]->ended) [[unlikely]]
    return false;
  const Time time = work.span.start;
  const Source launch{work.launched, work.launch_slot}, before = unpassed[0]->anchor.source();
  if (time - std::max(launch.time, before.time) >= notable_delay() ||
      scribe_.role(work.span) == Role::COLLECTIVE) [[unlikely]] {
    return false;
  }
  if (wants_lags(launch.time >= before.time ? EdgeKind::LAUNCH : EdgeKind::STREAM)) [[unlikely]]
    sample_lag(work_edges(time, launch, before));
  const int32_t out = enter(work);
  scribe_.tape.write_work({work.span, work.row}, work.context, out, activity_of(work.span), launch,
                          before);
  scribe_.slots.release(launch.slot);
  unpassed[0] = own;
  return true;
}

[[gnu::flatten]] void DevicePoints::start(const WorkRef& work, const Thread* early_caller) {
  const SpanRow& span = work->span;
  if (!work->has_stated_order) work->stream = &streams_.of_track(span.track);
  const int32_t out = enter(*work);
  NewPoint start = NewPoint::start_of({span, work->row}, work->context, out, activity_of(span));

  edges_.clear();
  const CallRef call = std::move(work->call);
  const bool has_call = call ? call->is_seen() : work->is_handed_over();
  if (!call && has_call) {
    const Source launch{work->launched, work->launch_slot};
    edges_.push_back(launch.edge_to(span.start, EdgeKind::LAUNCH, Evidence::RECORDED));
    scribe_.slots.release(launch.slot);
  } else if (call && call->handover.placed()) {
    edges_.push_back(call->handover.edge_to(span.start, EdgeKind::LAUNCH, call->evidence));
  } else if (early_caller) {
    ++scribe_.problems.starts_before_launch;
    edges_.push_back({.work = span.start - early_caller->latest(),
                      .slot = early_caller->track,
                      .context = early_caller->context(),
                      .kind = EdgeKind::LAUNCH});
  } else {
    ++(has_call ? scribe_.problems.starts_before_launch : scribe_.problems.missing_launch);
  }
  work->after.empty() && !work->has_stated_order ? follow_stream(work) : follow_sources(work);
  take_turn(*work);
  explain_late_start(*work);
  if (!edges_.empty()) sample_lag(edges_);

  if (scribe_.role(span) == Role::COLLECTIVE) start.early = meet_ranks(*work);
  start.opaque = !host_is_traced_ || (!has_call && least_gap(edges_) > kLongestLatency);
  start.edges = edges_, start.exports = exports_;
  scribe_.tape.write(start);
  exports_.clear();
}

// Gives how long the collective runs before its last rank arrives.
Time DevicePoints::meet_ranks(Work& work) {
  std::vector<Awaited> awaited;
  ports_.add_exports(work.span, exports_), ports_.add_imports(work.span, awaited);
  if (awaited.empty()) return 0;
  work.awaited = std::make_unique<Awaited>(awaited[0]);
  return std::clamp<Time>(work.awaited->time - work.span.start, 0, work.span.dur);
}

void DevicePoints::follow_sources(const WorkRef& work) {
  const Dependencies after = std::exchange(work->after, {});
  if (!work->has_stated_order) follow_stream(work);
  for (const Dependency& dependency : after) add_edge(edges_, dependency, work->span.start);
  if (work->has_stated_order) follow_stated_order(work, after);
}

void DevicePoints::follow_stream(const WorkRef& work) {
  std::vector<WorkRef>& unpassed = work->stream->unpassed;
  if (unpassed.size() == 1 && unpassed[0]->ended) {
    edges_.push_back(
        unpassed[0]->anchor.edge_to(work->span.start, EdgeKind::STREAM, Evidence::IMPLIED));
    unpassed[0] = work;
  } else {
    follow_unpassed(work);
  }
}

// Work that overlaps its predecessor is tied to it start to start and end to end, unless it was
// only just launched, in which case the queue simply let both run.
void DevicePoints::follow_unpassed(const WorkRef& work) {
  const std::vector<WorkRef>& unpassed = work->stream->unpassed;
  const bool just_launched = least_gap(edges_) < kClearMargin;
  for (const WorkRef& before : unpassed) {
    const Dependency order{before, EdgeKind::STREAM, Evidence::IMPLIED};
    const bool barely_overlaps = before->end() <= work->span.start + kRounding;
    const bool leads = before == unpassed.back() && (!just_launched || barely_overlaps);
    if (before->ended || leads) add_edge(edges_, order, work->span.start);
    if (!before->ended && leads && before->end() < work->end()) work->after.push_back(order);
  }
  work->stream->add_unpassed(work);
}

// Such work need not follow what its track shows before it. But the driver may run independent
// branches on one queue, and the trace may have begun after that queue was given work.
void DevicePoints::follow_stated_order(const WorkRef& work, const Dependencies& after) {
  for (const Dependency& dependency : after) {
    const Work& source = *dependency.source;
    if (!source.ended && source.end() < work->end()) work->after.push_back(dependency);
  }
  Stream& shown = streams_.of_track(work->span.track);
  const auto follow_if_it_bound = [&](const WorkRef& before) {
    const Time gap = work->span.start - before->end();
    if (before->ended && gap < kClearMargin && gap + kRounding < least_gap(edges_)) {
      add_edge(edges_, {before, EdgeKind::STREAM, Evidence::IMPLIED}, work->span.start);
    }
  };
  if (const WorkRef before = std::exchange(shown.last_node, work)) follow_if_it_bound(before);
  if (!shown.unpassed.empty()) follow_if_it_bound(shown.unpassed.back());
  if (work->stream == &shown) shown.add_unpassed(work);
}

LastTurn* DevicePoints::shared_gpu(const Work& work) {
  if (!shares_a_gpu_) return nullptr;
  const int32_t track = work.span.track, first = scribe_.rules.sharers[track];
  return first < 0 ? nullptr : &shared_gpus_[pair_key(first, scribe_.rules.devices[track])];
}

// Work follows the other process's on their GPU. If that held it up, so did the switch between
// them.
void DevicePoints::take_turn(const Work& work) {
  const LastTurn* last = shared_gpu(work);
  if (!last || !last->first || last->second == this) return;
  Edge edge = last->first->anchor.edge_to(work.span.start, EdgeKind::EVENT, Evidence::INFERRED);
  if (edge.gap < least_gap(edges_)) {
    edge.work = std::min(edge.gap, kLongestSwitch), edge.context = kLaunchDelay;
    edge.gap -= edge.work;
  }
  edges_.push_back(edge);
}

Time DevicePoints::notable_delay() const { return stated_.waits ? kLargeDelay : 2 * kClearMargin; }

// Work that starts long after all its known sources, and just as other work ends, waited for it.
void DevicePoints::explain_late_start(const Work& work) {
  const Time late = least_gap(edges_);
  if (!last_ended_ || late < notable_delay()) return;
  const Time gap = work.span.start - last_ended_->end();
  const bool is_close = gap <= std::clamp(late / 10, kClearMargin, kLongestLatency);
  const bool could_be_awaited =
      !last_ended_->has_launch() || last_ended_->submitted <= work.submitted;
  if (work.has_launch() ? is_close && could_be_awaited : gap < late) {
    return add_edge(edges_, {last_ended_}, work.span.start);
  }
  // A kernel that fills the GPU lets the next one in as its last blocks finish.
  if (!work.has_launch() || late < kMillisecond || work.span.kind != Kind::KERNEL) return;
  for (const Stream* other : streams_.with_work()) {
    if (other == work.stream || other->device != work.stream->device || other->unpassed.empty())
      continue;
    const WorkRef& filler = other->unpassed.back();
    const Time left = filler->end() - work.span.start;
    if (!filler->ended && filler->span.kind == Kind::KERNEL &&
        left < std::min(kLongestLatency, filler->span.dur / 20)) {
      return add_edge(edges_, {filler}, work.span.start);
    }
  }
}

bool DevicePoints::wants_lags(EdgeKind kind) const {
  return lags_[static_cast<int>(kind)].size() < kLagSamples;
}

void DevicePoints::sample_lag(std::span<const Edge> edges) {
  const Edge& latest = *std::ranges::min_element(edges, {}, &Edge::gap);
  const auto is_close = [&](const Edge& edge) { return edge.gap < latest.gap + kClearMargin; };
  if (wants_lags(latest.kind) && latest.work == 0 && latest.gap <= kSlowestTypicalLag &&
      std::ranges::count_if(edges, is_close) == 1) {
    lags_[static_cast<int>(latest.kind)].push_back(latest.gap);
  }
}

std::array<Time, kEdgeKinds> DevicePoints::typical_lags() {
  std::array<Time, kEdgeKinds> typical;
  typical.fill(3 * kMicrosecond / 2);
  typical[static_cast<int>(EdgeKind::LAUNCH)] = 5 * kMicrosecond;
  for (int kind = 0; kind < kEdgeKinds; ++kind) {
    std::vector<Time>& lags = lags_[kind];
    // Without launches, most gaps in a stream may be the host's.
    const size_t rank = lags.size() / (host_is_traced_ ? 2 : 10);
    std::ranges::nth_element(lags, lags.begin() + rank);
    if (!lags.empty()) typical[kind] = lags[rank];
  }
  return typical;
}

void DevicePoints::write_waiting_end(Work& work) {
  NewPoint end = NewPoint::end_of(work.span, work.context, work.anchor.slot());
  edges_.clear();
  for (const Dependency& dependency : work.after) add_edge(edges_, dependency, end.time);
  if (work.awaited) edges_.push_back(work.awaited->edge_to(end.time));
  end.edges = edges_;
  scribe_.tape.write(end);
  work.after.clear();
}

void DevicePoints::end(WorkRef work) {
  const Time time = work->end();
  if (work->after.empty() && !work->awaited) [[likely]] {
    scribe_.tape.write_work_end(work->span, work->context, work->anchor.slot());
  } else {
    write_waiting_end(*work);
  }
  work->anchor.move_to(time);
  scribe_.may_end_the_run(work->span, work->span.track);
  work->ended = true;
  --running_;
  if (LastTurn* last = shared_gpu(*work)) *last = {work, this};
  last_ended_ = std::move(work);
}

}  // namespace longpole
