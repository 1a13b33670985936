#include "core/definitions.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace longpole::recorder {
namespace {

constexpr uint32_t kOnlyProcess = 0;

// The innermost launcher comes first: torchrun may run under mpirun, and either under Slurm.
constexpr const char* kRankVariables[][2] = {{"RANK", "WORLD_SIZE"},
                                             {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                             {"PMI_RANK", "PMI_SIZE"},
                                             {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                                             {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
                                             {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};

int64_t count_in(const char* variable) {
  const char* text = getenv(variable);
  char* end = nullptr;
  const int64_t count = text ? strtoll(text, &end, 10) : kUnknown;
  return text && end != text && *end == 0 && count >= 0 ? count : kUnknown;
}

}  // namespace

void Definitions::add_process(std::string_view host) {
  int64_t rank = kUnknown, size = kUnknown;
  for (const auto& [rank_variable, size_variable] : kRankVariables) {
    // A job of one task says nothing about the processes that it starts.
    if (count_in(rank_variable) == kUnknown || count_in(size_variable) <= 1) continue;
    rank = count_in(rank_variable), size = count_in(size_variable);
    break;
  }
  host_ = host;
  define_process(rank, size);
}

void Definitions::define_process(int64_t rank, int64_t world_size) {
  stream_.write(EventId::PROCESS, stamp(), kOnlyProcess, int64_t{getpid()}, rank, world_size,
                Text(program_invocation_short_name), Text(host_));
}

void Definitions::add_new_names() {
  while (const Name name = name_after(last_name_)) {
    stream_.write(EventId::NAME, stamp(), name->id, Text(name->view()));
    last_name_ = name;
  }
}

void Definitions::add_device(int64_t device, std::string_view name) {
  stream_.write(EventId::DEVICE, stamp(), kOnlyProcess, device, Text(name));
}

TrackId Definitions::add_track(const Track& track) {
  redefine_track(tracks_, track);
  return tracks_++;
}

void Definitions::redefine_track(TrackId id, const Track& track) {
  stream_.write(EventId::TRACK, stamp(), id, kOnlyProcess, track.type, Text(track.name), track.tid,
                track.device, track.stream, uint8_t{track.is_default_stream}, Text(track.unit),
                Text(track.counter_type), Text(track.scope), Text(track.scope_id));
}

void Definitions::add_note(std::string_view code, std::string_view text) {
  stream_.write(EventId::NOTE, stamp(), Text(code), Text(text));
}

void Definitions::add_statement(TrackId track, const Statement& statement) {
  write_wide_statement(stream_, stamp(), track, statement);
}

}  // namespace longpole::recorder
