// What the events of one class become. The modules of `readers/ctf/layouts/` choose.
#pragma once

#include <string>
#include <vector>

#include "ctf/fields.hpp"
#include "model/rows.hpp"

namespace longpole::ctf {

enum class Action : uint8_t {
  NONE,
  INSTANT,
  ENTER,
  LEAVE,
  INTERVAL_AT_END,    // has a duration
  INTERVAL_AT_START,  // has an end
  OPERATION,
  COUNTER,
  MESSAGE,
  OPEN_SPAN,  // its process was last seen in it
  // The kernel's. Each is an instant too.
  SWITCH,
  WAKING,
  WAKE_UP,
  FORK,
  THREAD_INFO,
  THREAD_EXIT,
  // ROCm's.
  WORK_BEGIN,
  WORK_END,
  WORK_INTERVAL,
  LISTED_CALL,  // its arguments are one text
  MARKER,
  // Those that `Replay` takes. `constant` is a record's place in OTF2's table, or a value's type.
  RECORD,
  SNAPSHOT,
  ATTRIBUTE,
  METRIC_VALUE,
  PROGRAM_ARGUMENT,
};

// What an event tells of the GPU work that THAPI profiles, beside its action.
enum class Hint : uint8_t {
  NONE,
  CALL,         // it may be profiled
  DESCRIPTION,  // the name or device of a handle, which the thread's next HANDLE gives
  HANDLE,
  PROPERTIES,  // of a Level Zero device
  TIMER,       // a reading of its clock
  REQUEST,     // the thread's last call is profiled under this handle
  TIMES,       // the results of OpenCL, Level Zero and CUDA
  TICKS,
  DURATION,
};

// A track is a place and up to three numbers, the rule's `owner`.
enum class Place : uint8_t {
  STREAM,          // the CTF stream's number
  CPU,             // its number
  INTERRUPTS,      // a CPU's number
  THREAD,          // pid, tid
  RUNNING_THREAD,  // in a rule, what the CPU runs; in a track, tid and when it began
  RANGES,          // pid; ranges that may end on another thread
  QUEUE,           // pid, device, queue
  PROFILED_QUEUE,  // the same, as a counter profiler saw it
  COPY_ENGINE,     // pid, device
  DEFINED,         // a number that the trace defines
};

// A name is a kind of naming and up to two numbers.
enum class Naming : uint8_t {
  FIXED,     // the rule's own
  TEXT,      // the field `text`
  NUMBERED,  // `number`, among those that the rule's own name stands for
  ADDRESS,   // `number` in the process `owner[0]`
};

// The names and types of some arguments.
using Shape = std::vector<std::pair<std::string, Type>>;
constexpr int32_t kNoShape = -1;
constexpr int32_t kVerbatimShape = 0;  // its one text is the arguments' JSON

// The slots that an action reads, the most used first.
// clang-format off
#define LONGPOLE_CTF_INPUTS(INPUT) \
  INPUT(number) INPUT(match) INPUT(correlation) INPUT(bytes) INPUT(duration) INPUT(depth) \
  INPUT(span_kind) INPUT(args_id) INPUT(node) \
  INPUT(stream) INPUT(event) INPUT(text) INPUT(label) INPUT(begin) INPUT(end) \
  INPUT(code) INPUT(awaited_stream) INPUT(awaited_correlation) INPUT(value) INPUT(peer) \
  INPUT(communicator) INPUT(tag) INPUT(received) INPUT(request) INPUT(collective) INPUT(cpu) \
  INPUT(flags) INPUT(tid) INPUT(pid) INPUT(state) INPUT(previous_tid) INPUT(previous_text) \
  INPUT(handle) INPUT(device) INPUT(queue) INPUT(queued)
// clang-format on

struct Rule {
  Action action = Action::INSTANT;
  Hint hint = Hint::NONE;
  Kind kind = Kind::FUNCTION;
  Kind work = Kind::API;  // of the GPU work that a call starts
  Place place = Place::STREAM;
  Naming naming = Naming::FIXED;
  Type value_type = Type::INT64;
  uint8_t constant = 0;
  bool nests = false;          // its end also ends what began after it and lost its own end
  bool is_exclusive = false;   // a beginning ends the open span of its family, whose end was lost
  bool has_handles = false;    // a call that is given a GPU stream or event
  bool labels_work = false;    // a call that `Launches` remembers
  bool numbers_calls = false;  // the trace has no correlation ids, so its calls are given some
  bool is_definition = false;  // its arguments go to Python
  bool is_leading = false;     // the same, but before the rest of the trace is read
  int32_t work_name = 0;
  bool has_texts = false;  // among its arguments
  int32_t shape = kNoShape;
  Slot owner[3] = {ZERO, ZERO, ZERO};
  std::vector<Slot> arguments;
#define LONGPOLE_CTF_SLOT(name) Slot name = ZERO;
  LONGPOLE_CTF_INPUTS(LONGPOLE_CTF_SLOT)
#undef LONGPOLE_CTF_SLOT
};

}  // namespace longpole::ctf
