// Sees ROCm's libraries arrive. Only here, inside the program, is it known which ROCm it uses.

#include "rocm/loading.hpp"

#include <strings.h>

#include <cstring>

#include "core/recorder.hpp"
#include "rocm/libraries.hpp"
#include "rocm/roctx.hpp"

namespace longpole::recorder::rocm {
namespace {

constexpr char kShim[] = "liblongpole-rocm.so", kSdkLibrary[] = "librocprofiler-sdk.so";
constexpr char kRegistry[] = "librocprofiler-register";
constexpr int kRegistryFoundNoTools = 1;

std::string_view variable(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

bool wants_gpu_sources() {
  return settings().has_source("hip") || settings().has_source("hsa") ||
         settings().has_source("rccl");
}

bool is_registry_off() {
  for (const char* no : {"0", "off", "false", "no"}) {
    if (strcasecmp(variable("ROCPROFILER_REGISTER_ENABLED").data(), no) == 0) return true;
  }
  return false;
}

// As the registry would, except that it aborts where this gives false.
bool load_sdk(const std::string& registry) {
  if (load_globally(loaded_library(kSdkLibrary))) return true;
  const std::string chosen(variable("ROCPROFILER_REGISTER_LIBRARY"));
  if (!chosen.empty()) return load_globally(chosen) || load_globally(folder_of(registry) + chosen);
  // Another ROCm's SDK would bring second copies of a wheel's libraries.
  const bool is_wheel = registry.find("-packages/") != std::string::npos;
  for (const std::string& folder : {folder_of(registry), std::string()}) {
    for (const char* suffix : {"", ".1", ".0"}) {
      if (load_globally(folder + kSdkLibrary + suffix)) return true;
    }
    if (is_wheel) break;
  }
  return false;
}

// Gives whether the registry may be told of a runtime.
bool prepare_registry(const void* registry_function) {
  const Unseen unseen;
  const bool is_listed = variable("ROCP_TOOL_LIBRARIES").find(kShim) != std::string_view::npos;
  if (is_registry_off() || !(is_listed || wants_gpu_sources())) return true;
  const std::string registry = library_at(registry_function);
  if (load_sdk(registry)) {
    if (!is_listed) load_globally(folder_of(library_at(kShim)) + kShim);
    return true;
  }
  if (wants_gpu_sources()) {
    report("source_unavailable",
           "HIP calls and GPU work are not recorded: the ROCm in " + folder_of(registry) +
               " has no rocprofiler-sdk that loads. Install it, or name that release's " +
               kSdkLibrary + " in ROCPROFILER_REGISTER_LIBRARY");
  }
  return !is_listed;
}

void note_hip_runtime(const char* path) {
  const Unseen unseen;
  if (!settings().has_source("hip") || !loaded_library(kRegistry).empty()) return;
  report("source_unavailable", std::string("HIP calls and GPU work are not recorded: ") + path +
                                   " was built without rocprofiler-register. Use AMD's build of "
                                   "ROCm 6.2 or later");
}

}  // namespace

// Each runtime hands its functions to rocprofiler-register with this.
LONGPOLE_EXPORT int rocprofiler_register_library_api_table(const char* name, void* import,
                                                           uint32_t version, void** tables,
                                                           uint64_t count, void* id) {
  void* real = hidden_definition("rocprofiler_register_library_api_table", kRegistry);
  if (!real) return kRegistryFoundNoTools;
  // No lock: loading the SDK may start another runtime, or wait for a thread that does.
  static constinit std::atomic<bool> is_prepared = false, may_register = true;
  if (!is_prepared) {
    may_register = prepare_registry(real);
    is_prepared = true;
  }
  if (!may_register) return kRegistryFoundNoTools;
  using Register = decltype(&rocprofiler_register_library_api_table);
  return reinterpret_cast<Register>(real)(name, import, version, tables, count, id);
}

void note_starting_library(const char* path) {
  const char* file = basename(path);
  if (strstr(file, "libroctx64") || strstr(file, "sdk-roctx")) note_roctx_library(path);
  if (strstr(file, "libamdhip64") == file) note_hip_runtime(path);
}

}  // namespace longpole::recorder::rocm
