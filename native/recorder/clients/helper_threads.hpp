#pragma once

namespace longpole::recorder::clients {

// Marks the calling thread in the recording, and tells the clients.
void note_helper_thread(const char* name);
// A client's own. None of its later events is recorded or offered either.
void declare_helper_thread(const char* name);

}  // namespace longpole::recorder::clients
