// Utilisation, memory, clocks and power of the GPUs that this process uses.
#pragma once

#include <cstdint>
#include <string_view>

namespace longpole::recorder::counters {

// `device` is the runtime's number, which the management libraries do not share.
void watch_nvidia_gpu(int64_t device, std::string_view bus_id);
// `node` is the GPU's place in the kernel's KFD topology.
void watch_amd_gpu(int64_t device, uint32_t node);

}  // namespace longpole::recorder::counters
