#pragma once

// GCC's runtime has no tool interface, but LLVM's has one and can stand in for it.

namespace longpole::recorder::openmp {

// Set once a stand-in has taken libgomp's place.
inline constinit bool has_stand_in = false;

// For libgomp, and from then on for every module that starts.
void redirect_module(const char* path, const void* address, bool program_has_started);
// Tells the user, if the runtime that is now starting takes libgomp's place.
void announce_stand_in();

}  // namespace longpole::recorder::openmp
