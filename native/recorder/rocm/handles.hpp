// Numbers for HIP's streams and events, whose handles are addresses that get used again.
#pragma once

#include <cstdint>
#include <string>

namespace longpole::recorder::rocm {

// Calls on a stream that is being captured into a graph run nothing, and are given this one.
inline constexpr int64_t kCapturingStream = (1 << 22) - 2;

// The calling thread's device, which decides what the null stream is.
void set_device(int32_t ordinal);
// Takes HIP's special handles too. Gives kUnknown once the numbers have run out.
int64_t stream_number(uint64_t handle);
void create_stream(uint64_t handle, bool is_blocking);
void destroy_stream(uint64_t handle);
void name_stream(uint64_t handle, const char* name);
void begin_capture(uint64_t handle);
void end_capture(uint64_t handle);

struct StreamFacts {
  bool is_legacy = false;
  std::string name;
};
StreamFacts facts_of_stream(int64_t number);

// These give the event's number. One that holds no recorded work has a number that never does.
int64_t record_event(uint64_t event, uint64_t stream, bool is_kept);
int64_t event_number(uint64_t event);
// A stream that waits for a captured event is captured too.
void join_capture(uint64_t stream, uint64_t event);
void destroy_event(uint64_t event);

}  // namespace longpole::recorder::rocm
