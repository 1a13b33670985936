#pragma once

#include <string>

#include "rocm/abi.hpp"

namespace longpole::recorder::rocm {

// Copies it into the recording, unless another process has. Gives its file's name, or empty.
std::string keep_code_object(const abi::CodeObject& object);

}  // namespace longpole::recorder::rocm
