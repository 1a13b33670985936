#pragma once

// Measures the hosts' clocks against one of them, at the start of a job and at its end.
//
// Any rank may be unrecorded, so who takes part is settled in the output folder, where nobody has
// to wait. Before MPI_Init, one process of each host promises to come. After it, the first of those
// lists the promises made so far. The listed ranks, and no others, then make a communicator.

#include <string>
#include <vector>

namespace longpole::recorder::mpi {

class ClockMeeting {
 public:
  // Before MPI_Init.
  ClockMeeting();
  // After it.
  void attend(int rank, int world_size) const;

 private:
  std::vector<int> promised_ranks(int world_size) const;
  void publish(const std::vector<int>& ranks) const;
  bool read_list(std::vector<int>& ranks) const;

  std::string folder_;  // empty unless this process has promised
  int rank_ = -1;
};

}  // namespace longpole::recorder::mpi
