#include "mpi/launch.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

namespace longpole::recorder::mpi {
namespace {

std::string variable(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

int number_in(const char* name) {
  const std::string text = variable(name);
  const bool is_number = text.size() < 10 && text.find_first_not_of("0123456789") == text.npos;
  return is_number && !text.empty() ? atoi(text.c_str()) : -1;
}

// Of the process that made the socket to the starter, with a null character after each word.
std::string starters_command() {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(number_in("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return {};
  const int file = open(("/proc/" + std::to_string(peer.pid) + "/cmdline").c_str(), O_CLOEXEC);
  if (file < 0) return {};
  std::string command(4096, 0);
  command.resize(std::max<ssize_t>(read(file, command.data(), command.size()), 0));
  close(file);
  return command;
}

std::string value_of(const std::string& command, const std::string& option) {
  const size_t at = command.find(option + '\0');
  return at == command.npos ? "" : command.c_str() + at + option.size() + 1;
}

// MPICH's starter gives a job no name, but each has a port of its own.
std::string hydra_job() {
  const std::string command = starters_command(), port = value_of(command, "--control-port");
  const std::string job = port.empty() ? variable("I_MPI_HYDRA_UUID") : port;
  return job.empty() ? "" : job + " " + value_of(command, "--pgid");
}

}  // namespace

// A starter within a scheduler's job leaves the scheduler's variables as they were for its daemon.
Launch own_launch() {
  if (getenv("HYDI_CONTROL_FD") || getenv("MPI_LOCALNRANKS")) {
    return {hydra_job(), number_in("PMI_RANK")};
  }
  if (getenv("PMIX_NAMESPACE")) return {variable("PMIX_NAMESPACE"), number_in("PMIX_RANK")};
  if (getenv("PALS_APID")) return {variable("PALS_APID"), number_in("PALS_RANKID")};
  if (getenv("FLUX_JOB_ID")) return {variable("FLUX_JOB_ID"), number_in("FLUX_TASK_RANK")};
  if (!getenv("SLURM_STEP_ID") || getenv("OMPI_COMM_WORLD_RANK")) return {};
  const int rank = number_in("SLURM_PROCID");
  if (getenv("PMI_RANK") && number_in("PMI_RANK") != rank) return {};
  return {variable("SLURM_JOB_ID") + "." + variable("SLURM_STEP_ID"), rank};
}

}  // namespace longpole::recorder::mpi
