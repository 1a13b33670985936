#pragma once

namespace longpole::recorder::clients {

// Marks the calling thread in the recording, and tells the clients. None of its later events is
// recorded or offered.
void declare_helper_thread(const char* name);
void forget_helper_threads_after_fork();

}  // namespace longpole::recorder::clients
