#include "cuda/graphs.hpp"

#include <memory>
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
  if (!driver.graph_nodes || !driver.graph_edges || !driver.node_type || !driver.child_graph)
    return {};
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

CUgraph child_of(CUgraphNode node) {
  CUgraphNodeType type;
  CUgraph child = nullptr;
  if (!driver.node_type(node, &type) && type == CU_GRAPH_NODE_TYPE_GRAPH)
    driver.child_graph(node, &child);
  return child;
}

}  // namespace

struct Graphs::Instantiation {
  std::unordered_map<uint64_t, uint64_t> clones;
  std::vector<std::pair<uint32_t, uint32_t>> edges;  // from, to

  // A clone may be cloned again.
  uint64_t last_clone_of(uint64_t id) const {
    for (size_t steps = clones.size(); steps > 0 && clones.contains(id); --steps)
      id = clones.at(id);
    return id;
  }
};

LONGPOLE_THREAD_LOCAL Graphs::Instantiation* Graphs::instantiation_ = nullptr;

void Graphs::begin_instantiation() { delete std::exchange(instantiation_, new Instantiation); }

void Graphs::note_clone(const CUpti_GraphData& clone) {
  if (!instantiation_) return;
  const Unseen unseen;
  const uint64_t original = cupti_id_of(clone.originalNode), copy = cupti_id_of(clone.node);
  if (original != 0 && copy != 0) instantiation_->clones[original] = copy;
}

void Graphs::end_instantiation(CUgraph graph) {
  const std::unique_ptr<Instantiation> instantiation(std::exchange(instantiation_, nullptr));
  if (!graph || !instantiation) return;
  {
    const Unseen unseen;
    add_graph(graph, 0, *instantiation);
  }
  for (const auto& [from, to] : instantiation->edges) {
    state_for_good({.operation = Operation::GRAPH_EDGE, .event = to, .awaited_correlation = from});
  }
}

// The graph's roots follow `entry`. Gives its leaves.
std::vector<uint32_t> Graphs::add_graph(CUgraph graph, uint32_t entry,
                                        Instantiation& instantiation) {
  struct Ends {
    uint32_t first = 0, last = 0;  // they differ for a node that holds a graph
    bool is_root = true, is_leaf = true;
  };
  const Shape shape = shape_of(graph);
  std::unordered_map<CUgraphNode, Ends> ends;
  for (const CUgraphNode node : shape.nodes) {
    Ends& own = ends[node];
    own.first = own.last = add_node(instantiation.last_clone_of(cupti_id_of(node)));
    const CUgraph child = child_of(node);
    const auto leaves =
        child ? add_graph(child, own.first, instantiation) : std::vector<uint32_t>();
    if (!leaves.empty()) own.last = add_node(0);
    for (const uint32_t leaf : leaves) instantiation.edges.emplace_back(leaf, own.last);
  }
  for (size_t edge = 0; edge < shape.from.size(); ++edge) {
    Ends &from = ends[shape.from[edge]], &to = ends[shape.to[edge]];
    from.is_leaf = to.is_root = false;
    instantiation.edges.emplace_back(from.last, to.first);
  }
  std::vector<uint32_t> leaves;
  for (const CUgraphNode node : shape.nodes) {
    if (ends[node].is_root) instantiation.edges.emplace_back(entry, ends[node].first);
    if (ends[node].is_leaf) leaves.push_back(ends[node].last);
  }
  return leaves;
}

uint32_t Graphs::add_node(uint64_t cupti_id) {
  const Locked locked(mutex_);
  if (nodes_.size() >= kMostNodes) older_nodes_ = std::exchange(nodes_, {});
  ++last_node_;
  if (cupti_id != 0) nodes_[cupti_id] = last_node_;
  return last_node_;
}

uint32_t Graphs::node_of(uint64_t cupti_id) {
  if (cupti_id == 0) return 0;
  const Locked locked(mutex_);
  if (const auto known = nodes_.find(cupti_id); known != nodes_.end()) return known->second;
  const auto older = older_nodes_.find(cupti_id);
  return older == older_nodes_.end() ? 0 : nodes_[cupti_id] = older->second;
}

}  // namespace longpole::recorder::cuda
