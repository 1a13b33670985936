#include "cuda/libraries.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>

#include "core/settings.hpp"

namespace longpole::recorder::cuda {
namespace {

constexpr int kOldestMajor = 12, kNewestMajor = 13;

Words loaded_libraries(std::string_view prefix) {
  Words all;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* all) {
        static_cast<Words*>(all)->emplace_back(library->dlpi_name);
        return 0;
      },
      &all);
  std::erase_if(all, [&](std::string_view path) {
    return !path.substr(path.rfind('/') + 1).starts_with(prefix);
  });
  return all;
}

// The version went from a count to 130000 with CUDA 13.
int major_of(uint32_t version) {
  return version >= 10000 ? version / 10000 : version >= 18 ? 12 : 11;
}

// A CUPTI that the program has, or will load by the same name, comes before any other.
Words cupti_candidates(int driver_major) {
  if (Words loaded = loaded_libraries("libcupti"); !loaded.empty()) return loaded;
  Words paths;
  for (const std::string& runtime : loaded_libraries("libcudart.so.")) {
    const std::string folder = runtime.substr(0, runtime.rfind('/') + 1);
    const std::string name = "libcupti.so." + runtime.substr(runtime.rfind(".so.") + 4, 2);
    for (const char* place : {"", "../../cuda_cupti/lib/", "../extras/CUPTI/lib64/"}) {
      paths.push_back(folder + place + name);
    }
  }
  paths.insert(paths.end(), settings().cupti_paths.begin(), settings().cupti_paths.end());
  for (int major = std::min(driver_major, kNewestMajor); major >= kOldestMajor; --major) {
    paths.push_back("libcupti.so." + std::to_string(major));
  }
  return paths;
}

void bind_driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  bind(library, "cuDriverGetVersion", driver.version);
  bind(library, "cuDeviceGetName", driver.device_name);
  bind(library, "cuDeviceGetPCIBusId", driver.device_bus_id);
  bind(library, "cuGraphGetNodes", driver.graph_nodes);
  bind(library, "cuGraphGetEdges", driver.graph_edges);
  bind(library, "cuGraphGetEdges_v2", driver.graph_edges_with_data);
  bind(library, "cuGraphNodeGetType", driver.node_type);
}

// Gives the reason if it cannot be used.
std::string bind_cupti(void* library, int driver_major) {
  uint32_t version = 0;
  if (!bind(library, "cuptiGetVersion", cupti.cuptiGetVersion)) return "is not CUPTI";
  cupti.cuptiGetVersion(&version);
  const int major = major_of(version);
  const std::string which = "is for CUDA " + std::to_string(major);
  if (major < kOldestMajor || major > kNewestMajor) return which + ", and only 12 and 13 are known";
  if (major > driver_major) return which + ", which is later than the driver";
#define LONGPOLE_BIND(name) \
  if (!bind(library, #name, cupti.name)) return "lacks " #name;
  LONGPOLE_CUPTI_FUNCTIONS(LONGPOLE_BIND)
#undef LONGPOLE_BIND
  return {};
}

}  // namespace

std::string Cupti::describe(CUptiResult result) const {
  const char* text = nullptr;
  cuptiGetResultString(result, &text);
  return text ? text : "CUPTI error " + std::to_string(result);
}

std::string open_libraries() {
  bind_driver();
  int driver_version = 1000 * kNewestMajor;
  if (driver.version) driver.version(&driver_version);
  std::string reason;
  for (const std::string& path : cupti_candidates(driver_version / 1000)) {
    void* const library = dlopen(path.c_str(), RTLD_LAZY);
    if (!library) continue;
    const std::string fault = bind_cupti(library, driver_version / 1000);
    if (fault.empty()) return dlerror(), fault;
    if (reason.empty()) reason = path + " " + fault;
    dlclose(library);
  }
  dlerror();
  return reason.empty() ? "no libcupti.so.12 or libcupti.so.13 was found" : reason;
}

// Python loads its extensions' libraries locally, where RTLD_NEXT does not look.
void* function_behind(const char* name, const void* caller) {
  Words places = loaded_libraries("libcupti");
  if (Dl_info info; dladdr(caller, &info)) places.insert(places.begin(), info.dli_fname);
  void* function = dlsym(RTLD_NEXT, name);
  for (const std::string& place : places) {
    void* const library = function ? nullptr : dlopen(place.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    function = dlsym(library, name);
    if (function == dlsym(RTLD_DEFAULT, name)) function = nullptr;
    dlclose(library);
  }
  dlerror();
  return function;
}

}  // namespace longpole::recorder::cuda
