#pragma once

namespace longpole::recorder::openmp {

// For every library and then the program, once it is relocated and before its constructors run.
void note_starting_module(const char* path, const void* address);

}  // namespace longpole::recorder::openmp
