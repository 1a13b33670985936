#pragma once

#include <vector>

#include "link/recent_map.hpp"
#include "link/work.hpp"

namespace longpole {

// The edges that a recording states between the nodes of its CUDA or HIP graphs.
class GraphEdges {
 public:
  // A root follows node 0.
  void add(int64_t node, int64_t follows) {
    std::vector<int64_t>& known = predecessors_[node];
    if (follows > 0) known.push_back(follows);
  }

  bool knows(int64_t node) { return predecessors_.find(node) != nullptr; }

  // Finds the sources of one launch's work, which is given in order of its start.
  class Launch {
   public:
    explicit Launch(GraphEdges& edges) : edges_(edges) {}

    // The earlier work that the next follows, by its place in that order. Edges pass through nodes
    // that ran nothing.
    const std::vector<size_t>& sources_of_next(int64_t node) {
      sources_.clear();
      ahead_.clear();
      follow(node);
      for (size_t steps = 0; !ahead_.empty() && steps < kMostSteps; ++steps) {
        const int64_t earlier = ahead_.back();
        ahead_.pop_back();
        Seen& seen = seen_[earlier];
        if (std::exchange(seen.last_reached_by, next_) == next_) continue;
        seen.work == kNone ? follow(earlier) : sources_.push_back(seen.work);
      }
      seen_[node].work = next_++;
      return sources_;
    }

   private:
    static constexpr size_t kNone = -1, kMostSteps = 1 << 12;
    struct Seen {
      size_t work = kNone, last_reached_by = kNone;
    };

    void follow(int64_t node) {
      if (const auto* nodes = edges_.predecessors_.find(node)) {
        ahead_.insert(ahead_.end(), nodes->begin(), nodes->end());
      }
    }

    GraphEdges& edges_;
    FlatMap<Seen> seen_;
    std::vector<int64_t> ahead_;
    std::vector<size_t> sources_;
    size_t next_ = 0;
  };

 private:
  // No record says that a graph is gone.
  RecentMap<std::vector<int64_t>> predecessors_{1 << 20};
};

}  // namespace longpole
