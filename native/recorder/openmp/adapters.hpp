#pragma once

namespace longpole::recorder::openmp {

// What a program should call for this function of libgomp's, given LLVM's of that name. It is null
// where LLVM's does nothing, or aborts in some uses.
void* adapted(const char* name, void* function);

}  // namespace longpole::recorder::openmp
