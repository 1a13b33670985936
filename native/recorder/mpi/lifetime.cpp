// The calls that start and end MPI.

#include "mpi/clocks.hpp"
#include "mpi/communicators.hpp"
#include "mpi/handlers.hpp"

namespace longpole::recorder::mpi {
namespace {

// Without MPI_Init, ranks count within a group of the first session.
constinit std::atomic<Handle> worlds_session = 0;
constinit std::atomic<bool> has_had_session = false;
constinit int32_t world_id = kUnknown;

}  // namespace

void init(Call& call) {
  const ClockMeeting meeting;
  if (!call.run()) return call.end();
  int level = 0;
  Handle group = 0;
  library.Query_thread(&level);
  if (!has_had_session) BriefLock::is_needed = level >= library.thread_multiple;
  library.Comm_group(library.world, &group);
  communicators().set_world(group);
  const Communicator& world = communicators().of(library.world);
  world_id = world.id;
  meeting.attend(world.members->own_rank, world.members->own_size);
  call.end();
  add_collective(call, {.collective = CollectiveKind::CREATE_HANDLE, .communicator = world_id});
}

// The library frees our group, as the program's last callbacks may still make communicators.
void finalize(Call& call) {
  if (!call.run_and_end() || world_id == kUnknown) return;
  communicators().forget_world();
  add_collective(call, {.collective = CollectiveKind::DESTROY_HANDLE, .communicator = world_id});
}

void init_session(Call& call) {
  BriefLock::is_needed = has_had_session = true;
  if (!call.run_and_end() || communicators().has_world()) return;
  const Handle session = call.pointee(Role::OBJECT);
  Handle group = 0, none = 0;
  if (worlds_session.compare_exchange_strong(none, session) &&
      library.Group_from_session_pset(session, "mpi://WORLD", &group) == 0) {
    communicators().set_world(group);
  }
}

void finalize_session(Call& call) {
  if (Handle session = call.pointee(Role::OBJECT);
      session && worlds_session.compare_exchange_strong(session, 0) && world_id == kUnknown) {
    Handle group = communicators().forget_world();
    if (group) library.Group_free(&group);
  }
  call.run_and_end();
}

}  // namespace longpole::recorder::mpi
