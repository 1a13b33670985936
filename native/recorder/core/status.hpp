#pragma once

#include <string>

#include "core/files.hpp"
#include "core/layout.hpp"

namespace longpole::recorder {

// A file that says until when the process lived, how it ended, and how many events it lost.
class Status {
 public:
  // On failure errno says why.
  bool create(const std::string& folder);

  void count_lost(uint64_t events) { std::atomic_ref(header_->events_discarded) += events; }
  void count_files(int more) { std::atomic_ref(alive_->files) += more; }
  void note_alive(Time last_event);
  void note_exit() { commit(alive_->exited, 1); }
  // Gives false if it had failed already.
  bool note_failure() { return !std::atomic_ref(alive_->failed).exchange(1); }
  bool has_failed() const { return std::atomic_ref(alive_->failed).load(); }

 private:
  StateHeader* header_ = nullptr;
  AliveEvent* alive_ = nullptr;
};

}  // namespace longpole::recorder
