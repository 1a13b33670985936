#pragma once

namespace longpole::recorder::mpi {

// For the dynamic linker's constructors, after it has loaded what may be an MPI library.
void look_for_library();

}  // namespace longpole::recorder::mpi
