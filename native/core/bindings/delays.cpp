#include <ranges>

#include "bindings/columns.hpp"
#include "delays/activity.hpp"
#include "delays/costs.hpp"

namespace longpole {
namespace {

// It lasts as long as the columns do, since nothing is converted.
template <class Type>
std::span<const Type> view(nb::handle columns, const char* name) {
  const auto column = nb::cast<InArray<Type>>(columns[name], false);
  return {column.data(), column.size()};
}

nb::dict sweep(const Graph& graph, int32_t tape, const nb::dict& given, const nb::dict& py_waits,
               Time horizon, Time start, Time end, Time bin) {
  const auto by_context = view<uint8_t>(given, "activities");
  if (std::ssize(by_context) != graph.contexts || bin <= 0) {
    throw std::invalid_argument("the sweep does not fit the graph");
  }
  const auto waits = to_rows<RankWait>(py_waits);
  const auto all = graph.blocks_in(tape, kLongAgo, kNever);
  StretchSweep stretch_sweep(graph, to_vector<int64_t>(given["calls"]), waits,
                             to_vector<Time>(given["cuts"]), all.empty() ? 0 : all.front().first);
  ActivitySweep activity_sweep(graph, by_context, waits, start, end, bin);
  auto [tree, activities] = unlocked([&] {
    TapeReader reader = graph.reader();
    for (const TapeBlock& block : graph.blocks_in(tape, horizon, kNever) | std::views::reverse) {
      reader.each_point<Direction::BACKWARD>(block, [&](const Point& point) {
        stretch_sweep.visit(point), activity_sweep.visit(point);
      });
    }
    return std::pair(stretch_sweep.finish(), activity_sweep.finish());
  });

  nb::dict stretches, found;
  stretches["end"] = to_array(std::move(tree.end));
  stretches["parent"] = to_array(std::move(tree.parent));
  stretches["offset"] = to_array(std::move(tree.offset));
  stretches["profiles"] = to_array(std::move(tree.profiles));
  stretches["context"] = to_array(std::move(tree.contexts));
  found["stretches"] = stretches;
  found["before_call"] = to_array(std::move(tree.before_call));
  found["wait_contexts"] = to_array(std::move(tree.wait_contexts));
  found["processes"] = to_array(std::move(activities.processes));
  found["activity"] = to_array(std::move(activities.ns));
  found["times"] = to_columns(activities.times);
  return found;
}

nb::dict costs(const nb::list& py_trees, const nb::list& py_waits, int32_t edge_context,
               Time horizon, Time start, Time end) {
  std::vector<Tree> trees;
  for (const nb::handle each : py_trees) {
    trees.push_back({view<Time>(each, "end"), view<int32_t>(each, "parent"),
                     view<int64_t>(each, "offset"), view<uint8_t>(each, "profiles"),
                     view<int32_t>(each, "context")});
  }
  std::vector<TreeWaits> waits;
  for (const nb::handle each : py_waits) {
    const auto numbers = [&](const char* name) { return view<int32_t>(each, name); };
    waits.push_back({view<Time>(each, "enter"), view<Time>(each, "until"), numbers("process"),
                     numbers("stretch"), numbers("other_process"), numbers("other_tree"),
                     numbers("other_stretch"), numbers("series"), view<uint8_t>(each, "state"),
                     view<uint8_t>(each, "at_edge")});
  }
  const std::vector<Blame> blames = unlocked(
      [&] { return delay_costs(std::move(trees), waits, edge_context, horizon, start, end); });
  std::vector<double> by_state;
  for (const Blame& blame : blames) {
    by_state.insert(by_state.end(), blame.costs.begin(), blame.costs.end());
  }
  nb::dict columns = to_columns(blames);
  columns["costs"] = to_array(std::move(by_state));
  return columns;
}

}  // namespace

void bind_delays(nb::module_& module) {
  module.def("sweep", sweep);
  module.def("costs", costs);
}

}  // namespace longpole
