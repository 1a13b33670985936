#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/clock.hpp"

namespace longpole::recorder {

using Words = std::vector<std::string>;

// What the launcher has put in the environment.
struct Settings {
  std::string output;  // empty if nothing is to be recorded
  Words sources, kinds, extra_calls, skipped, only_within, cupti_paths, counters, clients;
  Time start_at_epoch = 0, stop_at_epoch = 0;
  Time keep_last = 0;
  Time flush_every = 0;
  Time counter_period = 0;  // 0 unless it was chosen
  size_t buffer_bytes = 0;
  size_t watermark_percent = 0;
  bool starts_paused = false;
  bool drops_when_full = false;
  bool has_stacks = false;
  int pause_signal = 0, resume_signal = 0, flush_signal = 0;

  bool has_source(std::string_view source) const;
  bool has_kind(std::string_view kind) const;
  // `is_usual` says that an analysis uses the call.
  bool has_call(const char* name, bool is_usual) const;
};

const Settings& settings();

// Each pattern is a name or a glob.
bool matches_any(const Words& patterns, const char* name);

}  // namespace longpole::recorder
