#pragma once

#include "core/recorder.hpp"
#include "core/stream.hpp"

namespace longpole::recorder {

// The values of counters, from any thread.
class Samples {
 public:
  explicit Samples(Recording& recording)
      : stream_(recording, "counters", {.may_forget = true, .is_sampled = true}) {}

  void add(TrackId counter, double value, Time time) {
    const Locked locked(mutex_);
    stream_.write(EventId::COUNTER, std::max(time, stream_.last_time()), counter, value);
  }
  void close() {
    const Locked locked(mutex_);
    stream_.close();
  }

 private:
  std::mutex mutex_;
  Stream stream_;
};

}  // namespace longpole::recorder
