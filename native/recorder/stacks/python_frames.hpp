#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace longpole::recorder {

// The texts are the interpreter's own, and last while the thread stays in its call.
struct PythonText {
  const void* letters = nullptr;
  size_t length = 0, width = 1;
};

struct PythonFrame {
  PythonText function, file;
  int line = 0;
};

// The calling thread's frames, innermost first; it need not hold the interpreter's lock. Gives how
// many, which is 0 with no CPython of a known layout.
size_t read_python_frames(std::span<PythonFrame> frames);

}  // namespace longpole::recorder
