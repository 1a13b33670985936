#include "counters/gpu_sampler.hpp"

#include "counters/refusals.hpp"

namespace longpole::recorder::counters {
namespace {

constexpr struct {
  const char *name, *unit;
} kGpuCounters[kReadings] = {
    {"GPU utilisation", "%"}, {"memory utilisation", "%"}, {"memory used", "bytes"},
    {"SM clock", "MHz"},      {"memory clock", "MHz"},     {"power", "W"},
    {"energy", "J"},          {"power throttling", "%"},   {"thermal throttling", "%"}};

// Bounds the CPU time that many GPUs, or a slow driver, take from the program.
constexpr Time kRestPerCost = 10, kLongestPeriod = kSecond;

}  // namespace

void GpuSampler::note_absence(const char* library) {
  const bool are_both_on = settings().has_source("nvml") && settings().has_source("amdsmi");
  if (are_both_on && !settings().counter_period) return;
  refuse(std::string("the GPU's counters are left out: ") + library +
         " cannot be loaded. Run `longpole doctor`");
}

void GpuSampler::add_gpu(void* handle, int64_t device, const std::string& bus_id) {
  Gpu& gpu = gpus_.emplace_back(Gpu{handle, {}});
  for (const auto& [name, unit] : kGpuCounters) {
    const std::string_view type = gpu.series.size() == kEnergy ? kTotal : kLevel;
    gpu.series.push_back({name, unit, type, kDevice, bus_id, kUnknown, device});
  }
  sample(gpu);
}

void GpuSampler::sample(Gpu& gpu) {
  if (!is_recording()) return;
  Readings readings;
  readings.fill(NAN);
  const bool is_due = settings().counter_period || is_finishing() || now() >= gpu.next_whole_read;
  if (is_due) gpu.next_whole_read = now() + kLongestPeriod;
  read(gpu.handle, is_due, readings);
  const Time time = now();
  for (size_t index = 0; index < kReadings; ++index) {
    if (!std::isnan(readings[index])) gpu.series[index].add(readings[index], time);
  }
}

void GpuSampler::sample() {
  for (Gpu& gpu : gpus_) sample(gpu);
}

Time GpuSampler::period(Time cost) const {
  const Time usual = Sampler::period(cost);
  if (settings().counter_period) return usual;
  return std::max(usual, std::min(kRestPerCost * cost, kLongestPeriod));
}

}  // namespace longpole::recorder::counters
