// PAPI's software-defined events. They are read from libsde as PAPI itself does, since only their
// registration says whether one is a level or a total, and an integer or a real.

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <map>

#include "counters/hooks.hpp"
#include "counters/refusals.hpp"
#include "counters/sampler.hpp"

namespace longpole::recorder::counters {
namespace {

constexpr int kSdeInstant = 0x10, kSdeDouble = 2, kSdeFloat = 3;
constinit std::atomic<pid_t> sde_pid = 0;
LONGPOLE_THREAD_LOCAL bool is_in_libsde = false;

class SoftwareEvents : public Sampler {
 public:
  int change(void* libsde, const Registration* added, int (*change)(void*), void* call) {
    // An event's callback may be waiting for a lock that this thread holds.
    std::unique_lock lock(mutex_, std::chrono::seconds(2));
    if (!lock) return change(call);
    if (!added) read_all();
    const int result = change(call);
    const Unseen unseen;
    if (!read_ && !open(libsde)) return result;
    if (added && result == 0) note(*added);
    // A removed event's number is not used again.
    if (!added) std::erase_if(events_, [&](const auto& event) { return !name_(event.first); });
    return result;
  }

 private:
  struct Form {
    bool is_level, is_real, runs_code;
  };
  struct Event {
    Series series;
    bool is_real;
  };

  bool open(void* libsde) {
    if (find_function(libsde, "sde_ti_get_num_reg_events", count_) &&
        find_function(libsde, "sde_ti_get_event_name", name_) &&
        find_function(libsde, "sde_ti_read_counter", read_)) {
      return true;
    }
    refuse("software-defined events are left out: they need the libsde of PAPI 7");
    return false;
  }

  void note(const Registration& added) {
    Form form{(added.mode & kSdeInstant) != 0,
              added.data_type == kSdeDouble || added.data_type == kSdeFloat, added.runs_code};
    if (added.like) form = forms_[added.like];
    forms_[added.name] = form;
    // The program's own use of PAPI may have given it a number before it was registered.
    const std::string ending = std::string("::") + added.name;
    for (int number = count_() - 1; number >= 0; --number) {
      const char* name = events_.contains(number) ? nullptr : name_(number);
      if (!name || !std::string_view(name).ends_with(ending)) continue;
      return add(number, std::string("sde:::") + name, form, added);
    }
  }

  void add(int number, const std::string& name, Form form, const Registration& added) {
    bool is_wanted = false;
    for (const std::string& pattern : settings().counters) {
      if (!is_software_event(pattern) || !matches_any({pattern}, name.c_str())) continue;
      is_wanted = true;
      claim(pattern);
    }
    if (!is_wanted) return;
    // Its library may be closed with the event still registered.
    if (Dl_info home; added.address && dladdr(added.address, &home) &&
                      !dlopen(home.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) {
      dlerror();
    }
    Event& event = events_[number] = {{name, "", form.is_level ? kLevel : kTotal}, form.is_real};
    // A callback may not be ready to be called yet, but a variable can be read.
    if (!form.runs_code) read(number, event);
    if (sde_pid.exchange(getpid()) == getpid()) return;
    start("longpole-sde", Descriptors::SHARED);
    // This comes before the destructors of what the program has made until now.
    atexit([] {
      if (sde_pid == getpid()) of_this_process<SoftwareEvents>().finish();
    });
  }

  void read(int number, Event& event) {
    long long bits = 0;
    if (read_(number, &bits) != 0) return;
    event.series.add(event.is_real ? std::bit_cast<double>(bits) : static_cast<double>(bits));
  }

  void read_all() {
    if (!is_recording()) return;
    const Unseen unseen;
    for (auto& [number, event] : events_) read(number, event);
  }

  void sample() override {
    const std::lock_guard lock(mutex_);
    read_all();
  }

  std::timed_mutex mutex_;
  int (*count_)() = nullptr;
  const char* (*name_)(int) = nullptr;
  int (*read_)(uint32_t, long long*) = nullptr;
  std::map<std::string, Form> forms_;
  std::map<int, Event> events_;
};

}  // namespace

int change_software_events(void* libsde, const Registration* added, int (*change)(void*),
                           void* call) {
  if (is_in_libsde || is_inside_recorder() ||
      std::ranges::none_of(settings().counters, is_software_event) || folder().empty()) {
    return change(call);
  }
  is_in_libsde = true;
  const int result = of_this_process<SoftwareEvents>().change(libsde, added, change, call);
  is_in_libsde = false;
  return result;
}

// Only the run's first process can tell that no process had them.
void end_software_events() {
  if (is_inside_recorder()) return;
  if (sde_pid == getpid()) of_this_process<SoftwareEvents>().finish();
  const Unseen unseen;
  if (!has_claimed("the first process")) return;
  std::string missing;
  for (const std::string& pattern : settings().counters) {
    if (is_software_event(pattern) && claim(pattern))
      missing += (missing.empty() ? "" : ", ") + pattern;
  }
  if (missing.empty()) return;
  refuse("counters are left out: " + missing +
         ": the program registered no such event with libsde.so");
}

}  // namespace longpole::recorder::counters
