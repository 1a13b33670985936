#pragma once

#include "threads/hooks.hpp"

// Code whose waits say nothing about the program: the GPU runtimes' and their tracers', Python's
// for its global lock, and the allocator's, which the recorder could not record without calling.
namespace longpole::recorder::threads {

// Looks through the libraries that are loaded now.
void find_foreign_code();
bool is_foreign(const void* code, Primitive primitive);

}  // namespace longpole::recorder::threads
