#include "stacks/python_frames.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

// Only its own thread changes a stack of frames, and each frame keeps its code object alive, which
// does not change. So no lock is needed.

namespace longpole::recorder {
namespace {

// Offsets in CPython's structures, on 64-bit machines. They hold through a minor version.
struct PythonLayout {
  unsigned long version;
  size_t thread_frame;
  int c_frame_frame;  // negative where the thread points at its frame directly
  size_t frame_code, frame_previous, frame_instruction, frame_owner;
  size_t code_instructions;
  size_t ascii_letters, other_letters;
};
constexpr PythonLayout kPythonLayouts[] = {{0x030B, 56, 8, 32, 48, 56, 69, 184, 48, 72},
                                           {0x030C, 56, 0, 0, 8, 56, 70, 192, 40, 56},
                                           {0x030D, 72, -1, 0, 8, 56, 70, 200, 40, 56},
                                           {0x030E, 72, -1, 0, 8, 56, 74, 208, 40, 56}};
constexpr size_t kObjectType = 8, kCodeFile = 112, kCodeQualifiedName = 128;
constexpr size_t kTextLength = 16, kTextState = 32, kLongestPythonText = 1024;
constexpr uint32_t kIsCompact = 0x20, kIsAscii = 0x40;
constexpr uint8_t kFirstShimOwner = 3;  // such a frame stands for C code
constexpr uintptr_t kReferenceTags = 3;

template <class Value = const char*>
Value member(const char* object, size_t offset) {
  Value value;
  memcpy(&value, object + offset, sizeof value);
  return value;
}

struct Interpreter {
  const PythonLayout* layout = nullptr;
  const char* (*thread_state)() = nullptr;
  int (*line_at)(const char* code, int offset) = nullptr;
  int (*is_initialised)() = nullptr;
  const void* code_type = nullptr;
};

template <class Symbol>
bool find_symbol(Symbol& symbol, const char* name) {
  return (symbol = reinterpret_cast<Symbol>(dlsym(RTLD_DEFAULT, name)));
}

// Builds without the lock, and those for debugging, lay their objects out differently.
Interpreter find_interpreter() {
  Interpreter python;
  const unsigned long* version;
  const bool is_usable = find_symbol(version, "Py_Version") &&
                         find_symbol(python.thread_state, "PyGILState_GetThisThreadState") &&
                         find_symbol(python.line_at, "PyCode_Addr2Line") &&
                         find_symbol(python.is_initialised, "Py_IsInitialized") &&
                         find_symbol(python.code_type, "PyCode_Type") &&
                         !dlsym(RTLD_DEFAULT, "_Py_DecRefShared") &&
                         !dlsym(RTLD_DEFAULT, "_Py_NegativeRefcount");
  dlerror();
  for (const PythonLayout& layout : kPythonLayouts) {
    if (is_usable && layout.version == *version >> 16) python.layout = &layout;
  }
  return python;
}

PythonText python_text(const PythonLayout& layout, const char* text) {
  const auto state = member<uint32_t>(text, kTextState);
  if (!(state & kIsCompact)) return {"?", 1};
  return {text + (state & kIsAscii ? layout.ascii_letters : layout.other_letters),
          std::min(member<size_t>(text, kTextLength), kLongestPythonText), state >> 2 & 7};
}

}  // namespace

size_t read_python_frames(std::span<PythonFrame> frames) {
  // By thread, since a guarded static would stay locked in a child that is forked meanwhile.
  static constinit thread_local Interpreter python;
  static constinit thread_local bool has_looked = false;
  if (!std::exchange(has_looked, true)) python = find_interpreter();
  // While the interpreter shuts down, it frees the frames of threads that still run.
  const char* thread = python.layout && python.is_initialised() ? python.thread_state() : nullptr;
  if (!thread) return 0;
  const PythonLayout& layout = *python.layout;
  const char* frame = member(thread, layout.thread_frame);
  if (frame && layout.c_frame_frame >= 0) frame = member(frame, layout.c_frame_frame);
  size_t count = 0;
  for (; frame && count < frames.size(); frame = member(frame, layout.frame_previous)) {
    if (member<uint8_t>(frame, layout.frame_owner) >= kFirstShimOwner) continue;
    const auto* code = reinterpret_cast<const char*>(member<uintptr_t>(frame, layout.frame_code) &
                                                     ~kReferenceTags);
    if (!code || member(code, kObjectType) != python.code_type) continue;
    const auto offset = member(frame, layout.frame_instruction) - (code + layout.code_instructions);
    frames[count++] = {python_text(layout, member(code, kCodeQualifiedName)),
                       python_text(layout, member(code, kCodeFile)),
                       python.line_at(code, static_cast<int>(offset))};
  }
  return count;
}

}  // namespace longpole::recorder
