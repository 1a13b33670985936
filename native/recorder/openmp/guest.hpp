#pragma once

// A runtime serves one tool. The one that it would have chosen without us is our guest, and sees
// what it would have seen. Threads', tasks' and targets' data slots are its own. Only a parallel
// region's is ours, and holds another for it.

#include "openmp/callbacks.hpp"

namespace longpole::recorder::openmp {

// `next` is the ompt_start_tool that ours hides, and `runtime` an address in its caller.
abi::Tool* find_guest(abi::StartTool next, const void* runtime, unsigned version, const char* name);

// Gives whether the guest wants to go on. Our callbacks are then called with its.
bool initialize_guest(abi::Tool& guest, abi::Lookup lookup, int host_device);
void finalize_guest();

// Each calls ours, and the guest's if it has one.
struct Relay {
  int callback;
  abi::Function ours, both;
};
std::span<const Relay> relays();

}  // namespace longpole::recorder::openmp
