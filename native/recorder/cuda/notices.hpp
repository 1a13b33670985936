#pragma once

#include "cuda/libraries.hpp"

namespace longpole::recorder::cuda {

// Tells clients that a context or a module comes or goes.
void notify_of(CUpti_CallbackId id, const CUpti_ResourceData& data);

}  // namespace longpole::recorder::cuda
