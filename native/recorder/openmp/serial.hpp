#pragma once

// Serial code before a program's first region and after its last leaves no event, yet that is where
// threads are most often idle. So a span of no length marks each end of the program.

namespace longpole::recorder::openmp {

// For a program that starts with an OpenMP runtime.
void note_program_start();
// As any thread starts a parallel region.
void mark_program_start();
// As any thread's initial task ends.
void mark_program_end();

}  // namespace longpole::recorder::openmp
