#pragma once

// The program's MPI library, whichever of the three binary interfaces it has.

#include <atomic>
#include <cstdint>

#include "mpi/loaded_code.hpp"

namespace longpole::recorder::mpi {

// Any argument: all are integers or pointers, and each has a register or stack slot of its own.
using Word = uintptr_t;
using Handle = Word;

constexpr int kUndefined = -32766;

// Has room for any library's, if it is aligned as a Word.
struct Status {
  int32_t fields[8];
};

// One of the library's own functions, which passes by every tool.
struct Routine {
  template <class... Arguments>
  int operator()(Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  }
  explicit operator bool() const { return address; }

  void* address = nullptr;
};

// clang-format off
#define LONGPOLE_MPI_ROUTINES(ROUTINE) \
  ROUTINE(Query_thread) ROUTINE(Error_class) ROUTINE(Type_size_x) ROUTINE(Get_elements_x) \
  ROUTINE(Test_cancelled) ROUTINE(Comm_rank) ROUTINE(Comm_size) ROUTINE(Comm_group) \
  ROUTINE(Comm_remote_group) ROUTINE(Comm_test_inter) ROUTINE(Comm_create_group) \
  ROUTINE(Comm_free) ROUTINE(Comm_create_keyval) ROUTINE(Comm_set_attr) \
  ROUTINE(Comm_set_errhandler) ROUTINE(Group_rank) ROUTINE(Group_size) ROUTINE(Group_incl) \
  ROUTINE(Group_translate_ranks) ROUTINE(Group_free) ROUTINE(Topo_test) ROUTINE(Cartdim_get) \
  ROUTINE(Graph_neighbors_count) ROUTINE(Dist_graph_neighbors_count) ROUTINE(Send) \
  ROUTINE(Irecv) ROUTINE(Test)
// clang-format on

struct Library {
  enum class Interface : uint8_t { MPICH, OPEN_MPI, STANDARD };

  // Gives false for an interface that is none of these, or older than MPI 3.
  bool learn(const LoadedCode& code, std::span<const LoadedCode> all_code);

  Handle handle(Word argument) const { return argument & handle_mask; }
  Handle handle_at(const void* handles, size_t index = 0) const {
    return handle_bytes == sizeof(uint32_t) ? static_cast<const uint32_t*>(handles)[index]
                                            : static_cast<const Handle*>(handles)[index];
  }
  // Only for a type that a call has accepted, or a count of 0.
  int64_t bytes(int64_t count, Handle type) const {
    int64_t size = 0;
    if (count > 0) Type_size_x(type, &size);
    return size > 0 ? count * size : 0;
  }

  const Status& status_at(const void* statuses, size_t index) const {
    return *reinterpret_cast<const Status*>(static_cast<const char*>(statuses) +
                                            index * status_bytes);
  }
  int source(const Status& status) const { return status.fields[source_field]; }
  int tag(const Status& status) const { return status.fields[source_field + 1]; }
  int error(const Status& status) const { return status.fields[source_field + 2]; }
  int64_t bytes(const Status& status) const;
  bool was_cancelled(const Status& status) const;
  // A message that was too long is taken all the same.
  bool has_received(int error) const { return error == 0 || class_of(error) == truncated; }
  int class_of(int error) const;

  Interface interface;
  size_t handle_bytes, status_bytes, source_field;
  Word handle_mask, status_ignore, in_place;
  Handle world, self, no_communicator, byte, errors_return;
  int any_source, any_tag, no_process, root, thread_multiple, cartesian, graph;
  int truncated, error_in_status;

#define LONGPOLE_MPI_MEMBER(name) Routine name;
  LONGPOLE_MPI_ROUTINES(LONGPOLE_MPI_MEMBER)
  Routine Group_from_session_pset;
};

inline constinit Library library{};

// Guards a table for a few instructions, and only if the program's threads may call MPI at once.
class BriefLock {
 public:
  static inline constinit std::atomic<bool> is_needed = true;

  explicit BriefLock(std::atomic<bool>& flag) : flag_(flag) {
    if (is_needed.load(std::memory_order_relaxed) &&
        flag_.exchange(true, std::memory_order_acquire))
      wait();
  }
  ~BriefLock() { flag_.store(false, std::memory_order_release); }
  BriefLock(const BriefLock&) = delete;

 private:
  [[gnu::noinline]] void wait();

  std::atomic<bool>& flag_;
};

}  // namespace longpole::recorder::mpi
