#include "openmp/serial.hpp"

#include <unistd.h>

#include "core/gate.hpp"
#include "openmp/thread.hpp"

namespace longpole::recorder::openmp {
namespace {

// Only the first thread has these.
LONGPOLE_THREAD_LOCAL Time program_started_at = 0;
LONGPOLE_THREAD_LOCAL pid_t first_process = 0;
LONGPOLE_THREAD_LOCAL bool has_forked_a_team = false;

bool has_always_recorded() {
  const Settings& given = settings();
  return is_kept() && gate.closed_at() == 0 && !given.starts_paused && given.start_at_epoch == 0 &&
         given.only_within.empty() && given.keep_last == 0;
}

}  // namespace

void note_program_start() { program_started_at = boot_time(), first_process = getpid(); }

void mark_program_start() {
  const Time start = std::exchange(program_started_at, 0);
  if (start == 0 || first_process != getpid()) return;
  has_forked_a_team = true;
  const Name name = name_of("omp program start");
  if (name->is_skipped || !has_always_recorded()) return;
  LateSpan span{thread_track(), Kind::OPENMP, name, start, start};
  write_late({&span, 1});
}

void mark_program_end() {
  if (!has_forked_a_team || first_process != getpid() || !is_kept()) return;
  const Time time = now();
  add_span(Kind::OPENMP, name_of("omp program end"), time, time);
}

}  // namespace longpole::recorder::openmp
