#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <deque>

#include "bindings/columns.hpp"
#include "link/linker.hpp"
#include "link/merged_contexts.hpp"

namespace longpole {
namespace {

// The arrays of each feed's latest batch. They are let go of under the interpreter's lock.
using HeldColumns = std::deque<std::vector<nb::ndarray<nb::ro>>>;

template <class Row>
typename Feed<Row>::Batch to_batch(const nb::dict& columns, HeldColumns::value_type& held) {
  typename Feed<Row>::Batch batch{.rows = nb::len(nb::object(columns["start"]))};
  held.clear();
  each_field<Row>([&]<class Type>(size_t field, Type Row::*) {
    const char* name =
        std::apply([](auto... each) { return std::array{each.name...}; }, Row::fields())[field];
    const auto column = nb::cast<InArray<Stored<Type>>>(columns[name]);
    if (column.size() != batch.rows) throw std::invalid_argument("columns differ in length");
    batch.columns[field] = held.emplace_back(column).data();
    if (name == std::string_view("start"))
      batch.starts = static_cast<const Time*>(batch.columns[field]);
  });
  return batch;
}

// The linker runs without the interpreter's lock, and takes it for each batch. The caller keeps
// the iterator alive.
template <class Row>
Feed<Row> feed(nb::handle batches, HeldColumns& held) {
  return Feed<Row>([batches, &own = held.emplace_back()]() -> typename Feed<Row>::Batch {
    nb::gil_scoped_acquire acquire;
    for (;;) {
      const nb::object columns = nb::steal(PyIter_Next(batches.ptr()));
      if (PyErr_Occurred()) throw nb::python_error();
      if (!columns.is_valid()) return own.clear(), typename Feed<Row>::Batch();
      const auto batch = to_batch<Row>(nb::cast<nb::dict>(columns), own);
      if (batch.rows > 0) return batch;
    }
  });
}

ProcessInput process_input(nb::handle process, HeldColumns& held) {
  std::vector<Feed<SpanRow>> spans;
  for (const nb::handle batches : process.attr("spans"))
    spans.push_back(feed<SpanRow>(batches, held));
  std::vector<Feed<OperationRow>> operations;
  for (const nb::handle batches : process.attr("operations"))
    operations.push_back(feed<OperationRow>(batches, held));
  const auto states = [&](const char* what) {
    return nb::cast<bool>(process.attr("stated").attr(what));
  };
  return {to_vector<int32_t>(process.attr("tracks")),
          std::move(spans),
          std::move(operations),
          nb::cast<size_t>(process.attr("lookahead_rows")),
          nb::cast<int64_t>(process.attr("queue_depth")),
          nb::cast<bool>(process.attr("host_is_traced")),
          nb::cast<bool>(process.attr("hides_syncs")),
          nb::cast<Time>(process.attr("gpu_unused_until")),
          nb::cast<Time>(process.attr("sched_end")),
          {states("waits"), states("full_queues"), states("handoffs")},
          Ports(to_rows<Party>(nb::cast<nb::dict>(process.attr("parties"))))};
}

Packing to_packing(nb::handle clock_of, nb::callable keep) {
  return {to_vector<int32_t>(clock_of), [keep](auto sections, const std::vector<RowRange>& ranges) {
            nb::gil_scoped_acquire acquire;
            nb::list copies;
            for (const auto& bytes : sections) copies.append(nb::bytes(bytes.data(), bytes.size()));
            keep(copies, to_columns(ranges));
          }};
}

void open_scribe(Scribe* self, const std::string& path, const nb::dict& rules, nb::handle clock_of,
                 nb::callable keep) {
  new (self)
      Scribe(path,
             {to_vector<Role>(rules["roles"]), to_vector<int32_t>(rules["path_names"]),
              to_vector<uint8_t>(rules["submits"]), to_vector<ThreadCall>(rules["thread_calls"]),
              to_vector<TrackType>(rules["types"]), to_vector<Standing>(rules["standings"]),
              to_vector<int32_t>(rules["devices"]), to_vector<int64_t>(rules["streams"]),
              to_vector<uint8_t>(rules["default_streams"]), to_vector<uint8_t>(rules["scheduled"]),
              to_vector<int32_t>(rules["watched"]), to_vector<int32_t>(rules["sharers"]),
              nb::cast<int32_t>(rules["blocked_name"]), nb::cast<int32_t>(rules["runnable_name"])},
             to_packing(clock_of, keep));
}

nb::object link(Scribe& scribe, int32_t tape, int64_t block_points, const nb::list& processes) {
  HeldColumns held;
  std::vector<ProcessInput> inputs;
  for (const nb::handle process : processes) inputs.push_back(process_input(process, held));
  return to_array(
      unlocked([&] { return link_tape(scribe, tape, block_points, std::move(inputs)); }));
}

nb::dict finish(Scribe& scribe) {
  nb::dict result;
  result["blocks"] = to_columns(scribe.tape.finish());
  result["contexts"] = to_columns(scribe.contexts);
  result["refuted"] = to_array(scribe.refuted);
  result["last_spans"] = to_array(scribe.last_spans);
  result["slots"] = scribe.slots.end();
  result["problems"] = scribe.problems.by_name();
  return result;
}

nb::tuple merge_contexts(const nb::list& shards) {
  MergedContexts merged;
  nb::list numbers;
  for (const nb::handle own : shards)
    numbers.append(to_array(merged.add(to_rows<Context>(nb::cast<nb::dict>(own)))));
  return nb::make_tuple(to_columns(merged.contexts), numbers);
}

}  // namespace

void bind_link(nb::module_& module) {
  nb::class_<Scribe>(module, "Scribe")
      .def("__init__", open_scribe)
      .def("link", link)
      .def("count_contexts", [](const Scribe& self) { return self.contexts.size(); })
      .def("finish", finish);
  module.attr("PAGE_POINTS") = kPagePoints;
  module.def("merge_contexts", merge_contexts);
}

}  // namespace longpole
