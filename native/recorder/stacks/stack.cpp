#include "stacks/stack.hpp"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstring>

#include "core/system.hpp"
#include "stacks/code.hpp"
#include "stacks/python_frames.hpp"

namespace longpole::recorder {
namespace {

constexpr size_t kMostNativeFrames = 64, kMostPythonFrames = 48, kMostStackBytes = 24 << 10;
constexpr size_t kKnownStacks = 1 << 15, kProbes = 16;

constexpr std::string_view kGpuWords[] = {"Launch", "Synchronize", "Memcpy", "Memset", "Free"};
constexpr std::string_view kMpiWaits[] = {"Send",   "Ssend",    "Bsend",  "Rsend",    "Recv",
                                          "Mrecv",  "Probe",    "Mprobe", "Wait",     "Barrier",
                                          "Bcast",  "All",      "Gather", "Scatter",  "Scan",
                                          "Reduce", "Neighbor", "Exscan", "Win_fence"};

// Only hashes are kept of the stacks that have a name. It takes no lock, and so survives a fork.
struct KnownStack {
  std::atomic<uint64_t> hash;
  std::atomic<Name> name;
};
constinit KnownStack known_stacks[kKnownStacks] = {};

struct Stack {
  std::array<uintptr_t, kMostNativeFrames> native;
  std::array<PythonFrame, kMostPythonFrames> python;
  size_t native_frames = 0, python_frames = 0;
};

bool launches_or_waits(std::string_view call) {
  const auto starts = [&](std::string_view word) { return call.substr(4).starts_with(word); };
  const auto holds = [&](std::string_view word) { return call.find(word) != call.npos; };
  return call.starts_with("MPI_") ? std::ranges::any_of(kMpiWaits, starts)
                                  : std::ranges::any_of(kGpuWords, holds);
}

// In Python, the native frames are those of a framework, and slow to unwind.
void capture(Stack& stack) {
  stack.python_frames = read_python_frames(stack.python);
  if (stack.python_frames > 0) return;
  const auto take = [](_Unwind_Context* frame, void* untyped) {
    Stack& stack = *static_cast<Stack*>(untyped);
    if (const uintptr_t address = _Unwind_GetIP(frame))
      stack.native[stack.native_frames++] = address;
    return stack.native_frames < kMostNativeFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(take, &stack);
}

// After a library has been unloaded, an address may mean another.
uint64_t count_unloads() {
  const auto first = [](dl_phdr_info* module, size_t, void*) { return int(module->dlpi_subs) + 1; };
  return dl_iterate_phdr(first, nullptr);
}

uint64_t hash_of(const Stack& stack) {
  uint64_t hash = stack.native_frames ? count_unloads() : 0;
  const auto mix = [&](uint64_t word) {
    hash = std::rotl(hash ^ word, 29) * 0x9E3779B97F4A7C15ULL;
  };
  for (const uintptr_t address : std::span(stack.native).first(stack.native_frames)) mix(address);
  for (const PythonFrame& frame : std::span(stack.python).first(stack.python_frames)) {
    for (const PythonText& text : {frame.function, frame.file}) {
      mix(std::hash<std::string_view>()(
          {static_cast<const char*>(text.letters), text.length * text.width}));
    }
    mix(frame.line);
  }
  return hash | 1;
}

void append_python_text(std::string& json, const PythonText& text) {
  json += '"';
  for (size_t at = 0; at < text.length; ++at) {
    uint32_t letter = 0;
    memcpy(&letter, static_cast<const char*>(text.letters) + at * text.width, text.width);
    char escaped[16] = {char(letter)};
    if (letter > 0xFFFF) {
      snprintf(escaped, sizeof escaped, "\\u%04x\\u%04x", 0xD7C0 + (letter >> 10 & 0x7FF),
               0xDC00 + (letter & 0x3FF));
    } else if (letter < ' ' || letter > '~' || letter == '"' || letter == '\\') {
      snprintf(escaped, sizeof escaped, "\\u%04x", letter >> 11 == 0x1B ? 0xFFFD : letter);
    }
    json += escaped;
  }
  json += '"';
}

Name describe_stack(const Stack& stack) {
  std::string json = "{\"stack\":[";
  const auto add = [&](const std::string& frame) {
    if (json.size() + frame.size() < kMostStackBytes)
      json += (json.back() == '[' ? "" : ",") + frame;
  };
  for (const uintptr_t address : std::span(stack.native).first(stack.native_frames)) {
    const std::string code = code_reference(reinterpret_cast<void*>(address));
    if (!code.ends_with("/liblongpole.so}}")) add('"' + code + '"');
  }
  for (const PythonFrame& frame : std::span(stack.python).first(stack.python_frames)) {
    std::string text = "[";
    append_python_text(text, frame.function);
    append_python_text(text += ',', frame.file);
    add(text + ',' + std::to_string(frame.line) + ']');
  }
  return name_of(std::string_view(json += "]}"));
}

}  // namespace

Name stack_of_call(Name call) {
  if (!launches_or_waits(call->view())) return nullptr;
  const Unseen unseen;
  Stack stack;
  capture(stack);
  const uint64_t hash = hash_of(stack);
  for (size_t probe = 0; probe < kProbes; ++probe) {
    KnownStack& known = known_stacks[((hash >> 32) + probe) % kKnownStacks];
    uint64_t held = 0;
    if (known.hash == 0 && known.hash.compare_exchange_strong(held, hash)) {
      known.name = describe_stack(stack);
    }
    if (known.hash == hash && known.name) return known.name;
  }
  return describe_stack(stack);
}

}  // namespace longpole::recorder
