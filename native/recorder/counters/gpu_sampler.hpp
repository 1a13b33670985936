#pragma once

#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdlib>

#include "counters/sampler.hpp"

namespace longpole::recorder::counters {

enum Reading {
  kUtilisation,
  kMemoryUtilisation,
  kMemoryUsed,
  kSmClock,
  kMemoryClock,
  kPower,
  kEnergy,
  kPowerThrottling,
  kThermalThrottling,
  kReadings
};
using Readings = std::array<double, kReadings>;  // NaN where the GPU gives none

// What NVML's and AMD SMI's samplers share.
class GpuSampler : public Sampler {
 public:
  // `find` runs on the sampler's thread, and calls `add_gpu`.
  template <class Vendor>
  static void watch(const char* source, std::function<void(Vendor&)> find) {
    if (!settings().has_source(source) || !settings().has_kind("counter")) return;
    const Unseen unseen;
    if (folder().empty()) return;
    Vendor& sampler = of_this_process<Vendor>();
    if (!sampler.has_started_.exchange(true)) {
      sampler.start(Vendor::kThreadName, Vendor::kDescriptors);
      finish_at_exit<Vendor>();
      sampler.can_be_asked_ = true;
    }
    while (!sampler.can_be_asked_) usleep(100);
    sampler.ask([&sampler, find] { find(sampler); });
  }

 protected:
  // Exit handlers run last to first, so this is called again once a library has set its own.
  template <class Vendor>
  static void finish_at_exit() {
    static constinit std::atomic<pid_t> owner = 0;
    owner = getpid();
    atexit([] {
      if (getpid() == owner) of_this_process<Vendor>().finish();
    });
  }
  // A library that is not installed is worth a line only to one who asked for it.
  static void note_absence(const char* library);
  void add_gpu(void* handle, int64_t device, const std::string& bus_id);
  // Unless it is to be whole, it may leave out what is slow to read.
  virtual void read(void* handle, bool is_whole, Readings& readings) = 0;

 private:
  struct Gpu {
    void* handle;
    std::vector<Series> series;
    Time next_whole_read = 0;
  };
  void sample() override;
  void sample(Gpu& gpu);
  Time period(Time cost) const override;

  std::atomic<bool> has_started_ = false, can_be_asked_ = false;
  std::vector<Gpu> gpus_;
};

}  // namespace longpole::recorder::counters
