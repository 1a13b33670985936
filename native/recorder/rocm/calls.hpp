#pragma once

#include <bit>

#include "rocm/abi.hpp"

namespace longpole::recorder::rocm {

// What a thread is inside of. The SDK hands it back with the GPU work that was submitted there.
struct Origin {
  uint64_t correlation : 38;
  uint64_t stream_from_one : 22;  // 0 if the stream is not known
  uint64_t is_hip_call : 1;
  uint64_t is_span_kept : 1;
  uint64_t is_left_out : 1;  // nothing was being recorded
  uint64_t is_a_tools : 1;   // a client or a helper thread submitted it

  static Origin from(uint64_t bits) { return std::bit_cast<Origin>(bits); }
  uint64_t bits() const { return std::bit_cast<uint64_t>(*this); }
  int64_t stream() const { return int64_t(stream_from_one) - 1; }
};

// HIP's and HSA's.
void trace_calls();
// The SDK calls it on the thread that submits a kernel or a copy.
abi::RequestCallback tag_work;

}  // namespace longpole::recorder::rocm
