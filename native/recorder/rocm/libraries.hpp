#pragma once

#include <string>

namespace longpole::recorder::rocm {

// None of these leaves an error for the program's next dlerror.

// The path of a loaded library whose file name holds `part`, or empty.
std::string loaded_library(const char* part);
// A handle of a library that is loaded already. It then stays so.
void* handle_of(const std::string& path);
bool load_globally(const std::string& path);
std::string library_at(const void* address);
void* symbol_in(void* handle, const char* name);
// The function that ours hides, also where only a plugin of the program can see it.
void* hidden_definition(const char* name, const char* library_part);

}  // namespace longpole::recorder::rocm
