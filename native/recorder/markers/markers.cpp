// The functions behind longpole.h.

#include "core/recorder.hpp"
#include "longpole.h"
#include "markers/program_counters.hpp"

namespace longpole::recorder {
namespace {

Name unwrap(const longpole_name* name) { return reinterpret_cast<Name>(name); }
std::string_view json_or_none(const char* args) { return args ? args : ""; }

constexpr longpole_functions kFunctions = {
    .size = sizeof(longpole_functions),
    .begin = [](const char* name) { begin(Kind::RANGE, name_of(name), nullptr); },
    .end = [] { end(nullptr); },
    .name = [](const char* text) { return reinterpret_cast<const longpole_name*>(name_of(text)); },
    .begin_owned =
        [](const longpole_name* name, const void* owner, const char* args) {
          if (begin(Kind::RANGE, unwrap(name), owner) && args) describe(args);
        },
    .end_owned = [](const void* owner) -> int { return end(owner); },
    .mark = [](const longpole_name* name,
               const char* args) { mark(unwrap(name), json_or_none(args)); },
    .start = [](const longpole_name* name,
                const char* args) { return start_range(unwrap(name), json_or_none(args)); },
    .stop = stop_range,
    .pause = pause,
    .resume = resume,
    .flush = flush,
    .is_recording = []() -> int { return is_recording(); },
    .define_counter =
        [](const char* name, const char* unit, int type, int scope, int device) {
          const bool is_wanted = settings().has_source("markers") && settings().has_kind("counter");
          return is_wanted ? define_counter(name, unit, type, scope, device) : nullptr;
        },
    .sample = sample_counter};

// Pausing and flushing work even where markers are not recorded.
constexpr longpole_functions without_ranges(longpole_functions functions) {
  functions.begin = [](const char*) {};
  functions.end = [] {};
  functions.begin_owned = [](const longpole_name*, const void*, const char*) {};
  functions.end_owned = [](const void*) { return 1; };
  functions.mark = [](const longpole_name*, const char*) {};
  functions.start = [](const longpole_name*, const char*) -> uint64_t { return 0; };
  return functions;
}
constexpr longpole_functions kControlFunctions = without_ranges(kFunctions);

}  // namespace

LONGPOLE_EXPORT const longpole_functions* longpole_functions_1() {
  if (settings().output.empty()) return nullptr;
  const bool has_ranges = settings().has_source("markers") && settings().has_kind("range");
  return has_ranges ? &kFunctions : &kControlFunctions;
}

}  // namespace longpole::recorder
