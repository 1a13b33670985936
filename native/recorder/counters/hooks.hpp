// What the shim that --counters loads tells the recorder.
#pragma once

#include "core/recorder.hpp"

namespace longpole::recorder::counters {

// A software-defined event of PAPI's, as its library registered it.
struct Registration {
  const char* name;
  int mode, data_type;
  const void* address;         // of its variable or function, or null
  bool runs_code = false;      // reading it may call the program
  const char* like = nullptr;  // for a group: a member, whose mode and type it has
};

struct Hooks {
  void (*begin_process)();
  void (*end_process)();
  void (*abandon_process)();  // the same, for a signal handler
  bool (*is_ours)();          // whether a thread that is created now would be
  void (*begin_thread)();
  void (*end_thread)();
  // `change` passes a call on to libsde. Events are sampled before it, and looked for after it.
  int (*change_events)(void* libsde, const Registration* added, int (*change)(void*), void* call);
};

void end_software_events();
int change_software_events(void* libsde, const Registration* added, int (*change)(void*),
                           void* call);

inline bool is_software_event(std::string_view name) { return name.starts_with("sde:::"); }

}  // namespace longpole::recorder::counters

LONGPOLE_EXPORT const longpole::recorder::counters::Hooks* longpole_counter_hooks();
