#include <nanobind/stl/string.h>

#include "bindings/columns.hpp"
#include "graph/blocked_time.hpp"
#include "graph/device_use.hpp"
#include "graph/listing.hpp"
#include "graph/replay.hpp"
#include "graph/thread_waits.hpp"
#include "graph/walk.hpp"

namespace longpole {
namespace {

Window to_window(const Graph& graph, nb::handle window) {
  Window result{nb::cast<Time>(window.attr("start")), nb::cast<Time>(window.attr("end")),
                to_vector<int64_t>(window.attr("last_spans"))};
  if (result.last_span.size() != graph.process_of.size()) {
    throw std::invalid_argument("the window is of another trace");
  }
  return result;
}

void open_graph(Graph* self, const std::string& path, const nb::dict& blocks, nb::handle refuted,
                nb::handle process_of, nb::handle typical_lags, int32_t slots, int32_t contexts) {
  new (self) Graph{File::open(path),
                   to_rows<TapeBlock>(blocks),
                   to_vector<uint8_t>(refuted),
                   to_vector<int32_t>(process_of),
                   to_vector<Time>(typical_lags),
                   slots,
                   contexts};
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

void advance(Replay& replay, Time until, nb::handle class_of, nb::handle factors,
             nb::handle released) {
  const Changes changes{to_vector<int32_t>(class_of), to_vector<double>(factors),
                        to_vector<uint8_t>(released)};
  unlocked([&] { replay.advance(until, changes); });
}

template <class Sweep>
nb::dict next_batch(Sweep& sweep) {
  return to_columns(unlocked([&] { return sweep.next(); }));
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def("__init__", open_graph)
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
      .def("device_use", use);

  nb::class_<Replay>(module, "Replay")
      .def(
          "__init__",
          [](Replay* self, const Graph& graph, nb::handle window, size_t scenarios, bool inferred) {
            new (self) Replay(graph, to_window(graph, window), scenarios, inferred);
          },
          nb::keep_alive<1, 2>())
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
