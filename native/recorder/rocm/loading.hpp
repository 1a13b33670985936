#pragma once

namespace longpole::recorder::rocm {

// For every library, before its constructors run.
void note_starting_library(const char* path);

}  // namespace longpole::recorder::rocm
