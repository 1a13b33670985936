// The part of StreamRules that needs what only a recording states.

#include <algorithm>

#include "link/stream_rules.hpp"

namespace longpole {
namespace {

// Of a wide join, those that started last.
constexpr size_t kMostSources = 256;
constexpr size_t kMostCallbacks = 256;
// A stall with fewer launches outstanding is not for their number.
constexpr int64_t kShallowestQueue = 128;

// Along one track, a graph's edges are its stream's order.
EdgeKind order_between(const Work& source, int32_t track) {
  return source.node != 0 && source.span.track != track ? EdgeKind::GRAPH : EdgeKind::STREAM;
}

}  // namespace

void StreamRules::learn(const OperationRow& statement) {
  if (statement.operation == Operation::GRAPH_EDGE) {
    graph_edges_.add(statement.event, statement.awaited_correlation);
  } else if (Stream* stream = streams_.of_key(statement.stream)) {
    stream->is_blocking = statement.event == 1;
  }
}

// Null where the call does not say. A stream that has no track is taken to be on the device that
// was last used.
Stream* StreamRules::stream_of(const Call& call) {
  Stream* stream = streams_.of_key(call.stream);
  if (!stated_.waits || !stream || stream->device >= 0 || streams_.with_work().empty())
    return stream;
  stream->device = (recent_.empty() ? streams_.with_work() : recent_)[0]->device;
  if (stream->is_blocking == true) streams_.use(*stream);
  return stream;
}

// Whether the call's stream and the graph's edges order this work, wherever its tracks put it.
bool StreamRules::has_stated_order(const std::vector<WorkRef>& works, const Stream& home) {
  if (works.size() == 1 && works[0]->stream != &home) return true;
  return std::ranges::all_of(works, [&](const WorkRef& work) {
    return work->node != 0 && graph_edges_.knows(work->node);
  });
}

// Roots wait for what the stream held, and its later work waits for the leaves.
void StreamRules::link_nodes(const std::vector<WorkRef>& nodes, Stream& home) {
  const Dependencies entry = std::exchange(nodes.front()->after, {});
  const Dependencies before = home.tail(EdgeKind::STREAM, Evidence::IMPLIED);
  std::vector<bool> is_leaf(nodes.size(), true);
  GraphEdges::Launch launch(graph_edges_);
  std::vector<size_t> sources;
  for (const WorkRef& node : nodes) {
    sources = launch.sources_of_next(node->node);
    std::ranges::sort(sources, std::greater());
    if (sources.empty()) {
      node->after = entry;
      for (const Dependency& last : before) {
        const bool crosses = node->node != 0 && last.source->span.track != node->span.track;
        node->after.push_back({last.source, crosses ? EdgeKind::GRAPH : last.kind, last.evidence});
      }
    }
    for (const size_t source : sources) {
      is_leaf[source] = false;
      if (node->after.size() == kMostSources) continue;
      node->after.push_back(
          {nodes[source], order_between(*nodes[source], node->span.track), Evidence::RECORDED});
    }
  }
  home.last = nullptr;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (!is_leaf[index]) continue;
    const WorkRef& leaf = nodes[index];
    home.hold({leaf, order_between(*leaf, home.track), Evidence::IMPLIED});
    if (!home.last || leaf->end() >= home.last->end()) home.last = leaf;
  }
  home.longest = home.last;
  streams_.use(home);
}

// Gives the evidence that a launch waited for the work that `finished` last, if it did.
std::optional<Evidence> StreamRules::stated_stall(Stream& stream, const SpanRow& span,
                                                  bool found_full, const Work& finished,
                                                  int64_t queued_at_start) {
  if (found_full) {
    if (!stream.depth_is_stated && queued_at_start >= kShallowestQueue) {
      stream.depth = queued_at_start, stream.depth_is_stated = true;
    }
    return Evidence::RECORDED;
  }
  const bool was_full = stream.depth_is_stated && queued_at_start >= stream.depth;
  if (was_full && finished.end() > span.start) return Evidence::IMPLIED;
  return std::nullopt;
}

void StreamRules::queue_callback(const Call& call) {
  Stream* stream = stream_of(call);
  if (stream) queue_marker(*stream);
  if (!stream && recent_.empty()) return;
  const Dependencies tail =
      (stream ? stream : recent_[0])->tail(EdgeKind::SYNC, Evidence::INFERRED);
  if (tail.empty()) return;
  if (called_back_.size() == kMostCallbacks) called_back_.pop_front();
  called_back_.push_back(
      std::ranges::max(tail, {}, [](auto& each) { return each.source->end(); }).source);
}

WorkRef StreamRules::last_called_back(Time time) {
  std::erase_if(called_back_,
                [&](const WorkRef& work) { return work->end() < time - kLargeDelay; });
  WorkRef last;
  for (const WorkRef& work : called_back_) {
    if (work->ended && (!last || work->end() > last->end())) last = work;
  }
  return last;
}

Dependencies StreamRules::found_done(const Call& query) {
  Dependencies done;
  if (query.event != kUnknown) {
    find_recorded(query, done);
  } else if (const Stream* stream = streams_.of_key(query.stream)) {
    done = awaited_in(*stream, Evidence::RECORDED);
  }
  return done;
}

}  // namespace longpole
