#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings/columns.hpp"
#include "collect/collector.hpp"

namespace longpole {
namespace {

template <class Row>
void add_rows(Collector& collector, const nb::dict& columns) {
  const std::vector<Row> rows = to_rows<Row>(columns);
  nb::gil_scoped_release release;
  for (const Row& row : rows) collector.add(row);
}

template <auto drain>
nb::dict drain_rows(Collector& collector, size_t most) {
  return to_columns(unlocked([&] { return (collector.*drain)(most); }));
}

nb::list texts(const Interner& names) {
  nb::list texts;
  for (const std::string& text : names.texts()) {
    texts.append(nb::steal(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace")));
  }
  return texts;
}

}  // namespace

void bind_collect(nb::module_& module) {
  nb::class_<Interner>(module, "Names")
      .def(nb::init())
      .def("id", &Interner::id)
      .def("texts", texts);

  nb::class_<Collector>(module, "Collector")
      .def(nb::init<std::shared_ptr<Interner>, const std::string&, size_t, int64_t>())
      .def("next_id", &Collector::next_id)
      .def("reserve_ids", &Collector::reserve_ids)
      .def("problems", [](Collector& self) { return self.problems(); })
      .def("add_spans", add_rows<SpanRow>)
      .def("add_operations", add_rows<OperationRow>)
      .def("add_instants", add_rows<InstantRow>)
      .def("add_counters", add_rows<CounterRow>)
      .def("close", [](Collector& self, size_t tracks,
                       Time time_base) { return to_columns(self.close(tracks, time_base)); })
      .def("drain_spans", drain_rows<&Collector::drain_spans>)
      .def("drain_operations", drain_rows<&Collector::drain_operations>)
      .def("drain_instants", drain_rows<&Collector::drain_instants>)
      .def("drain_counters", drain_rows<&Collector::drain_counters>);
}

}  // namespace longpole
