#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <cstdlib>
#include <memory>
#include <system_error>

namespace nb = nanobind;

namespace longpole {

void bind_collect(nb::module_& module);
void bind_checkpoints(nb::module_& module);
void bind_chrome(nb::module_& module);
void bind_cluster(nb::module_& module);
void bind_totals(nb::module_& module);
void bind_parties(nb::module_& module);
void bind_link(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_delays(nb::module_& module);
void bind_rocprof(nb::module_& module);
void bind_drain(nb::module_& module);
void bind_decoding(nb::module_& module);
void bind_thrift(nb::module_& module);
void bind_ctf(nb::module_& module);
void bind_ctf_out(nb::module_& module);
void bind_otf2(nb::module_& module);
void bind_perfetto(nb::module_& module);
void bind_sqlite(nb::module_& module);
void bind_xla(nb::module_& module);
void bind_chrome_out(nb::module_& module);
void bind_zoom(nb::module_& module);

namespace {

std::string demangle(const std::string& symbol) {
  int status = 0;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, &status), std::free);
  return text ? text.get() : symbol;
}

void translate_system_errors(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::system_error& error) {
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code().value(), error.what()).ptr());
  }
}

}  // namespace
}  // namespace longpole

NB_MODULE(_core, module) {
  using namespace longpole;
  // Objects that are still alive at exit, as in a notebook, are no fault worth a warning.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_system_errors);
  module.def("demangle", demangle);
  bind_collect(module);
  bind_totals(module);
  bind_parties(module);
  bind_link(module);
  bind_graph(module);
  bind_drain(module);
  bind_decoding(module);
  bind_thrift(module);
  const auto submodule = [&](const char* name, void (*bind)(nb::module_&)) {
    nb::module_ own = module.def_submodule(name);
    bind(own);
  };
  submodule("checkpoints", bind_checkpoints);
  submodule("chrome", bind_chrome);
  submodule("chrome_out", bind_chrome_out);
  submodule("cluster", bind_cluster);
  submodule("ctf", bind_ctf);
  submodule("ctf_out", bind_ctf_out);
  submodule("delays", bind_delays);
  submodule("otf2", bind_otf2);
  submodule("perfetto", bind_perfetto);
  submodule("rocprof", bind_rocprof);
  submodule("sqlite", bind_sqlite);
  submodule("xla", bind_xla);
  submodule("zoom", bind_zoom);
}
