#pragma once

// How each family of functions is recorded.

#include "mpi/call.hpp"

namespace longpole::recorder::mpi {

inline void plain(Call& call) { call.run_and_end(); }
// It has a flag that says whether it found anything.
[[gnu::flatten]] inline void poll(Call& call) {
  call.run() && !*call.pointer<int>(Role::FLAG) ? call.end_poll() : call.end();
}

// lifetime.cpp
void init(Call& call);
void finalize(Call& call);
void init_session(Call& call);
void finalize_session(Call& call);

// point_to_point.cpp
void send(Call& call);
void receive(Call& call);
void post(Call& call);
void match(Call& call);
void receive_matched(Call& call);

// completion.cpp
void start(Call& call);
void complete(Call& call);
void cancel(Call& call);
void free_request(Call& call);

// collectives.cpp
void collective(Call& call);
// Adds the steps of a collective that has ended, or has been posted.
void add_collective(Call& call, Message message);

// communicator_calls.cpp
void duplicate(Call& call);
void derive(Call& call);
void assemble(Call& call);
void free_communicator(Call& call);
void name_communicator(Call& call);

// windows_and_files.cpp
void create_window(Call& call);
void free_window(Call& call);
void access_window(Call& call);
void open_file(Call& call);
void close_file(Call& call);
void access_file(Call& call);

}  // namespace longpole::recorder::mpi
