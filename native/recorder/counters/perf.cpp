// Counts perf events, for each thread or each socket.

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "counters/meter.hpp"
#include "counters/perf_names.hpp"

namespace longpole::recorder::counters {
namespace {

// Gives a descriptor, or minus an errno.
int open_perf_event(const PerfEvent::Place& place, pid_t thread) {
  perf_event_attr attributes = place.attributes;
  attributes.size = sizeof attributes;
  attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  const long file = syscall(SYS_perf_event_open, &attributes, place.cpu < 0 ? thread : -1,
                            place.cpu, -1, PERF_FLAG_FD_CLOEXEC);
  return file < 0 ? -errno : file;
}

bool is_forbidden(int error) { return error == EACCES || error == EPERM; }

std::string perf_refusal(const PerfEvent& event, int error) {
  const perf_event_attr& attributes = event.places.front().attributes;
  if (is_forbidden(error)) {
    const char* most = !event.follows_threads() ? "0" : attributes.exclude_kernel ? "2" : "1";
    return std::string("no permission, which takes kernel.perf_event_paranoid <= ") + most +
           " or CAP_PERFMON, and no seccomp filter against it";
  }
  if (error == ENOENT || error == EOPNOTSUPP || error == ENODEV) {
    return "this machine has no such hardware counter";
  }
  if (error == EMFILE) return "some threads found no descriptor, so raise `ulimit -n`";
  return std::string("the kernel says \"") + strerror(error) + "\"";
}

class PerfMeter : public Meter {
 public:
  PerfMeter(const PerfEvent& event, Series series)
      : series_(std::move(series)), scale_(event.scale) {
    series_.name = event.name, series_.unit = event.unit;
    series_.type = event.is_level ? kLevel : kTotal;
  }
  ~PerfMeter() override {
    for (const Count& count : counts_) close(count.file);
  }
  void add(int file) { counts_.push_back({file}); }
  const std::string& socket() const { return series_.scope_id; }

  void mark_start(Time time) override {
    if (series_.type == kTotal) series_.add(0, time);
  }

  // An event that had to share a register is scaled up by the time that it waited, in each period.
  void sample() override {
    double sum = 0;
    for (Count& count : counts_) {
      Reading reading;
      if (read(count.file, &reading, sizeof reading) != sizeof reading) return;
      if (const uint64_t running = reading.running - count.last.running) {
        const double factor = static_cast<double>(reading.enabled - count.last.enabled) / running;
        count.total += (reading.value - count.last.value) * factor;
        count.last = reading;
      }
      sum += series_.type == kLevel ? reading.value : count.total;
    }
    series_.add(sum * scale_);
  }

 private:
  struct Reading {
    uint64_t value = 0, enabled = 0, running = 0;
  };
  struct Count {
    int file;
    Reading last;
    double total = 0;
  };
  Series series_;
  const double scale_;
  std::vector<Count> counts_;
};

class Perf : public Backend {
 public:
  void choose(const std::string& name, Meters& shared, LeftOut& left_out) override {
    PerfEvent event;
    if (const std::string reason = find_perf_event(name, event); !reason.empty()) {
      return left_out.add(name, reason);
    }
    const int error = event.follows_threads() ? probe(event) : open_sockets(event, shared);
    if (error) return left_out.add(name, perf_refusal(event, error));
    if (event.follows_threads()) of_threads_.push_back(std::move(event));
  }

  void follow(pid_t thread, Meters& meters, LeftOut& left_out) override {
    for (const PerfEvent& event : of_threads_) {
      const int file = open_perf_event(event.places.front(), thread);
      if (file < 0) {
        if (file != -ESRCH) left_out.add(event.name, perf_refusal(event, -file));
        continue;
      }
      auto meter = std::make_unique<PerfMeter>(event, Series{.scope = kThread, .tid = thread});
      meter->add(file);
      meters.push_back(std::move(meter));
    }
  }

 private:
  // Gives an errno, or 0. Without the right to count in the kernel, it counts outside it.
  static int probe(PerfEvent& event) {
    perf_event_attr& attributes = event.places.front().attributes;
    const bool is_software = attributes.type == PERF_TYPE_SOFTWARE;
    const bool is_only_in_kernel =
        is_software && (attributes.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                        attributes.config == PERF_COUNT_SW_CPU_MIGRATIONS);
    int file = open_perf_event(event.places.front(), 0);
    if (is_forbidden(-file) && !event.has_modifiers && !is_only_in_kernel) {
      attributes.exclude_kernel = attributes.exclude_hv = true;
      file = open_perf_event(event.places.front(), 0);
      // Some PMUs cannot tell the two apart.
      if (file == -EINVAL) attributes.exclude_kernel = false, file = -EACCES;
      const bool is_clock = is_software && attributes.config <= PERF_COUNT_SW_TASK_CLOCK;
      if (!is_clock) event.name += event.name.ends_with('/') ? "u" : ":u";
    }
    return file < 0 ? -file : (close(file), 0);
  }

  static int open_sockets(const PerfEvent& event, Meters& shared) {
    std::vector<std::unique_ptr<PerfMeter>> sockets;
    for (const PerfEvent::Place& place : event.places) {
      const int file = open_perf_event(place, -1);
      if (file < 0) return -file;
      auto socket = std::ranges::find(sockets, place.socket, &PerfMeter::socket);
      if (socket == sockets.end()) {
        const Series series{.scope = kSocket, .scope_id = place.socket};
        socket = sockets.insert(socket, std::make_unique<PerfMeter>(event, series));
      }
      (*socket)->add(file);
    }
    for (auto& socket : sockets) shared.push_back(std::move(socket));
    return 0;
  }

  std::vector<PerfEvent> of_threads_;
};

}  // namespace

Backend* new_perf_backend() { return new Perf; }

}  // namespace longpole::recorder::counters
