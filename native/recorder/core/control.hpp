#pragma once

#include <atomic>
#include <string>

#include "core/gate_changes.hpp"

namespace longpole::recorder {

// A page that the processes of one recording share on one host.
struct Control {
  // Read once, so that their times agree to the nanosecond.
  std::atomic<Time> boot_at_epoch;
  // Twice the number of pause and resume signals so far, plus 1 if the last one paused.
  std::atomic<uint32_t> commands;
  std::atomic<uint32_t> flush_requests;
  GateChanges gate_changes;
};

// If it cannot be shared, the process has one of its own.
Control& control();
Control* open_control(const std::string& output);

// Handles the signals that the user has named, and no others.
void handle_chosen_signals();
// Pauses or resumes, if any process has had such a signal since the last call.
void obey_commands();

}  // namespace longpole::recorder
