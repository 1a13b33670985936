#include <nanobind/stl/optional.h>

#include "bindings/columns.hpp"
#include "chrome/chunk.hpp"
#include "chrome/repair.hpp"

namespace longpole {
namespace {

std::string_view view(const InArray<uint8_t>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

nb::list metadata(const ChromeChunk& chunk) {
  nb::list records;
  for (const std::string& record : chunk.rows.metadata) records.append(to_bytes(record));
  return records;
}

nb::tuple commit(ChromeChunk& chunk, Collector& collector, Interner& track_keys) {
  ChromeRows& rows = chunk.rows;
  unlocked([&] { rows.commit(collector, track_keys); });
  return nb::make_tuple(to_array(std::move(rows.args_ids)), to_array(std::move(rows.args_offsets)),
                        to_array(std::move(rows.args_text)));
}

}  // namespace

void bind_chrome(nb::module_& module) {
  nb::class_<ChromeChunk>(module, "ChromeChunk")
      .def_prop_ro("events", [](const ChromeChunk& self) { return self.rows.events; })
      .def_prop_ro("is_kineto", [](const ChromeChunk& self) { return self.rows.is_kineto; })
      .def_ro("ends_inside_record", &ChromeChunk::ends_inside_record)
      .def_prop_ro("trailer",
                   [](const ChromeChunk& self) {
                     return self.trailer ? std::optional(to_bytes(*self.trailer)) : std::nullopt;
                   })
      .def_prop_ro("metadata", metadata)
      .def("commit", commit);
  module.def("parse_chrome_chunk", [](InArray<uint8_t> text) {
    return unlocked([&] { return parse_chrome_chunk(view(text)); });
  });
  module.def("last_record_start",
             [](InArray<uint8_t> text) { return last_record_start(view(text)); });
}

}  // namespace longpole
