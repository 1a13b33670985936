#pragma once

#include <algorithm>

#include "core/recorder.hpp"

namespace longpole::recorder::threads {

// The releases of one mutex, condition variable, semaphore or thread, numbered from 0.
struct Account {
  const void* object;
  const void* partner;  // a semaphore's holder, or a condition variable's mutex
  Time since;           // a semaphore was first taken, or a mutex's release last written
  uint64_t written;     // a bit for each of the latest releases, the last lowest
  uint32_t serial;
  uint32_t releases, takes;
  uint32_t waiters;

  int64_t flow_of(uint32_t release) const { return int64_t{serial} << 32 | release; }
  // The flow of a release, or kUnknown if that was not written.
  int64_t written_flow(uint32_t release) const {
    const uint32_t age = std::min(releases - 1 - release, 63u);
    return written >> age & 1 ? flow_of(release) : kUnknown;
  }
};

// Holds an object's account, in a table of fixed size that forgets the oldest. It takes no lock of
// the C library's and allocates nothing, so it may be used in a signal handler.
class OpenAccount {
 public:
  enum Mode { IF_KNOWN, MAKE_IF_NEW, MAKE_ANEW };
  OpenAccount(const void* object, Mode mode);
  ~OpenAccount();
  OpenAccount(const OpenAccount&) = delete;

  explicit operator bool() const { return account_ != nullptr; }
  Account* operator->() const { return account_; }

 private:
  std::atomic<bool>* lock_ = nullptr;
  Account* account_ = nullptr;
};

// A flow that belongs to no account.
int64_t new_flow();
// For a process that has one thread.
void clear_ledger();

}  // namespace longpole::recorder::threads
