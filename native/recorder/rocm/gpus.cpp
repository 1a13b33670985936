#include "rocm/gpus.hpp"

#include <algorithm>
#include <vector>

#include "clients/clients.hpp"
#include "core/recorder.hpp"
#include "counters/gpus.hpp"

namespace longpole::recorder::rocm {
namespace {

struct Gpu {
  abi::Handle agent;
  uint32_t node;
  std::string name;
};
constinit std::span<const Gpu> gpus;

// An Instinct part may call itself no more than this, and then its architecture says more.
constexpr std::string_view kGenericProducts[] = {"", "AMD Radeon Graphics",
                                                 "AMD Radeon (TM) Graphics", "ip discovery"};

template <class Key>
int64_t gpu_with(Key key, Key Gpu::* member) {
  const auto found = std::ranges::find(gpus, key, member);
  return found == gpus.end() ? kUnknown : found - gpus.begin();
}

}  // namespace

abi::Status note_agents(int32_t, const abi::Agent* const* agents, size_t count, void*) {
  auto& found = *new std::vector<Gpu>;
  for (const abi::Agent* agent : std::span(agents, count)) {
    if (agent->size < sizeof *agent || agent->type != abi::kGpuAgent) continue;
    const char* product = agent->product ? agent->product : "";
    const bool is_generic = std::ranges::count(kGenericProducts, product) > 0;
    found.push_back({agent->id, agent->node, is_generic && agent->name ? agent->name : product});
  }
  std::ranges::sort(found, {}, &Gpu::node);
  gpus = found;
  for (const Gpu& gpu : gpus) {
    clients::notify({.kind = LONGPOLE_CONTEXT,
                     .domain = "hsa",
                     .id = gpu.agent,
                     .device = gpu_of_agent(gpu.agent)});
  }
  return abi::kSuccess;
}

int64_t gpu_of_agent(abi::Handle agent) { return gpu_with(agent, &Gpu::agent); }

int64_t gpu_of_node(uint32_t node) { return gpu_with(node, &Gpu::node); }

void define_gpu(int64_t gpu) {
  if (static_cast<size_t>(gpu) >= gpus.size()) return;
  add_device(gpu, gpus[gpu].name);
  counters::watch_amd_gpu(gpu, gpus[gpu].node);
}

}  // namespace longpole::recorder::rocm
