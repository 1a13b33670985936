#include "core/control.hpp"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>

#include "core/gate.hpp"
#include "core/settings.hpp"
#include "core/system.hpp"

namespace longpole::recorder {
namespace {

constinit std::atomic<uint32_t> commands_obeyed = 0;

// Containers on one host have their own names but share its clock.
std::string boot_id() {
  char id[9] = {};
  const int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const bool was_read = read(file, id, sizeof id - 1) > 0;
  close(file);
  return was_read ? id : "";
}

// Each time namespace but the first has a boot clock of its own.
std::string time_namespace() {
  constexpr ino_t kFirst = 0xEFFFFFFA;
  struct stat status;
  const bool is_other = stat("/proc/self/ns/time", &status) == 0 && status.st_ino != kFirst;
  return is_other ? "-" + std::to_string(status.st_ino) : "";
}

Control* map_control(const std::string& output) {
  const std::string id = boot_id();
  rlimit limit;
  if (id.empty() || getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof(Control))
    return nullptr;
  const std::string path = output + "/.control-" + id + time_namespace();
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (file < 0) return nullptr;
  void* page = posix_fallocate(file, 0, sizeof(Control)) == 0
                   ? mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                   : MAP_FAILED;
  close(file);
  return page == MAP_FAILED ? nullptr : static_cast<Control*>(page);
}

void on_signal(int number) {
  Control& shared = control();
  if (number == settings().flush_signal) return void(++shared.flush_requests);
  const uint32_t pauses = number == settings().pause_signal;
  uint32_t commands = shared.commands;
  while (!shared.commands.compare_exchange_weak(commands, (commands | 1) + 1 + pauses)) {
  }
  obey_commands();
}

}  // namespace

Control* open_control(const std::string& output) {
  const Unseen unseen;
  Control* opened = map_control(output);
  if (!opened) opened = new Control{};
  Time unset = 0;
  opened->boot_at_epoch.compare_exchange_strong(unset, std::max<Time>(boot_at_epoch(), 1));
  return opened;
}

void announce_gate(bool opens) { control().gate_changes.add({now(), getpid(), opens}); }

Control& control() {
  // A guarded static would stay locked in a child that is forked meanwhile.
  static constinit std::atomic<Control*> opened = nullptr;
  Control* none = nullptr;
  if (!opened) opened.compare_exchange_strong(none, open_control(settings().output));
  return *opened;
}

void handle_chosen_signals() {
  const Settings& chosen = settings();
  for (const int number : {chosen.pause_signal, chosen.resume_signal, chosen.flush_signal}) {
    if (number == 0) continue;
    control();  // the handler cannot open it
    struct sigaction action = {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART | SA_ONSTACK;
    sigaction(number, &action, nullptr);
  }
}

void obey_commands() {
  // A signal may come between any two of these steps.
  for (uint32_t commands; (commands = control().commands) != commands_obeyed;) {
    gate.set(Gate::PAUSED, commands & 1);
    commands_obeyed = commands;
  }
}

}  // namespace longpole::recorder
