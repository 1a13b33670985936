// ROCm's agents, which count CPUs too, as GPUs numbered from 0 in the order of their nodes.
#pragma once

#include "rocm/abi.hpp"

namespace longpole::recorder::rocm {

abi::AgentsCallback note_agents;

// These give kUnknown for what is not a GPU.
int64_t gpu_of_agent(abi::Handle agent);
int64_t gpu_of_node(uint32_t node);
// Gives the recording the GPU's name, and starts its counters.
void define_gpu(int64_t gpu);

}  // namespace longpole::recorder::rocm
