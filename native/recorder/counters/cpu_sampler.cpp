// The events that --counters names, for every thread of the process.

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "counters/hooks.hpp"
#include "counters/meter.hpp"
#include "counters/perf_names.hpp"
#include "counters/refusals.hpp"
#include "counters/sampler.hpp"

namespace longpole::recorder::counters {

void LeftOut::add(const std::string& name, const std::string& reason) {
  for (auto& [known, names] : names_by_reason_) {
    if (known == reason) return void(names += ", " + name);
  }
  names_by_reason_.emplace_back(reason, name);
}

void LeftOut::report() {
  std::string line;
  for (const auto& [reason, names] : std::exchange(names_by_reason_, {})) {
    line += (line.empty() ? "counters are left out: " : "; ") + names + ": " + reason;
  }
  if (!line.empty()) refuse(line);
}

namespace {

constexpr Time kPatienceForProcess = 10 * kSecond, kPatienceForThread = kSecond;

bool is_papis(const std::string& name) {
  const bool is_native =
      name.find("::") != name.npos || (isupper(name[0]) && name.find('_') != name.npos);
  return is_native && name.find('/') == name.npos && !is_generic_in_papis_words(name);
}

class CpuSampler : public Sampler {
 public:
  void begin(bool is_forked) {
    is_quiet_ = is_forked;
    start("longpole-counts", Descriptors::PRIVATE);
    ask([this, is_forked, thread = gettid()] { open(thread, is_forked); }, kPatienceForProcess);
    say_refusals();
  }
  void begin_thread() {
    ask([this, thread = gettid()] { drop(thread), follow(thread); }, kPatienceForThread);
  }
  void end_thread() {
    ask([this, thread = gettid()] { drop(thread), gone_.insert(thread); });
  }

 private:
  void open(pid_t thread, bool is_forked) {
    for (const std::string& name : settings().counters) {
      // PAPI takes too long to start for a child that may be about to exec.
      if (is_software_event(name) || (is_papis(name) && is_forked)) continue;
      backends_[is_papis(name)]->choose(name, shared_, left_out_);
    }
    for (Backend* backend : backends_) backend->start(shared_, left_out_);
    started_at_ = now();
    if (!is_quiet_) mark_start(shared_, started_at_);
    follow(thread);
  }

  void follow(pid_t thread) {
    if (!threads_.empty()) speak();
    Meters& meters = threads_[thread];
    for (Backend* backend : backends_) backend->follow(thread, meters, left_out_);
    left_out_.report();
    if (!is_quiet_) mark_start(meters, now());
  }

  // A thread's counts can still be read after it has ended.
  void drop(pid_t thread) {
    const auto found = threads_.find(thread);
    if (found == threads_.end()) return;
    speak();
    for (const auto& meter : found->second) meter->sample();
    threads_.erase(found);
  }

  static void mark_start(const Meters& meters, Time time) {
    for (const auto& meter : meters) meter->mark_start(time);
  }

  // A forked child writes nothing for a period, since most soon exec.
  void speak() {
    if (!std::exchange(is_quiet_, false)) return;
    mark_start(shared_, started_at_);
    for (const auto& [thread, meters] : threads_) mark_start(meters, started_at_);
  }

  // Finds the threads that pthread_create did not make. One must be seen twice, by when it would
  // have announced itself or taken one of our names.
  void take_census() {
    std::set<pid_t> alive, strangers;
    for (const std::string& entry : entries_of("/proc/self/task"))
      alive.insert(atoi(entry.c_str()));
    // In a new pid namespace, /proc may be another's.
    if (!alive.contains(gettid())) return gone_.clear();
    for (auto each = threads_.begin(); each != threads_.end();) {
      if (const pid_t thread = each++->first; !alive.contains(thread)) drop(thread);
    }
    std::erase_if(gone_, [&](pid_t thread) { return !alive.contains(thread); });
    for (const pid_t thread : alive) {
      if (threads_.contains(thread) || gone_.contains(thread)) continue;
      const std::string file = "/proc/self/task/" + std::to_string(thread) + "/comm";
      if (!strangers_.contains(thread)) {
        strangers.insert(thread);
      } else if (text_of_file(file).starts_with("longpole")) {
        gone_.insert(thread);
      } else {
        follow(thread);
      }
    }
    strangers_ = std::move(strangers);
  }

  void sample() override {
    speak();
    take_census();
    for (const auto& meter : shared_) meter->sample();
    for (const auto& [thread, meters] : threads_) {
      for (const auto& meter : meters) meter->sample();
    }
  }

  Backend* const backends_[2] = {new_perf_backend(), new_papi_backend()};
  Meters shared_;
  std::map<pid_t, Meters> threads_;
  std::set<pid_t> strangers_, gone_;
  LeftOut left_out_;
  Time started_at_ = 0;
  bool is_quiet_ = false;
};

constinit std::atomic<CpuSampler*> cpu_sampler = nullptr;
constinit pid_t counted_pid = 0;

bool wants_counters() {
  return !settings().output.empty() && !settings().counters.empty() &&
         settings().has_kind("counter");
}

void start_counting(bool is_forked) {
  const Unseen unseen;
  cpu_sampler = nullptr;
  counted_pid = getpid();
  if (std::ranges::all_of(settings().counters, is_software_event) || folder().empty()) return;
  auto* const sampler = new CpuSampler;
  sampler->begin(is_forked);
  cpu_sampler = sampler;
}

// Null in a child that was made without the fork handlers.
CpuSampler* sampler_of_this_process() {
  return getpid() == counted_pid ? cpu_sampler.load() : nullptr;
}

constexpr Hooks kCounterHooks = {
    .begin_process =
        [] {
          if (!wants_counters()) return;
          const Unseen unseen;
          has_claimed("the first process");
          start_counting(false);
          pthread_atfork(nullptr, nullptr, [] { start_counting(true); });
        },
    .end_process =
        [] {
          if (!wants_counters() || getpid() != counted_pid) return;
          if (CpuSampler* sampler = cpu_sampler) sampler->finish();
          end_software_events();
        },
    .abandon_process =
        [] {
          if (CpuSampler* sampler = sampler_of_this_process()) sampler->finish_silently();
        },
    .is_ours = is_inside_recorder,
    .begin_thread =
        [] {
          if (CpuSampler* sampler = sampler_of_this_process()) sampler->begin_thread();
        },
    .end_thread =
        [] {
          if (CpuSampler* sampler = sampler_of_this_process()) sampler->end_thread();
        },
    .change_events =
        [](void* libsde, const Registration* added, int (*change)(void*), void* call) {
          return wants_counters() ? change_software_events(libsde, added, change, call)
                                  : change(call);
        }};

}  // namespace
}  // namespace longpole::recorder::counters

LONGPOLE_EXPORT const longpole::recorder::counters::Hooks* longpole_counter_hooks() {
  return &longpole::recorder::counters::kCounterHooks;
}
