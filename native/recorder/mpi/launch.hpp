#pragma once

#include <string>

namespace longpole::recorder::mpi {

// What the job's starter has told this process, which is known before MPI_Init.
struct Launch {
  std::string job;  // the same for all its ranks, and for no other job; empty if unknown
  int rank = -1;
};

Launch own_launch();

}  // namespace longpole::recorder::mpi
