#include "mpi/library.hpp"

#include <sched.h>
#include <unistd.h>

namespace longpole::recorder::mpi {
namespace {

constexpr Library kMpich{.interface = Library::Interface::MPICH,
                         .handle_bytes = 4,
                         .status_bytes = 20,
                         .source_field = 2,
                         .handle_mask = UINT32_MAX,
                         .status_ignore = 1,
                         .in_place = UINTPTR_MAX,
                         .world = 0x44000000,
                         .self = 0x44000001,
                         .no_communicator = 0x04000000,
                         .byte = 0x4c00010d,
                         .errors_return = 0x54000001,
                         .any_source = -2,
                         .any_tag = -1,
                         .no_process = -1,
                         .root = -3,
                         .thread_multiple = 3,
                         .cartesian = 2,
                         .graph = 1,
                         .truncated = 14,
                         .error_in_status = 17};

// Its handles are the addresses of symbols.
constexpr Library kOpenMpi{.interface = Library::Interface::OPEN_MPI,
                           .handle_bytes = 8,
                           .status_bytes = 24,
                           .handle_mask = UINTPTR_MAX,
                           .in_place = 1,
                           .any_source = -1,
                           .any_tag = -1,
                           .no_process = -2,
                           .root = -4,
                           .thread_multiple = 3,
                           .cartesian = 1,
                           .graph = 2,
                           .truncated = 15,
                           .error_in_status = 18};

constexpr Library kStandard{.interface = Library::Interface::STANDARD,
                            .handle_bytes = 8,
                            .status_bytes = 32,
                            .handle_mask = UINTPTR_MAX,
                            .in_place = 1,
                            .world = 0x101,
                            .self = 0x102,
                            .no_communicator = 0x100,
                            .byte = 0x247,
                            .errors_return = 0x143,
                            .any_source = -1,
                            .any_tag = -2,
                            .no_process = -3,
                            .root = -4,
                            .thread_multiple = 4096,
                            .cartesian = 211,
                            .graph = 212,
                            .truncated = 15,
                            .error_in_status = 19};

// The first that was loaded counts, since the program may hold a copy of the library's object.
Handle object_named(const char* symbol, std::span<const LoadedCode> all_code) {
  for (const LoadedCode& code : all_code) {
    if (void* address = code.address_of(symbol)) return reinterpret_cast<Handle>(address);
  }
  return 0;
}

}  // namespace

bool Library::learn(const LoadedCode& code, std::span<const LoadedCode> all_code) {
  const Handle open_mpis_world = object_named("ompi_mpi_comm_world", all_code);
  if (code.name().starts_with("libmpi_abi")) {
    *this = kStandard;
  } else if (code.address_of("MPIR_Dup_fn")) {
    *this = kMpich;
  } else if (open_mpis_world && code.address_of("OMPI_C_MPI_COMM_DUP_FN")) {
    *this = kOpenMpi;
    world = open_mpis_world;
    self = object_named("ompi_mpi_comm_self", all_code);
    no_communicator = object_named("ompi_mpi_comm_null", all_code);
    byte = object_named("ompi_mpi_byte", all_code);
    errors_return = object_named("ompi_mpi_errors_return", all_code);
  } else {
    return false;
  }
  bool has_all = true;
#define LONGPOLE_MPI_FIND(name) \
  has_all &= (name.address = code.address_of("PMPI_" #name)) != nullptr;
  LONGPOLE_MPI_ROUTINES(LONGPOLE_MPI_FIND)
  Group_from_session_pset.address = code.address_of("PMPI_Group_from_session_pset");
  return has_all;
}

int64_t Library::bytes(const Status& status) const {
  const auto field = [&](size_t index) { return uint64_t{uint32_t(status.fields[index])}; };
  if (interface == Interface::MPICH) return field(0) | field(1) >> 1 << 32;
  if (interface == Interface::OPEN_MPI) return field(4) | field(5) << 32;
  int64_t count = 0;
  Get_elements_x(&status, byte, &count);
  return count > 0 ? count : 0;
}

bool Library::was_cancelled(const Status& status) const {
  int flag = 0;
  Test_cancelled(&status, &flag);
  return flag;
}

int Library::class_of(int error) const {
  Error_class(error, &error);
  return error;
}

// A holder that has lost its core may have a lower priority, and then only a sleep lets it on.
void BriefLock::wait() {
  for (int tries = 0; flag_.exchange(true, std::memory_order_acquire); ++tries) {
    if (tries > 100) tries > 200 ? usleep(1) : sched_yield();
  }
}

}  // namespace longpole::recorder::mpi
