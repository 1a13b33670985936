#pragma once

// A device's own records of its kernels and copies, where the runtime offers them and no GPU source
// has them already.

#include "openmp/places.hpp"

namespace longpole::recorder::openmp {

// Whether the records of this device are ours.
bool is_traced(int device);
// The stream that stands for what this thread sends to that device.
int64_t stream_of(int device, uint32_t thread);
// Gives the correlation id, which is also the operation's id to the runtime.
int64_t expect_work(uint32_t thread, Place& place);

}  // namespace longpole::recorder::openmp
