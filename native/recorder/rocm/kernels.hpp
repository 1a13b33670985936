#pragma once

#include "core/recorder.hpp"
#include "rocm/abi.hpp"

namespace longpole::recorder::rocm {

// Learns kernels' names, and keeps the code objects that hold them.
void trace_kernel_symbols();
// Gives the span its kernel's name and its launch's shape.
void describe_kernel(const abi::Dispatch& dispatch, LateSpan& span);

}  // namespace longpole::recorder::rocm
