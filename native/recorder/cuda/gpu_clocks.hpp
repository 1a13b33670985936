#pragma once

#include <map>
#include <span>

#include "core/recorder.hpp"

namespace longpole::recorder::cuda {

// Samples the GPUs' clocks through NVML, since tracing can change them. Without NVML it does
// nothing.
class GpuClocks {
 public:
  // Does so at most once a second.
  void sample(std::span<const uint32_t> devices);

 private:
  struct Gpu {
    void* handle = nullptr;
    TrackId tracks[2] = {};
  };
  bool open_nvml();
  Gpu find_gpu(uint32_t device);

  Time next_at_ = 0;
  int (*find_by_bus_id_)(const char*, void**) = nullptr;
  int (*read_clock_)(void*, int, unsigned*) = nullptr;
  std::map<uint32_t, Gpu> gpus_;
};

}  // namespace longpole::recorder::cuda
