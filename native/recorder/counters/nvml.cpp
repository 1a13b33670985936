// NVIDIA's GPUs. These functions of NVML have kept their form since long before CUDA 12.

#include "counters/gpu_sampler.hpp"
#include "counters/gpus.hpp"
#include "counters/refusals.hpp"

namespace longpole::recorder::counters {
namespace {

class Nvml : public GpuSampler {
 public:
  static constexpr const char* kThreadName = "longpole-nvml";
  // The program may use NVML too, and then both use its open files.
  static constexpr Descriptors kDescriptors = Descriptors::SHARED;

  void add(int64_t device, std::string bus_id) {
    if (!std::exchange(has_tried_, true)) is_open_ = open();
    if (!is_open_) return;
    void* handle = nullptr;
    if (const int error = find_by_bus_id_(bus_id.c_str(), &handle)) return refuse_for(error);
    for (char& letter : bus_id) letter = tolower(letter);
    add_gpu(handle, device, bus_id);
  }

 private:
  static constexpr int kSuccess = 0, kNotSupported = 3, kSm = 1, kMemory = 2;
  // The power cap and the power brake; the driver's and the hardware's thermal slowdown.
  static constexpr uint64_t kForPower = 0x4 | 0x80, kForHeat = 0x20 | 0x40;
  struct Utilisation {
    unsigned gpu, memory;
  };
  struct Memory {
    unsigned version = sizeof(Memory) | 2 << 24;
    uint64_t total, reserved, free, used;
  };

  void refuse_for(int error) {
    const char* reason = describe_ ? describe_(error) : nullptr;
    refuse("the GPU's counters are left out: NVML says \"" +
           (reason ? reason : std::to_string(error)) + "\". See what `nvidia-smi` says");
  }

  bool open() {
    void* const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE);
    int (*initialise)() = nullptr;
    if (!find_function(library, "nvmlInit_v2", initialise) ||
        !find_function(library, "nvmlDeviceGetHandleByPciBusId_v2", find_by_bus_id_)) {
      return note_absence("libnvidia-ml.so.1"), false;
    }
    find_function(library, "nvmlErrorString", describe_);
    find_function(library, "nvmlDeviceGetUtilizationRates", utilisation_);
    find_function(library, "nvmlDeviceGetMemoryInfo_v2", memory_);
    find_function(library, "nvmlDeviceGetClockInfo", clock_);
    find_function(library, "nvmlDeviceGetPowerUsage", milliwatts_);
    find_function(library, "nvmlDeviceGetTotalEnergyConsumption", millijoules_);
    if (!find_function(library, "nvmlDeviceGetCurrentClocksEventReasons", reasons_)) {
      find_function(library, "nvmlDeviceGetCurrentClocksThrottleReasons", reasons_);
    }
    const int error = initialise();
    error ? refuse_for(error) : finish_at_exit<Nvml>();
    return !error;
  }

  void read(void* gpu, bool is_whole, Readings& readings) override {
    int failure = kSuccess;
    bool has_any = false;
    const auto get = [&](auto function, auto... arguments) {
      const int result = function ? function(gpu, arguments...) : kNotSupported;
      if (result != kSuccess) failure = result;
      has_any |= result == kSuccess;
      return result == kSuccess;
    };
    if (Utilisation busy{}; get(utilisation_, &busy)) {
      readings[kUtilisation] = busy.gpu, readings[kMemoryUtilisation] = busy.memory;
    }
    if (Memory memory{}; get(memory_, &memory)) readings[kMemoryUsed] = memory.used;
    if (unsigned power = 0; get(milliwatts_, &power)) readings[kPower] = power / 1e3;
    // This takes ten times as long as all the rest.
    if (uint64_t energy = 0; is_whole && get(millijoules_, &energy))
      readings[kEnergy] = energy / 1e3;
    if (unsigned clock = 0; get(clock_, kMemory, &clock)) readings[kMemoryClock] = clock;
    if (uint64_t reasons = 0; get(reasons_, &reasons)) {
      readings[kPowerThrottling] = reasons & kForPower ? 100 : 0;
      readings[kThermalThrottling] = reasons & kForHeat ? 100 : 0;
    }
    // Last, and so nearest to the samples' time, by which it is matched with kernels.
    if (unsigned clock = 0; get(clock_, kSm, &clock)) readings[kSmClock] = clock;
    if (!has_any) refuse_for(failure);
  }

  bool has_tried_ = false, is_open_ = false;
  const char* (*describe_)(int) = nullptr;
  int (*find_by_bus_id_)(const char*, void**) = nullptr;
  int (*utilisation_)(void*, Utilisation*) = nullptr;
  int (*memory_)(void*, Memory*) = nullptr;
  int (*clock_)(void*, int, unsigned*) = nullptr;
  int (*milliwatts_)(void*, unsigned*) = nullptr;
  int (*millijoules_)(void*, uint64_t*) = nullptr;
  int (*reasons_)(void*, uint64_t*) = nullptr;
};

}  // namespace

void watch_nvidia_gpu(int64_t device, std::string_view bus_id) {
  GpuSampler::watch<Nvml>("nvml",
                          [device, id = std::string(bus_id)](Nvml& nvml) { nvml.add(device, id); });
}

}  // namespace longpole::recorder::counters
