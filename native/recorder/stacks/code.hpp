#pragma once

#include <string>

namespace longpole::recorder {

// Stands for the call that returns to this address. Put it anywhere in a name, JSON text included:
// readers replace it by "function (file.c:12)", or by "function+0x1c" without debug information.
// It takes the loader's lock and some microseconds, so keep the name that you make of it.
std::string code_reference(const void* return_address);

}  // namespace longpole::recorder
