// AMD's GPUs, through AMD SMI 24 to 26, which come with ROCm 6.2 to 7.

#include <cstdio>

#include "counters/gpu_sampler.hpp"
#include "counters/gpus.hpp"
#include "counters/refusals.hpp"
#include "rocm/libraries.hpp"

namespace longpole::recorder::counters {
namespace {

// The program's own ROCm comes first.
std::vector<std::string> amd_smi_paths() {
  std::vector<std::string> folders, paths;
  for (const char* part : {"librocprofiler-sdk.so", "libhsa-runtime64.so"}) {
    const std::string loaded = rocm::loaded_library(part);
    if (!loaded.empty()) folders.push_back(loaded.substr(0, loaded.rfind('/') + 1));
  }
  const char* rocm = secure_getenv("ROCM_PATH");
  folders.insert(folders.end(), {"", std::string(rocm ? rocm : "/opt/rocm") + "/lib/"});
  for (const std::string& folder : folders) {
    for (const char* version : {"", ".26", ".25", ".24"}) {
      paths.push_back(folder + "libamd_smi.so" + version);
    }
  }
  return paths;
}

// The domain, and below it 16 bits of bus, device and function, as amdsmi_bdf_t has them.
uint64_t address_of_node(uint32_t node) {
  const std::string path = "/class/kfd/kfd/topology/nodes/" + std::to_string(node) + "/properties";
  uint64_t address = 0, number = 0;
  for (const std::string& line : split(text_of_file(sysfs() + path), '\n')) {
    if (sscanf(line.c_str(), "location_id %lu", &number) == 1) address |= number & 0xFFFF;
    if (sscanf(line.c_str(), "domain %lu", &number) == 1) address |= number << 16;
  }
  return address;
}

class AmdSmi : public GpuSampler {
 public:
  static constexpr const char* kThreadName = "longpole-amdsmi";
  static constexpr Descriptors kDescriptors = Descriptors::PRIVATE;

  void add(int64_t device, uint32_t node) {
    uint64_t address = address_of_node(node);
    if (address == 0) return;
    if (!std::exchange(has_tried_, true)) is_open_ = open();
    if (!is_open_) return;
    // A partition has its number for a function, and its sensors are the whole GPU's.
    void* handle = nullptr;
    if (find_by_address_(address & ~7ULL, &handle) == 0) {
      address &= ~7ULL;
    } else if (const int error = find_by_address_(address, &handle)) {
      return refuse_for(error);
    }
    char bus_id[32];
    snprintf(bus_id, sizeof bus_id, "%04lx:%02lx:%02lx.%lx", address >> 16, address >> 8 & 0xFF,
             address >> 3 & 0x1F, address & 7);
    add_gpu(handle, device, bus_id);
  }

 private:
  static constexpr uint64_t kGpusOnly = 2;
  static constexpr int kGraphics = 0, kMemory = 4, kVram = 0;
  static constexpr uint32_t kOldest = 24, kNewest = 26;
  // From 0xFFFF up, a field says that the GPU has no such sensor.
  static constexpr uint32_t kNoSensor = 0xFFFF;
  // Holds any of the library's records, of which only the first fields are read.
  struct alignas(8) Record {
    uint32_t words[128] = {};
  };

  void refuse_for(int error) {
    const char* reason = nullptr;
    if (describe_) describe_(error, &reason);
    refuse("the GPU's counters are left out: AMD SMI says \"" +
           (reason ? reason : std::to_string(error)) + "\". See what `amd-smi list` says");
  }

  // It is opened apart, as it shares symbols with ROCm SMI, and a program may shut it down.
  bool open() {
    void* library = nullptr;
    for (const std::string& path : amd_smi_paths()) {
      if (!library) library = open_apart(path);
    }
    int (*initialise)(uint64_t) = nullptr;
    int (*get_version)(Record*) = nullptr;
    if (!find_function(library, "amdsmi_init", initialise) ||
        !find_function(library, "amdsmi_get_lib_version", get_version) ||
        !find_function(library, "amdsmi_get_processor_handle_from_bdf", find_by_address_)) {
      return note_absence("libamd_smi.so"), false;
    }
    find_function(library, "amdsmi_status_code_to_string", describe_);
    find_function(library, "amdsmi_get_gpu_activity", activity_);
    find_function(library, "amdsmi_get_gpu_memory_usage", memory_);
    find_function(library, "amdsmi_get_clock_info", clock_);
    find_function(library, "amdsmi_get_power_info", power_);
    find_function(library, "amdsmi_get_energy_count", energy_);
    Record version;
    int error = initialise(kGpusOnly);
    if (!error) error = get_version(&version);
    if (error) return refuse_for(error), false;
    // The first field was a year until 25, and is the major version since.
    version_ = version.words[0];
    if (version_ >= kOldest && version_ <= kNewest) return true;
    refuse("the GPU's counters are left out: AMD SMI " + std::to_string(version_) +
           " is a version that is not known here");
    return false;
  }

  void read(void* gpu, bool, Readings& readings) override {
    const auto get = [&](auto function, auto... arguments) {
      return function && function(gpu, arguments...) == 0;
    };
    const auto keep = [&](Reading reading, uint32_t value) {
      if (value < kNoSensor) readings[reading] = value;
    };
    if (Record busy; get(activity_, &busy)) {
      keep(kUtilisation, busy.words[0]), keep(kMemoryUtilisation, busy.words[1]);
    }
    if (uint64_t bytes = 0; get(memory_, kVram, &bytes)) readings[kMemoryUsed] = bytes;
    if (Record power; get(power_, &power)) {
      // MI300 has a current power, and earlier GPUs an average. 25 put 8 bytes before them.
      const uint32_t* const watts = power.words + (version_ >= 25 ? 2 : 0);
      keep(kPower, watts[0] > 0 && watts[0] < kNoSensor ? watts[0] : watts[1]);
    }
    uint64_t count = 0, time = 0;
    if (float microjoules = 0; get(energy_, &count, &microjoules, &time) && count != UINT64_MAX) {
      readings[kEnergy] = count * double{microjoules} / 1e6;
    }
    if (Record clock; get(clock_, kMemory, &clock)) keep(kMemoryClock, clock.words[0]);
    if (Record clock; get(clock_, kGraphics, &clock)) keep(kSmClock, clock.words[0]);
  }

  bool has_tried_ = false, is_open_ = false;
  uint32_t version_ = 0;
  int (*describe_)(int, const char**) = nullptr;
  int (*find_by_address_)(uint64_t, void**) = nullptr;
  int (*activity_)(void*, Record*) = nullptr;
  int (*memory_)(void*, int, uint64_t*) = nullptr;
  int (*clock_)(void*, int, Record*) = nullptr;
  int (*power_)(void*, Record*) = nullptr;
  int (*energy_)(void*, uint64_t*, float*, uint64_t*) = nullptr;
};

}  // namespace

void watch_amd_gpu(int64_t device, uint32_t node) {
  GpuSampler::watch<AmdSmi>("amdsmi", [=](AmdSmi& smi) { smi.add(device, node); });
}

}  // namespace longpole::recorder::counters
