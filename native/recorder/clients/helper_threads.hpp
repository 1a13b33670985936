#pragma once

namespace longpole::recorder::clients {

// Marks the calling thread in the recording, and tells the clients.
void note_helper_thread(const char* name);
// A client's own. None of its later events is recorded or offered either.
void declare_helper_thread(const char* name);
void forget_helper_threads_after_fork();

}  // namespace longpole::recorder::clients
