// NCCL marks each of its calls with a range in its own NVTX domain.
#pragma once

#include <string_view>

#include "core/names.hpp"

namespace longpole::recorder::nvtx {

// The communicator of the NCCL call that this thread is inside, named by the hash that its ranks
// share. NCCL launches a group's kernels in ncclGroupEnd, which gets the communicator of the calls
// in the group. Null outside NCCL, before NCCL 2.25, and for a group of several communicators.
Name nccl_communicator();

void enter_nccl_call(Name call, Name communicator);
void leave_nccl_call();

constexpr std::string_view kCommunicatorKey = "communicator";
// A short key for the label that NCCL gives a field of its payloads, or else that label.
std::string_view nccl_key(std::string_view label);

}  // namespace longpole::recorder::nvtx
