#pragma once

namespace longpole::recorder::clients {

// Loads the libraries that the settings name, and calls each `longpole_client_start` that has not
// been called. It is quick if no library has been loaded since the last time.
void start_new_clients();
void restart_discovery_after_fork();

// So that the program's dlclose leaves it in place.
void keep_loaded(const void* function);

}  // namespace longpole::recorder::clients
