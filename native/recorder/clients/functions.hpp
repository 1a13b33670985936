#pragma once

#include "longpole_client.h"

namespace longpole::recorder::clients {

extern const longpole_client_functions kClientFunctions;

}  // namespace longpole::recorder::clients
