#pragma once

#include <sys/types.h>

#include <memory>

#include "counters/series.hpp"

namespace longpole::recorder::counters {

// Some open counters, which the CPU sampler's thread reads.
class Meter {
 public:
  virtual ~Meter() = default;
  virtual void sample() = 0;
  // Writes the zeros from which its totals started.
  virtual void mark_start(Time time) = 0;
};
using Meters = std::vector<std::unique_ptr<Meter>>;

// Events that one cause keeps out share a line.
class LeftOut {
 public:
  void add(const std::string& name, const std::string& reason);
  // Says so, in one line.
  void report();

 private:
  std::vector<std::pair<std::string, std::string>> names_by_reason_;
};

// A library or a system call that counts.
class Backend {
 public:
  // Opens an event into `shared`, or keeps it for each thread, or gives up on it.
  virtual void choose(const std::string& name, Meters& shared, LeftOut& left_out) = 0;
  virtual void start(Meters&, LeftOut&) {}
  virtual void follow(pid_t thread, Meters& meters, LeftOut& left_out) = 0;
};

Backend* new_perf_backend();
Backend* new_papi_backend();

}  // namespace longpole::recorder::counters
