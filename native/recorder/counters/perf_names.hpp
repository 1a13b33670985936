// Events by the names that `perf list` gives them.
#pragma once

#include <linux/perf_event.h>

#include "counters/series.hpp"

namespace longpole::recorder::counters {

struct PerfEvent {
  // Where it is counted. A socket's count is the sum of its places.
  struct Place {
    perf_event_attr attributes;
    int cpu = -1;  // unless it follows a thread
    std::string socket;
  };
  std::string name, unit;
  double scale = 1;
  bool is_level = false;
  bool has_modifiers = false;
  std::vector<Place> places;

  bool follows_threads() const { return places.front().cpu < 0; }
};

// Whether it is PAPI's name for one of the kernel's generic events, such as perf::TASK-CLOCK.
bool is_generic_in_papis_words(const std::string& name);
// Gives the reason if there is no such event.
std::string find_perf_event(const std::string& name, PerfEvent& event);

}  // namespace longpole::recorder::counters
