// What the sources of counters have in common.
#pragma once

#include <dlfcn.h>

#include <string>
#include <utility>
#include <vector>

#include "core/recorder.hpp"

namespace longpole::recorder::counters {

// As in model/tracks.py.
constexpr std::string_view kLevel = "level", kTotal = "total", kDelta = "delta";
constexpr std::string_view kThread = "thread", kProcess = "process", kSocket = "socket",
                           kDevice = "device", kHost = "host";

// One counter's values. Its track is defined with the first that is kept.
struct Series {
  std::string name, unit;
  std::string_view type = kLevel, scope = kProcess;
  std::string scope_id;
  int64_t tid = kUnknown, device = kUnknown;
  int64_t track = kUnknown;

  void add(double value, Time time = 0);
  TrackId define() const;
};

// One object for each process. A forked child starts with a new one, and none is ever freed.
template <class State>
State& of_this_process() {
  struct Owned {
    const void* owner;
    State state;
  };
  static constinit std::atomic<Owned*> current = nullptr;
  const void* const owner = folder().data();
  Owned* known = current;
  if (known && known->owner == owner) return known->state;
  Owned* const made = new Owned{owner, {}};
  if (current.compare_exchange_strong(known, made)) return made->state;
  delete made;
  return known->state;
}

template <class Function>
bool find_function(void* library, const char* name, Function& function) {
  function = library ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
  if (!function) dlerror();
  return function != nullptr;
}

// A copy that shares no state with the program's own, and whose libraries cannot clash with its.
void* open_apart(const std::string& path);

// Where sysfs is. SYSFS_PATH overrides it, as for perf.
std::string sysfs();
// Without trailing white space. Empty if the file cannot be read.
std::string text_of_file(const std::string& path);
std::vector<std::string> entries_of(const std::string& folder);
std::vector<std::string> split(std::string_view text, char separator);

}  // namespace longpole::recorder::counters
