#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/columns.hpp"
#include "rocprof/csv.hpp"
#include "rocprof/json_scanner.hpp"
#include "util/interner.hpp"

namespace longpole {
namespace {

using FieldArrays =
    std::tuple<std::string, std::vector<InArray<int64_t>>, std::vector<std::string>>;

std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::tuple to_buffers(const TextColumn& column) {
  return nb::make_tuple(to_array(column.offsets),
                        nb::bytes(column.text.data(), column.text.size()));
}

nb::tuple integers(const Cells& cells, size_t column) {
  Integers read = unlocked([&] { return to_integers(cells.columns.at(column)); });
  return nb::make_tuple(to_array(std::move(read.values)), read.rounded);
}

nb::tuple distinct(const Cells& cells, size_t column) {
  const TextColumn& texts = cells.columns.at(column);
  Interner interner;
  std::vector<int64_t> codes(texts.size());
  for (size_t row = 0; row < codes.size(); ++row) codes[row] = interner.id(texts[row]);
  nb::list values;
  for (const std::string& text : interner.texts()) {
    values.append(nb::bytes(text.data(), text.size()));
  }
  return nb::make_tuple(to_array(std::move(codes)), values);
}

nb::tuple split(const nb::bytes& text, char delimiter, size_t width, size_t name_column,
                bool is_last) {
  if (name_column >= width) throw std::out_of_range("the name column lies outside the row");
  const std::string_view lines = view(text);
  CsvRows rows =
      unlocked([&] { return split_csv(lines, {delimiter, width, name_column}, is_last); });
  return nb::make_tuple(std::move(rows.cells), rows.consumed, rows.unreadable);
}

nb::list feed(JsonScanner& scanner, const nb::bytes& piece, bool is_last) {
  const std::string_view text = view(piece);
  nb::list sections;
  for (JsonSection& section : unlocked([&] { return scanner.feed(text, is_last); })) {
    sections.append(nb::make_tuple(section.entry, section.name, std::move(section.cells)));
  }
  return sections;
}

nb::tuple json_objects(const std::vector<FieldArrays>& arrays, size_t rows) {
  std::vector<JsonField> fields;
  for (const auto& [key, columns, labels] : arrays) {
    JsonField& field = fields.emplace_back(JsonField{key, {}, labels});
    for (const InArray<int64_t>& column : columns) {
      if (column.size() != rows) throw std::invalid_argument("columns differ in length");
      field.columns.push_back(column.data());
    }
  }
  return to_buffers(unlocked([&] { return to_json_objects(fields, rows); }));
}

}  // namespace

void bind_rocprof(nb::module_& module) {
  nb::class_<Cells>(module, "Cells")
      .def_ro("rows", &Cells::rows)
      .def("integers", integers)
      .def("distinct", distinct)
      .def("text",
           [](const Cells& self, size_t column) { return to_buffers(self.columns.at(column)); });
  nb::class_<JsonScanner>(module, "RocprofJsonScanner")
      .def(nb::init<const std::map<std::string, std::vector<std::string>>&>())
      .def("feed", feed)
      .def("problems", &JsonScanner::problems);
  module.def("split_rocprof_csv", split);
  module.def("json_objects", json_objects);
}

}  // namespace longpole
