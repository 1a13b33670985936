// ROCTx. A call that the linker bound comes to the functions here, which pass it on. One through
// dlsym is heard of from the SDK or, with the older libroctx64, from its tracer's callback, unless
// roctracer has since taken that over.

#include "rocm/roctx.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/recorder.hpp"
#include "rocm/handles.hpp"
#include "rocm/libraries.hpp"
#include "rocm/process.hpp"
#include "rocm/sdk.hpp"

namespace longpole::recorder::rocm {
namespace {

// Numbered as in libroctx64.
enum Marker : uint32_t { MARK, PUSH, POP, START, STOP, MARKERS };
constexpr const char* kMarkerNames[MARKERS] = {"roctxMarkA", "roctxRangePushA", "roctxRangePop",
                                               "roctxRangeStartA", "roctxRangeStop"};
constexpr size_t kMostStartedRanges = 1 << 20;
constexpr char kRoctxOwner = 0;

struct StartedRanges {
  std::mutex mutex;
  std::unordered_map<uint64_t, uint64_t> by_program_id;
};

// Null until sought. `kNoLibrary` stands for a search that found nothing.
constinit std::atomic<const void*> hidden_markers[MARKERS] = {};
constexpr char kNoLibrary = 0;
LONGPOLE_THREAD_LOCAL bool is_passing_on = false;
// What a library would return, for a program that has none.
LONGPOLE_THREAD_LOCAL int own_level = 0;
constinit std::atomic<uint64_t> own_last_id = 0;

bool wants_ranges() {
  static constinit std::atomic<int> known = -1;
  if (known.load(std::memory_order_relaxed) < 0) {
    known = settings().has_source("roctx") && settings().has_kind("range");
  }
  return known.load(std::memory_order_relaxed);
}

// Clients hear of a range only outside the lock.
void start_or_stop(Marker marker, const char* message, uint64_t id) {
  StartedRanges& ranges = of_this_process<StartedRanges>();
  uint64_t earlier = 0;
  bool is_full = false;
  {
    const Locked locked(ranges.mutex);
    if (const auto started = ranges.by_program_id.extract(id)) earlier = started.mapped();
    is_full = ranges.by_program_id.size() >= kMostStartedRanges;
  }
  if (earlier != 0) stop_range(earlier);
  if (marker == STOP) return;
  if (is_full) return count_lost(1);
  const uint64_t range = start_range(name_of(message));
  const Locked locked(ranges.mutex);
  ranges.by_program_id[id] = range;
}

void record_marker(Marker marker, const char* message, uint64_t id) {
  if (is_passing_on || !wants_ranges()) return;
  if (marker == MARK) mark(name_of(message));
  if (marker == PUSH) begin(Kind::RANGE, name_of(message), &kRoctxOwner);
  if (marker == POP) end(&kRoctxOwner);
  if (marker == START || marker == STOP) start_or_stop(marker, message, id);
}

template <class Result, class... Arguments>
Result pass_on(Marker marker, Result (*instead)(Arguments...), Arguments... arguments) {
  const void* hidden = hidden_markers[marker].load(std::memory_order_acquire);
  if (!hidden) {
    for (const char* library : {"libroctx64", "librocprofiler-sdk-roctx"}) {
      if (!hidden) hidden = hidden_definition(kMarkerNames[marker], library);
    }
    hidden_markers[marker] = hidden = hidden ? hidden : &kNoLibrary;
  }
  if (hidden == &kNoLibrary) return instead(arguments...);
  struct Passing {
    const bool was_passing = is_passing_on;
    Passing() { is_passing_on = true; }
    ~Passing() { is_passing_on = was_passing; }
  } passing;
  return reinterpret_cast<decltype(instead)>(const_cast<void*>(hidden))(arguments...);
}

int on_tracer_callback(uint32_t domain, uint32_t operation, const abi::RoctxArguments* arguments) {
  if (domain == abi::kRoctxDomain && operation < MARKERS && arguments) {
    record_marker(Marker(operation), arguments->message, arguments->id);
  }
  return 0;
}

Handler marker_handler(const char* name) {
  const auto marker =
      Marker(std::ranges::find(kMarkerNames, std::string_view(name)) - kMarkerNames);
  if (marker == MARKERS || !wants_ranges()) return nullptr;
  return [marker](const Callback& call) {
    if (call.is_enter == (marker == START)) return;
    const uint64_t id =
        marker == START ? call.result<uint64_t>(abi::kOtherResultBytes) : call.argument(0);
    record_marker(marker, call.argument<const char*>(0), id);
  };
}

// As under rocprofv3, a pause is for the whole process, whichever thread it names.
Handler control_handler(const char* operation) {
  const std::string_view name = operation;
  if (name != "roctxProfilerPause" && name != "roctxProfilerResume") return nullptr;
  return [act = name == "roctxProfilerPause" ? pause : resume](const Callback& call) {
    if (call.is_enter) act();
  };
}

Handler naming_handler(const char* operation) {
  const std::string_view name = operation;
  if (name != "roctxNameOsThread" && name != "roctxNameHipStream") return nullptr;
  return [is_thread = name == "roctxNameOsThread"](const Callback& call) {
    const char* given = call.argument<const char*>(0);
    if (!call.is_enter || !given) return;
    is_thread ? name_thread(given) : name_stream(call.argument(sizeof given), given);
  };
}

}  // namespace

void trace_roctx() {
  if (!settings().has_source("roctx")) return;
  subscribe("MARKER_CORE_API", marker_handler);
  subscribe("MARKER_CONTROL_API", control_handler);
  subscribe("MARKER_NAME_API", naming_handler);
}

void note_roctx_library(const char* path) {
  const Unseen unseen;
  for (std::atomic<const void*>& hidden : hidden_markers) {
    if (hidden == &kNoLibrary) hidden = nullptr;
  }
  void* library = wants_ranges() && strstr(path, "libroctx64") ? handle_of(path) : nullptr;
  if (void* set_callback = library ? symbol_in(library, "roctxRegisterTracerCallback") : nullptr) {
    reinterpret_cast<void (*)(decltype(&on_tracer_callback))>(set_callback)(on_tracer_callback);
  }
}

LONGPOLE_EXPORT void roctxMarkA(const char* message) {
  pass_on(MARK, +[](const char*) {}, message);
  record_marker(MARK, message, 0);
}

LONGPOLE_EXPORT int roctxRangePushA(const char* message) {
  const int level = pass_on(PUSH, +[](const char*) { return own_level++; }, message);
  record_marker(PUSH, message, 0);
  return level;
}

LONGPOLE_EXPORT int roctxRangePop() {
  record_marker(POP, nullptr, 0);
  return pass_on(POP, +[] { return own_level > 0 ? --own_level : -1; });
}

LONGPOLE_EXPORT uint64_t roctxRangeStartA(const char* message) {
  const uint64_t id =
      pass_on(START, +[](const char*) -> uint64_t { return ++own_last_id; }, message);
  record_marker(START, message, id);
  return id;
}

LONGPOLE_EXPORT void roctxRangeStop(uint64_t id) {
  record_marker(STOP, nullptr, id);
  pass_on(STOP, +[](uint64_t) {}, id);
}

}  // namespace longpole::recorder::rocm
