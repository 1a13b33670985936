#pragma once

#include "longpole_client.h"

namespace longpole::recorder::clients {

extern const longpole_client_functions kClientFunctions;

// In the child, before it has a second thread.
void restart_after_fork();

}  // namespace longpole::recorder::clients
