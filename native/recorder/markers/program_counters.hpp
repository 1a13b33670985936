// The counters that a program defines and samples itself.
#pragma once

#include "longpole.h"

namespace longpole::recorder {

// The same definition gives the same counter. Gives null if it is not to be recorded.
const longpole_counter* define_counter(const char* name, const char* unit, int type, int scope,
                                       int device);
void sample_counter(const longpole_counter* counter, double value);

}  // namespace longpole::recorder
