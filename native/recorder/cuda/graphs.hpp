#pragma once

#include <unordered_map>

#include "core/recorder.hpp"
#include "cuda/libraries.hpp"

namespace longpole::recorder::cuda {

// Writes the edges of each graph that is instantiated. What runs is a copy of the graph, so its
// nodes are followed from the original as CUPTI reports them cloned.
class Graphs {
 public:
  // All three on the thread that instantiates.
  void begin_instantiation();
  void note_clone(const CUpti_GraphData& clone);
  // `graph` is null if it failed.
  void end_instantiation(CUgraph graph);

  // Our id for a node of which CUPTI gives its own, or 0.
  uint32_t node_of(uint64_t cupti_id);

 private:
  using Clones = std::unordered_map<uint64_t, uint64_t>;  // CUPTI's ids, by the original's
  using Edges = std::vector<std::pair<uint32_t, uint32_t>>;

  Edges edges_of(CUgraph graph, Clones& clones);
  uint32_t add_node(uint64_t cupti_id);

  static LONGPOLE_THREAD_LOCAL Clones* clones_;

  std::mutex mutex_;
  uint32_t last_node_ = 0;
  // Records come after their graph is destroyed, so nodes are forgotten only by long disuse.
  std::unordered_map<uint64_t, uint32_t> nodes_, older_nodes_;
};

}  // namespace longpole::recorder::cuda
