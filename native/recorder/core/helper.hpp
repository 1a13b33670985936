#pragma once

#include <vector>

#include "core/stream.hpp"

namespace longpole::recorder {

// The threads that do the slow work: one maps buffers and keeps time; another, which a stuck GPU
// runtime may block, collects that runtime's records.
class Helper {
 public:
  explicit Helper(Recording& recording) : recording_(recording) {}

  // Gives an errno, or 0.
  int start();
  // Takes no lock.
  void ask_for(Stream& stream);
  void add_delivery(void (*deliver)());
  void collect_deliveries();
  // Opens and closes the gate by the clock. Gives the time of the next such change.
  Time follow_schedule(Time time);

 private:
  void run();
  void run_flusher();
  void start_flusher();

  Recording& recording_;
  Bell bell_, flusher_bell_;
  std::atomic<Stream*> asking_ = nullptr;
  std::atomic<bool> has_flusher_ = false, wants_flush_ = false, is_leaving_ = false;
  std::mutex deliveries_mutex_;
  std::vector<void (*)()> deliveries_;
};

}  // namespace longpole::recorder
