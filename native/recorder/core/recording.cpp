#include "core/recording.hpp"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "clients/functions.hpp"
#include "clients/helper_threads.hpp"
#include "core/control.hpp"
#include "core/gate.hpp"

namespace longpole::recorder {
namespace {

constinit std::atomic<Recording*> started = nullptr;
constinit std::atomic<bool> has_tried = false;
constinit pid_t recorded_pid = 0;
LONGPOLE_THREAD_LOCAL pid_t forking_pid = 0;

std::string host_name() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

// An exec keeps the pid, and containers repeat both it and the host's name.
std::string make_folder(std::string host) {
  for (char& letter : host) {
    if (!isalnum(static_cast<unsigned char>(letter)) && letter != '-') letter = '_';
  }
  const std::string base = settings().output + "/" + host + "-" + std::to_string(getpid());
  for (int number = 1;; ++number) {
    const std::string path = number == 1 ? base : base + "-" + std::to_string(number);
    if (mkdir(path.c_str(), 0777) == 0) return path;
    if (errno != EEXIST) return {};
  }
}

bool lacks_descriptors(int error) { return error == EMFILE || error == ENFILE; }

std::string failure_text(const char* what, const std::string& path, int error) {
  const bool is_full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return std::string(what) + ": " + path + ": " + strerror(error) + ". The program goes on. " +
         (is_full                    ? "Free some space, or record less or elsewhere."
          : lacks_descriptors(error) ? "Raise `ulimit -n`."
                                     : "Record to another folder.");
}

// No lock is held across a fork, as other libraries' handlers may wait for threads that need it.
// Those handlers may also run in the child before ours, and use markers. So until the fork is over,
// this thread finds its log only by way of asking which process it is in.
void before_fork() {
  forking_pid = getpid();
  ThreadLog::hide_for_fork();
}

void after_fork(bool is_child) {
  if (std::exchange(forking_pid, 0) == 0) return;
  if (is_child) {
    started = nullptr;
    has_tried = false;
    forget_threads_after_fork();
    clients::restart_after_fork();
  }
  ThreadLog::return_from_fork(is_child);
}

// Other libraries' constructors may have come first, so nothing may depend on this one.
__attribute__((constructor)) void on_load() {
  if (settings().output.empty()) return;
  const Unseen unseen;
  note_standard_error();
  pthread_atfork(before_fork, [] { after_fork(false); }, [] { after_fork(true); });
  if (!started) gate.reset(settings().starts_paused ? uint64_t{Gate::PAUSED} : 0, true);
  handle_chosen_signals();
}

// This comes after the program's exit handlers. If one of those locks is this thread's own, a
// signal handler has called exit; the files are sound without it.
__attribute__((destructor)) void on_unload() {
  Recording* recording = started;
  if (recording && getpid() == recorded_pid && !is_inside_recorder()) recording->finish();
}

}  // namespace

bool is_forking() { return forking_pid != 0; }

void notice_fork() {
  if (is_forking() && getpid() != forking_pid) after_fork(true);
}

Recording* Recording::if_started() {
  notice_fork();
  return started.load(std::memory_order_acquire);
}

Recording* Recording::get() {
  if (Recording* recording = if_started()) return recording;
  if (has_tried || settings().output.empty()) return if_started();
  const StructureLock locked;
  if (!has_tried) started = start();
  has_tried = true;
  return started;
}

Recording* Recording::start() {
  const std::string host = host_name(), folder = make_folder(host);
  auto* recording = new Recording(folder);
  const Time boot_at_epoch = control().boot_at_epoch;
  if (folder.empty() ||
      !write_whole_file(folder, "metadata", metadata_text(boot_at_epoch, settings().keep_last)) ||
      !recording->status.create(folder)) {
    say(failure_text("nothing is recorded", settings().output, errno));
    if (!folder.empty()) unlink((folder + "/metadata").c_str()), rmdir(folder.c_str());
    return nullptr;
  }
  // A child is paused if its parent was.
  const bool is_first = recorded_pid == 0 && control().commands == 0;
  const bool is_paused = is_first ? settings().starts_paused : gate.has(Gate::PAUSED);
  recorded_pid = getpid();
  gate.reset(Gate::OUT_OF_TIME | (is_paused ? uint64_t{Gate::PAUSED} : 0),
             !settings().only_within.empty());
  obey_commands();
  recording->helper.follow_schedule(now());
  recording->definitions.add_process(host);
  recording->definitions.add_new_names();
  on_own_thread = clients::note_helper_thread;
  if (const int error = recording->helper.start()) recording->fail("a thread for " + folder, error);
  return recording;
}

void Recording::add_stream(Stream& stream) {
  const Locked locked(streams_mutex_);
  streams_.push_back(&stream);
}

ThreadLog& Recording::take_idle_log() {
  if (idle_logs_.empty()) return *new ThreadLog(*this, logs_++);
  ThreadLog& log = *idle_logs_.back();
  idle_logs_.pop_back();
  return log;
}

void Recording::fail(const std::string& path, int error) {
  // The program may soon close some, and until then events are counted as lost.
  if (lacks_descriptors(error)) return;
  gate.set(Gate::FAILED, true);
  if (!status.note_failure()) return;
  unsaid_ = new std::string(failure_text("recording stopped", path, error));
  has_private_descriptors() ? helper.wake_flusher() : say_failure();
}

void Recording::say_failure() {
  if (const std::string* text = unsaid_.exchange(nullptr)) say(*text);
}

void Recording::note_alive() {
  Time last_event = 0;
  if (settings().keep_last > 0) {
    const Locked locked(streams_mutex_);
    for (const Stream* stream : streams_)
      last_event = std::max(last_event, stream->last_activity());
  }
  status.note_alive(last_event);
}

void Recording::flush() {
  const Unseen unseen;
  helper.collect_deliveries();
  note_alive();
  std::unique_lock lock(streams_mutex_);
  const std::vector<Stream*> streams = streams_;
  lock.unlock();
  for (Stream* stream : streams) stream->sync();
}

// Threads that still run keep their files as they are.
void Recording::finish() {
  ThreadLog::close_own_files();
  late_spans.close();
  free_ranges.close();
  samples.close();
  const StructureLock locked;
  for (ThreadLog* log : idle_logs_) log->close_files();
  definitions.close();
  note_alive();
  status.note_exit();
  say_failure();
}

}  // namespace longpole::recorder
