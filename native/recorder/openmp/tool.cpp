// Starts when an OpenMP runtime does.

#include <dlfcn.h>

#include <cstring>

#include "openmp/gomp.hpp"
#include "openmp/guest.hpp"
#include "openmp/loading.hpp"
#include "openmp/modules.hpp"
#include "openmp/serial.hpp"

namespace longpole::recorder::openmp {
namespace {

int initialize(abi::Lookup lookup, int host_device, Data* guest) {
  const auto set = reinterpret_cast<abi::SetCallback>(lookup("ompt_set_callback"));
  if (!set) return 0;
  announce_stand_in();
  if (guest->ptr && initialize_guest(*static_cast<abi::Tool*>(guest->ptr), lookup, host_device))
    return 1;
  for (const Relay& relay : relays()) {
    if (relay.ours) set(relay.callback, relay.ours);
  }
  return 1;
}

void finalize(Data* guest) {
  if (guest->ptr) finalize_guest();
}

[[gnu::noinline]] void meet_program() {
  const Unseen unseen;
  if (!has_stand_in && !find_symbol(RTLD_DEFAULT, "__kmpc_fork_call")) return;
  if (!settings().has_source("openmp")) return;
  note_program_start();
  const std::optional<Module> first = Module::at(find_symbol(RTLD_DEFAULT, "ompt_start_tool"));
  if (!first || first->file().starts_with("liblongpole") || first->is_a_runtime()) return;
  report("stepped_aside", "OpenMP is left to the tool in " + first->title() +
                              ", which comes before the recorder. To have both, make that tool a "
                              "library and name it in OMP_TOOL_LIBRARIES");
}

using Connect = void (*)(void* offload_library);
constinit Connect connect_to_runtime = nullptr;

// See shims/omptarget.cpp.
[[gnu::noinline]] void help_offload_library() {
  const Unseen unseen;
  if (!settings().has_source("openmp") || open_library("libomp.so", RTLD_LAZY | RTLD_NOLOAD))
    return;
  // Opening the offload library itself would run its constructors too soon.
  for (const Module& module : Module::all()) {
    void* runtime = module.soname().starts_with("libomp.so.")
                        ? open_library(module.path(), RTLD_LAZY | RTLD_NOLOAD)
                        : nullptr;
    if (runtime) connect_to_runtime = Connect(find_symbol(runtime, "ompt_libomp_connect"));
  }
  if (!connect_to_runtime) return;
  const std::string own = Module::at(&connect_to_runtime)->path();
  open_library((own.substr(0, own.rfind('/') + 1) + "liblongpole-omptarget.so").c_str(), RTLD_LAZY);
}

}  // namespace

LONGPOLE_EXPORT abi::Tool* longpole_openmp_start(unsigned version, const char* name,
                                                 abi::StartTool next, const void* runtime) {
  static LONGPOLE_THREAD_LOCAL bool is_searching = false;
  // The shim's search for a guest passes through here.
  if (std::exchange(is_searching, true)) return next ? next(version, name) : nullptr;
  abi::Tool* guest = find_guest(next, runtime, version, name);
  is_searching = false;
  if (!settings().has_source("openmp")) return guest;

  // A process may hold several runtimes. Without a guest, our callbacks serve them all.
  static constinit std::atomic<int> runtimes = 0;
  if (runtimes++ > 0 && guest) {
    report("stepped_aside", "a second OpenMP runtime is left to the other tool that it has");
    return guest;
  }
  return new abi::Tool{initialize, finalize, {.ptr = guest}};
}

LONGPOLE_EXPORT abi::Tool* ompt_start_tool(unsigned version, const char* name) {
  const auto next = abi::StartTool(find_symbol(RTLD_NEXT, "ompt_start_tool"));
  return longpole_openmp_start(version, name, next, __builtin_return_address(0));
}

LONGPOLE_EXPORT void longpole_openmp_connect(void* offload_library) {
  if (connect_to_runtime) connect_to_runtime(offload_library);
}

// A sanitizer's own library starts this way too, before it can serve instrumented code.
__attribute__((no_sanitize("address", "thread", "undefined"))) void note_starting_module(
    const char* path, const void* address) {
  static constinit bool program_has_started = false;
  if (has_stand_in || strncmp(basename(path), "libgomp", strlen("libgomp")) == 0)
    redirect_module(path, address, program_has_started);
  if (strncmp(basename(path), "libomptarget.so", strlen("libomptarget.so")) == 0)
    help_offload_library();
  if (*path || program_has_started) return;
  program_has_started = true;
  meet_program();
}

}  // namespace longpole::recorder::openmp
