#pragma once

#include "graph/graph.hpp"

namespace longpole {

// A page's points, each with the one that held it up. It is several times quicker to make and to
// follow than the points themselves are. The page must meet no other tape.
class BindingTree {
 public:
  enum class Sort : uint8_t { PLAIN, WORK, OTHER };
  struct Node {
    Time time;
    Time lag;  // after its source; for OTHER, the number of its point
    int32_t track, context;
    int32_t slot;     // of its source
    uint32_t source;  // the stamp of that, if it is on this page
    Sort sort;
  };

  explicit BindingTree(const Graph& graph) : graph_(graph) {}

  void grow(TapeReader& reader, size_t page, size_t points) {
    if (stamps_.empty() || end_ > INT32_MAX) stamps_.assign(graph_.slots, 0), end_ = 1;
    hold_at_least(nodes_, points), others_.clear();
    first_ = end_;
    end_ = reader.decode(page, Growing{this, nodes_.data(), stamps_.data(), first_}).stamp;
  }

  // These give null for one that lies before the page.
  const Node* last_in(int32_t slot) const { return stamped(stamps_[slot]); }
  const Node* source_of(const Node& node) const { return stamped(node.source); }

  const Point& point_of(const Node& other) const { return others_[other.lag]; }

 private:
  struct Growing {
    BindingTree* tree;
    Node* next;
    uint32_t* stamps;
    uint32_t stamp;

    void add(const Point& point, Sort sort, Time lag, int32_t slot) {
      *next++ = {point.time, lag, point.track, point.context, slot, stamps[slot], sort};
      stamps[point.own_slot()] = stamp;
      if (!point.on_device && point.out != kNoSlot) stamps[point.out] = stamp;
      ++stamp;
    }

    void take_plain(const Point& point) { add(point, Sort::PLAIN, point.since, point.own_slot()); }

    bool takes_work(const Point& point, Source launch, Source before) {
      const WorkLateness late = tree->graph_.lateness(point, launch, before);
      if (!late.is_explained()) return false;
      const int32_t slot = late.launch_binds() ? launch.slot : before.slot;
      const Time time = late.launch_binds() ? launch.time : before.time;
      return add(point, Sort::WORK, point.time - time, slot), true;
    }

    void take(const Point& point) {
      const Time number = tree->others_.size();
      add(point, Sort::OTHER, number, tree->keep(Point(point)));
    }
  };

  // Gives the slot of its source.
  [[gnu::noinline]] int32_t keep(const Point& point) {
    const Edge* edge = graph_.bind(others_.emplace_back(point)).edge;
    return edge ? edge->slot : point.own_slot();
  }

  const Node* stamped(uint32_t stamp) const {
    return stamp < first_ ? nullptr : nodes_.data() + (stamp - first_);
  }

  const Graph& graph_;
  std::vector<Node> nodes_;
  std::vector<Point> others_;
  // By slot: the node that last filled it. They are numbered on from page to page, so that nothing
  // needs clearing.
  std::vector<uint32_t> stamps_;
  uint32_t first_ = 0, end_ = 0;
};

}  // namespace longpole
