#pragma once

#include <string_view>

#include "core/recorder.hpp"

namespace longpole::recorder::cuda {

// What must be done about a call, beyond timing it. The comments give its leading arguments, which
// are the same in the runtime and the driver.
enum class Meaning : uint8_t {
  NONE,
  LAUNCH,                      // of a kernel
  TRANSFER,                    // a copy or a fill
  GRAPH_LAUNCH,                // graph, stream
  EVENT_RECORD,                // event, stream
  STREAM_WAIT,                 // stream, event
  EVENT_SYNC,                  // event
  STREAM_SYNC,                 // stream
  EVENT_QUERY,                 // event
  STREAM_QUERY,                // stream
  DEVICE_SYNC,                 //
  CONTEXT_SYNC,                // context
  CREATE_STREAM,               // &stream, flags
  CREATE_BLOCKING_STREAM,      // &stream
  CREATE_NON_BLOCKING_STREAM,  // &stream
  BEGIN_CAPTURE,               // stream
  END_CAPTURE,                 // stream
  INSTANTIATE,                 // &executable, graph
  PROFILER_START,
  PROFILER_STOP,
  RESET
};

struct Call {
  const char* name = nullptr;  // null if it is not to be recorded
  Meaning meaning = Meaning::NONE;
  bool is_per_thread = false;  // a null stream is the thread's own
  int8_t stream_word = -1;     // where a launch or a transfer has its stream, if that is known
  const char* public_name = nullptr;

  bool is_wanted() const { return name || meaning != Meaning::NONE; }
  bool submits_work() const {
    return meaning >= Meaning::LAUNCH && meaning <= Meaning::GRAPH_LAUNCH;
  }
  bool uses_stream() const {
    return meaning >= Meaning::LAUNCH && meaning <= Meaning::STREAM_QUERY;
  }
};

// Calls are known by name, since each CUPTI adds ids.
Call call_named(std::string_view cupti_name);

}  // namespace longpole::recorder::cuda
