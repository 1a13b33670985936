#pragma once

#include "core/names.hpp"

namespace longpole::recorder {

// The calling thread's stack, as a name whose text is JSON arguments. Gives null unless the call
// is one that launches work or waits.
Name stack_of_call(Name call);

}  // namespace longpole::recorder
