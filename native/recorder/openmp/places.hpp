#pragma once

#include <array>

#include "clients/clients.hpp"

namespace longpole::recorder::openmp {

// A lock's wait comes just after it. analyses/constructs.py knows these by their names.
enum class Construct : uint8_t {
  PARALLEL,
  TEAMS,
  IMPLICIT_TASK,
  FOR,
  SECTIONS,
  SINGLE,
  WORKSHARE,
  DISTRIBUTE,
  TASKLOOP,
  SCOPE,
  MASKED,
  BARRIER,
  IMPLICIT_BARRIER,
  TASK,
  TARGET_TASK,
  TASKWAIT,
  TASKGROUP,
  TASKGROUP_WAIT,
  CRITICAL,
  CRITICAL_WAIT,
  LOCK,
  LOCK_WAIT,
  ORDERED,
  ORDERED_WAIT,
  ATOMIC,
  ATOMIC_WAIT,
  TARGET,
  ENTER_DATA,
  EXIT_DATA,
  UPDATE,
  ALLOC,
  COPY_TO_DEVICE,
  COPY_FROM_DEVICE,
  DELETE,
  SUBMIT,
  TARGET_WAIT,
  KERNEL
};
constexpr size_t kConstructs = size_t(Construct::KERNEL) + 1;

clients::Offer& offer_of(Construct construct);

// Where the program called the runtime. It lasts for ever.
class Place {
 public:
  // Only a new address takes a lock.
  static Place& at(const void* return_address);

  Name name(Construct construct);
  // A tail call, or a runtime that lost track, gives an address of its own.
  bool is_the_programs() const { return is_the_programs_; }
  const void* const& address() const { return address_; }

 private:
  explicit Place(const void* return_address);

  const void* const address_;
  const std::string reference_;
  bool is_the_programs_ = false;
  Place* next_ = nullptr;
  std::array<std::atomic<Name>, kConstructs> names_{};
};

inline size_t bucket_of(uint64_t key, int bits) { return key * 0x9E3779B97F4A7C15 >> (64 - bits); }

}  // namespace longpole::recorder::openmp
