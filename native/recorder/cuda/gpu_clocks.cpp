#include "cuda/gpu_clocks.hpp"

#include <dlfcn.h>

#include "cuda/libraries.hpp"

namespace longpole::recorder::cuda {
namespace {

struct NvmlClock {
  int type;
  const char* name;
};
constexpr NvmlClock kNvmlClocks[] = {{1, "SM clock"}, {2, "memory clock"}};

}  // namespace

bool GpuClocks::open_nvml() {
  void* const nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  if (!nvml) return false;
  int (*start)() = nullptr;
  return bind(nvml, "nvmlInit_v2", start) && bind(nvml, "nvmlDeviceGetClockInfo", read_clock_) &&
         bind(nvml, "nvmlDeviceGetHandleByPciBusId_v2", find_by_bus_id_) && start() == 0;
}

// NVML numbers GPUs in its own way.
GpuClocks::Gpu GpuClocks::find_gpu(uint32_t device) {
  Gpu gpu;
  char bus_id[32] = {};
  if (!driver.device_bus_id || driver.device_bus_id(bus_id, sizeof bus_id - 1, device) ||
      find_by_bus_id_(bus_id, &gpu.handle)) {
    return {};
  }
  for (size_t clock = 0; clock < std::size(kNvmlClocks); ++clock) {
    gpu.tracks[clock] = add_track({.type = TrackType::COUNTER,
                                   .name = kNvmlClocks[clock].name,
                                   .device = device,
                                   .unit = "MHz"});
  }
  return gpu;
}

void GpuClocks::sample(std::span<const uint32_t> devices) {
  if (devices.empty() || now() < next_at_ || !is_recording()) return;
  if (next_at_ == 0 && !open_nvml()) return void(next_at_ = kNever);
  next_at_ = now() + kSecond;
  for (const uint32_t device : devices) {
    if (!gpus_.contains(device)) gpus_[device] = find_gpu(device);
    const Gpu& gpu = gpus_[device];
    for (size_t clock = 0; gpu.handle && clock < std::size(kNvmlClocks); ++clock) {
      unsigned megahertz = 0;
      if (read_clock_(gpu.handle, kNvmlClocks[clock].type, &megahertz) == 0) {
        add_sample(gpu.tracks[clock], megahertz);
      }
    }
  }
}

}  // namespace longpole::recorder::cuda
