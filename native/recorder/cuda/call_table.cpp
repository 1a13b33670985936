#include "cuda/call_table.hpp"

#include <fnmatch.h>

#include <cstring>
#include <string>

namespace longpole::recorder::cuda {
namespace {

struct Pattern {
  const char* glob;  // of what follows `cuda` or `cu`
  Meaning meaning;
  bool is_usual;  // an analysis uses it
};

// The first that matches holds.
constexpr Pattern kPatterns[] = {
    {"LaunchHostFunc*", Meaning::NONE, true},
    {"Launch*", Meaning::LAUNCH, true},
    {"Memcpy*", Meaning::TRANSFER, true},
    {"Memset*", Meaning::TRANSFER, true},
    {"MemPrefetch*", Meaning::TRANSFER, true},
    {"GraphLaunch*", Meaning::GRAPH_LAUNCH, true},
    {"EventRecord*", Meaning::EVENT_RECORD, true},
    {"StreamWaitEvent*", Meaning::STREAM_WAIT, true},
    {"EventSynchronize*", Meaning::EVENT_SYNC, true},
    {"StreamSynchronize*", Meaning::STREAM_SYNC, true},
    {"EventQuery*", Meaning::EVENT_QUERY, true},
    {"StreamQuery*", Meaning::STREAM_QUERY, true},
    {"DeviceSynchronize", Meaning::DEVICE_SYNC, true},
    {"ThreadSynchronize", Meaning::DEVICE_SYNC, true},
    {"CtxSynchronize", Meaning::DEVICE_SYNC, true},
    {"CtxSynchronize_v2", Meaning::CONTEXT_SYNC, true},
    {"Malloc*", Meaning::NONE, true},
    {"MemAlloc*", Meaning::NONE, true},
    {"*HostAlloc*", Meaning::NONE, true},
    {"*HostRegister*", Meaning::NONE, true},
    {"Free*", Meaning::NONE, true},
    {"MemFree*", Meaning::NONE, true},
    {"StreamCreateWith*", Meaning::CREATE_STREAM, true},
    {"StreamCreate", Meaning::CREATE_STREAM, true},
    {"GreenCtxStreamCreate", Meaning::CREATE_NON_BLOCKING_STREAM, true},
    {"StreamBeginCapture", Meaning::BEGIN_CAPTURE, false},
    {"StreamBeginCapture_*", Meaning::BEGIN_CAPTURE, false},
    {"StreamBeginCaptureToGraph*", Meaning::BEGIN_CAPTURE, false},
    {"StreamEndCapture", Meaning::END_CAPTURE, false},
    {"StreamEndCapture_*", Meaning::END_CAPTURE, false},
    {"GraphInstantiate*", Meaning::INSTANTIATE, true},
    {"ProfilerStart", Meaning::PROFILER_START, false},
    {"ProfilerStop", Meaning::PROFILER_STOP, false},
    {"DeviceReset", Meaning::RESET, false}};

int8_t stream_word_of(std::string_view name) {
  constexpr std::pair<std::string_view, int8_t> kWords[] = {{"cudaLaunchKernel", 6},
                                                            {"cuLaunchKernel", 5},
                                                            {"cudaMemcpyAsync", 4},
                                                            {"cudaMemsetAsync", 3}};
  for (const auto& [call, word] : kWords) {
    if (call == name) return word;
  }
  return -1;
}

// CUPTI ends a runtime call's name with the version that brought it, as in `_v3020`.
std::string plain_name(std::string_view name) {
  const size_t suffix = name.rfind("_v");
  if (suffix != name.npos && name.size() - suffix >= strlen("_v3020") &&
      name.find_first_not_of("0123456789", suffix + 2) == name.npos) {
    name = name.substr(0, suffix);
  }
  while (name.starts_with('_')) name.remove_prefix(1);
  return std::string(name);
}

}  // namespace

Call call_named(std::string_view cupti_name) {
  const std::string name = plain_name(cupti_name);
  if (!name.starts_with("cu")) return {};
  const char* action = name.c_str() + (name.starts_with("cuda") ? 4 : 2);
  Pattern found{nullptr, Meaning::NONE, false};
  for (const Pattern& pattern : kPatterns) {
    if (!found.glob && fnmatch(pattern.glob, action, 0) == 0) found = pattern;
  }
  // The driver's call of the same name takes flags.
  if (name == "cudaStreamCreate") found.meaning = Meaning::CREATE_BLOCKING_STREAM;
  const bool is_recorded = settings().has_call(name.c_str(), found.is_usual);
  const char* const text = strdup(name.c_str());
  return {.name = is_recorded ? text : nullptr,
          .meaning = found.meaning,
          .is_per_thread = name.ends_with("_ptsz") || name.ends_with("_ptds"),
          .stream_word = stream_word_of(name),
          .public_name = text};
}

}  // namespace longpole::recorder::cuda
