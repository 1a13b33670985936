#include "graph/blocked_time.hpp"

#include <ranges>

#include "util/flat_map.hpp"

namespace longpole {
namespace {

// A wait that has been followed back as far as `now`, and began at `from`.
struct Waiter {
  int32_t context;
  Time from;
  Time now;

  Time left() const { return now - from; }
};

class Sweep {
 public:
  Sweep(const Graph& graph, Time start, Time end)
      : graph_(graph), start_(start), end_(end), waiters_(graph.slots) {}

  void visit(const Point& point) {
    if (point.on_device) return pass_on(point);
    // A wait that leads to a launch on another thread is followed no further.
    for (const int32_t slot : {point.own_slot(), point.out}) {
      if (slot != kNoSlot && !waiters_[slot].empty()) give_up(slot);
    }
    if (point.edges().empty() || point.since == kNoPredecessor) return;
    const Edge* edge = graph_.bind(point).edge;
    if (!edge || edge->import || is_between_threads(edge->kind)) return;
    Waiter waiter{point.context, std::max(point.time - point.since, start_),
                  point.time - edge->gap};
    if (waiter.from >= end_) return;
    charge(waiter, edge->context, edge->work);
    if (waiter.left() > 0) waiters_[edge->slot].push_back(waiter);
  }

  std::vector<BlockedTime> finish() {
    for (int32_t slot = 0; slot < graph_.slots; ++slot) give_up(slot);
    std::vector<BlockedTime> rows;
    rows_.for_each([&](uint64_t, const BlockedTime& row) { rows.push_back(row); });
    return rows;
  }

 private:
  void pass_on(const Point& point) {
    if (point.out == kNoSlot || waiters_[point.out].empty()) return;
    const Binding binding = graph_.bind(point);
    if (binding.is_origin) return give_up(point.out);
    const Edge* edge = binding.edge;
    passing_.clear();
    passing_.swap(waiters_[point.out]);
    for (Waiter& waiter : passing_) {
      // A collective kernel that waits for another rank holds the call all the same.
      const Time own = edge && edge->import ? waiter.left() : binding.lag;
      charge(waiter, point.is_device_start() ? kLaunchDelay : point.context, own);
      if (edge) charge(waiter, edge->context, edge->work);
      if (waiter.left() > 0) waiters_[edge ? edge->slot : point.out].push_back(waiter);
    }
  }

  void give_up(int32_t slot) {
    for (Waiter& waiter : waiters_[slot]) charge(waiter, kLaunchDelay, waiter.left());
    waiters_[slot].clear();
  }

  void charge(Waiter& waiter, int32_t awaited, Time ns) {
    const Time until = std::min(waiter.now, end_);
    waiter.now = std::max(waiter.now - ns, waiter.from);
    if (until <= waiter.now) return;
    BlockedTime& row = rows_[pair_key(waiter.context, awaited)];
    row = {waiter.context, awaited, row.ns + until - waiter.now};
  }

  const Graph& graph_;
  Time start_, end_;
  std::vector<std::vector<Waiter>> waiters_;  // by slot
  std::vector<Waiter> passing_;
  FlatMap<BlockedTime> rows_;
};

}  // namespace

std::vector<BlockedTime> blocked_time(const Graph& graph, Time start, Time end, Time reach) {
  Sweep sweep(graph, start, end);
  TapeReader reader = graph.reader();
  reader.skim();
  for (int32_t tape = 0; tape < graph.tapes; ++tape) {
    for (const TapeBlock& block : graph.blocks_in(tape, start, reach) | std::views::reverse) {
      reader.each_point<Direction::BACKWARD>(block, [&](const Point& point) {
        if (point.time >= start && point.time <= reach) sweep.visit(point);
      });
    }
  }
  return sweep.finish();
}

}  // namespace longpole
