#include "cuda/graphs.hpp"

#include <algorithm>
#include <memory>
#include <unordered_set>
#include <utility>

namespace longpole::recorder::cuda {
namespace {

constexpr size_t kMostNodes = 1 << 19;

struct Shape {
  std::vector<CUgraphNode> nodes, from, to;
};

// Empty if the driver will not say.
Shape shape_of(CUgraph graph) {
  Shape shape;
  size_t nodes = 0, edges = 0;
  std::vector<CUgraphEdgeData> data;
  // The older call refuses a graph whose edges carry data.
  const auto get_edges = [&](CUgraphNode* from, CUgraphNode* to) {
    return driver.graph_edges_with_data
               ? driver.graph_edges_with_data(graph, from, to, from ? data.data() : nullptr, &edges)
               : driver.graph_edges(graph, from, to, &edges);
  };
  if (!driver.graph_nodes || !driver.graph_edges || !driver.node_type) return {};
  if (driver.graph_nodes(graph, nullptr, &nodes) || get_edges(nullptr, nullptr)) return {};
  shape.nodes.resize(nodes), shape.from.resize(edges), shape.to.resize(edges), data.resize(edges);
  if (nodes > 0 && driver.graph_nodes(graph, shape.nodes.data(), &nodes)) return {};
  if (edges > 0 && get_edges(shape.from.data(), shape.to.data())) return {};
  return shape;
}

uint64_t cupti_id_of(CUgraphNode node) {
  uint64_t id = 0;
  return cupti.cuptiGetGraphNodeId(node, &id) == CUPTI_SUCCESS ? id : 0;
}

// The driver gives the nodes of an inner graph new ids, and CUPTI does not say which.
bool holds_a_graph(CUgraphNode node) {
  CUgraphNodeType type;
  return driver.node_type(node, &type) != CUDA_SUCCESS || type == CU_GRAPH_NODE_TYPE_GRAPH ||
         type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
}

}  // namespace

LONGPOLE_THREAD_LOCAL Graphs::Clones* Graphs::clones_ = nullptr;

void Graphs::begin_instantiation() { delete std::exchange(clones_, new Clones); }

void Graphs::note_clone(const CUpti_GraphData& clone) {
  if (!clones_) return;
  const Unseen unseen;
  (*clones_)[cupti_id_of(clone.originalNode)] = cupti_id_of(clone.node);
}

void Graphs::end_instantiation(CUgraph graph) {
  const std::unique_ptr<Clones> clones(std::exchange(clones_, nullptr));
  if (!graph || !clones) return;
  for (const auto& [from, to] : edges_of(graph, *clones)) {
    state_for_good({.operation = Operation::GRAPH_EDGE, .event = to, .awaited_correlation = from});
  }
}

// A root follows node 0. Unless every node can be followed there are no edges, and the wait rules
// infer them.
Graphs::Edges Graphs::edges_of(CUgraph graph, Clones& clones) {
  const Unseen unseen;
  const Shape shape = shape_of(graph);
  const auto is_lost = [&](CUgraphNode node) {
    return holds_a_graph(node) || clones[cupti_id_of(node)] == 0;
  };
  if (std::ranges::any_of(shape.nodes, is_lost)) return {};
  std::unordered_map<CUgraphNode, uint32_t> ids;
  for (const CUgraphNode node : shape.nodes) ids[node] = add_node(clones[cupti_id_of(node)]);
  Edges edges;
  const std::unordered_set<CUgraphNode> followers(shape.to.begin(), shape.to.end());
  for (const CUgraphNode node : shape.nodes) {
    if (!followers.contains(node)) edges.emplace_back(0, ids[node]);
  }
  for (size_t edge = 0; edge < shape.from.size(); ++edge) {
    edges.emplace_back(ids[shape.from[edge]], ids[shape.to[edge]]);
  }
  return edges;
}

uint32_t Graphs::add_node(uint64_t cupti_id) {
  const Locked locked(mutex_);
  if (nodes_.size() >= kMostNodes) older_nodes_ = std::exchange(nodes_, {});
  return nodes_[cupti_id] = ++last_node_;
}

uint32_t Graphs::node_of(uint64_t cupti_id) {
  if (cupti_id == 0) return 0;
  const Locked locked(mutex_);
  if (const auto known = nodes_.find(cupti_id); known != nodes_.end()) return known->second;
  const auto older = older_nodes_.find(cupti_id);
  return older == older_nodes_.end() ? 0 : nodes_[cupti_id] = older->second;
}

}  // namespace longpole::recorder::cuda
