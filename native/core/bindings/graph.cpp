#include <nanobind/stl/string.h>

#include "bindings/columns.hpp"
#include "graph/blocked_time.hpp"
#include "graph/device_use.hpp"
#include "graph/listing.hpp"
#include "graph/replay.hpp"
#include "graph/thread_waits.hpp"
#include "graph/walk.hpp"

namespace longpole {

Window to_window(const Graph& graph, nb::handle window) {
  Window result{nb::cast<Time>(window.attr("start")), nb::cast<Time>(window.attr("end")),
                to_vector<int64_t>(window.attr("last_spans"))};
  if (result.last_span.size() != graph.process_of.size()) {
    throw std::invalid_argument("the window is of another trace");
  }
  return result;
}

namespace {

BlockInput to_input(nb::handle found) {
  // An array takes the interpreter's lock by itself when it goes.
  const auto arrays = std::make_shared<std::vector<nb::ndarray<nb::ro>>>();
  const auto view = [&]<class Type>(nb::handle array, std::span<const Type>& values) {
    const auto own = nb::cast<InArray<Type>>(array);
    arrays->emplace_back(own);
    values = {own.data(), own.size()};
  };
  BlockInput input{.owner = arrays};
  view(found[0], input.bytes);
  for (const nb::handle pieces : nb::object(found[1])) {
    std::vector<SpanColumns>& own = input.rows.emplace_back();
    for (const nb::handle columns : pieces) {
      SpanColumns& rows = own.emplace_back();
      view(columns["id"], rows.id), view(columns["start"], rows.start);
      view(columns["dur"], rows.dur);
    }
  }
  return input;
}

Shard to_shard(nb::handle given) {
  const auto fetch = [begin = nb::object(given[1])](const TapeBlock& block) -> Fetching {
    nb::gil_scoped_acquire acquire;
    const std::shared_ptr<PyObject> future(
        begin(block.offset, block.packed_bytes, block.bytes).release().ptr(), [](PyObject* own) {
          nb::gil_scoped_acquire acquire;
          Py_DECREF(own);
        });
    return [future] {
      nb::gil_scoped_acquire acquire;
      return to_input(nb::handle(future.get()).attr("result")());
    };
  };
  return {std::make_shared<File>(File::open(nb::cast<std::string>(given[0]))), fetch,
          to_vector<uint8_t>(given[2]), to_vector<int32_t>(given[3]), nb::cast<int32_t>(given[4])};
}

void open_graph(Graph* self, const nb::list& py_shards, const nb::dict& blocks,
                nb::handle process_of, nb::handle py_tape_of, nb::handle typical_lags,
                int32_t slots, int32_t contexts, int32_t blocks_ahead, int32_t walkers) {
  std::vector<Shard> shards;
  for (const nb::handle shard : py_shards) shards.push_back(to_shard(shard));
  auto tape_of = to_vector<int32_t>(py_tape_of);
  const int32_t tapes = tape_of.empty() ? 0 : std::ranges::max(tape_of) + 1;
  new (self) Graph{std::move(shards),
                   to_rows<TapeBlock>(blocks),
                   to_vector<int32_t>(process_of),
                   std::move(tape_of),
                   to_vector<Time>(typical_lags),
                   tapes,
                   slots,
                   contexts,
                   blocks_ahead,
                   walkers};
}

int64_t sum_blocks(const Graph& graph, Time start, Time end, auto TapeBlock::* member) {
  int64_t sum = 0;
  for (int32_t tape = 0; tape < graph.tapes; ++tape) {
    for (const TapeBlock& block : graph.blocks_in(tape, start, end)) sum += block.*member;
  }
  return sum;
}

nb::tuple walk(const Graph& graph, nb::handle py_window, uint8_t from, size_t most_legs) {
  const Window window = to_window(graph, py_window);
  const Walk walk = unlocked([&] { return walk_back(graph, window, Side(from), most_legs); });
  return nb::make_tuple(to_columns(walk.charges), to_columns(walk.legs), walk.inferred_ns);
}

nb::tuple use(const Graph& graph, Time start, Time end, nb::handle py_device_of) {
  const auto device_of = to_vector<int32_t>(py_device_of);
  const DeviceUse use = unlocked([&] { return device_use(graph, start, end, device_of); });
  return nb::make_tuple(to_array(use.states), to_array(use.time), to_array(use.count));
}

void open_replay(Replay* self, const Graph& graph, nb::handle window, size_t scenarios,
                 bool with_inferred, const nb::dict& phases, bool keeps_path) {
  new (self) Replay(graph, to_window(graph, window), scenarios, with_inferred,
                    Balance(to_rows<Phase>(phases)), keeps_path);
}

void advance(Replay& replay, Time until, nb::handle given) {
  Changes changes{
      to_vector<int32_t>(given.attr("class_of")), to_vector<int32_t>(given.attr("first_class_of")),
      to_vector<double>(given.attr("factors")),   to_vector<uint8_t>(given.attr("released")),
      to_vector<uint8_t>(given.attr("balanced")), to_vector<uint8_t>(given.attr("edited"))};
  unlocked([&] { replay.advance(until, std::move(changes)); });
}

template <class Sweep>
nb::dict next_batch(Sweep& sweep) {
  return to_columns(unlocked([&] { return sweep.next(); }));
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def("__init__", open_graph)
      .def("points_read", [](const Graph& graph) { return graph.points_read.load(); })
      .def("points_in", [](const Graph& graph, Time start,
                           Time end) { return sum_blocks(graph, start, end, &TapeBlock::points); })
      .def("has_inferred",
           [](const Graph& graph, Time start, Time end) {
             return sum_blocks(graph, start, end, &TapeBlock::has_inferred) > 0;
           })
      .def("walk", walk)
      .def("list_path",
           [](const Graph& graph, nb::handle window, nb::callable take) {
             list_path(graph, to_window(graph, window),
                       [&](const std::vector<Piece>& pieces) { take(to_columns(pieces)); });
           })
      .def("blocked_time",
           [](const Graph& graph, Time start, Time end, Time reach) {
             return to_columns(unlocked([&] { return blocked_time(graph, start, end, reach); }));
           })
      .def("thread_waits",
           [](const Graph& graph, Time start, Time end) {
             return to_columns(unlocked([&] { return thread_waits(graph, start, end); }));
           })
      .def("walk_replayed",
           [](const Graph& graph, const Replay& replay) {
             return to_columns(unlocked([&] { return walk_replayed(graph, replay); }).charges);
           })
      .def("device_use", use);

  nb::class_<Replay>(module, "Replay")
      .def("__init__", open_replay, nb::keep_alive<1, 2>())
      .def("advance", advance)
      .def("end_shifts", [](const Replay& self) { return to_array(self.end_shifts()); });

  nb::class_<SlackSweep>(module, "SlackSweep")
      .def(
          "__init__",
          [](SlackSweep* self, const Graph& graph, nb::handle window) {
            new (self) SlackSweep(graph, to_window(graph, window));
          },
          nb::keep_alive<1, 2>())
      .def("next", next_batch<SlackSweep>);

  nb::class_<EdgeSweep>(module, "EdgeSweep")
      .def(nb::init<const Graph&>(), nb::keep_alive<1, 2>())
      .def("next", next_batch<EdgeSweep>);
}

}  // namespace longpole
