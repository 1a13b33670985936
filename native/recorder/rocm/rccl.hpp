#pragma once

#include <cstdint>

namespace longpole::recorder::rocm {

void trace_rccl();
// If RCCL is launching this kernel, states which communicator it serves.
void state_communicator(int64_t correlation, uint64_t stream_handle);

}  // namespace longpole::recorder::rocm
