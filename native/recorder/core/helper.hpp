#pragma once

#include <vector>

#include "core/stream.hpp"

namespace longpole::recorder {

// The threads that do the slow work: one maps buffers and keeps time; the flusher, which a stuck
// GPU runtime may block, collects that runtime's records and does all that needs the program's
// descriptors.
class Helper {
 public:
  explicit Helper(Recording& recording) : recording_(recording) {}

  // Gives an errno, or 0.
  int start();
  // Takes no lock.
  void ask_for(Stream& stream);
  void wake_flusher() { flusher_bell_.ring(); }
  void add_delivery(void (*deliver)());
  void collect_deliveries();
  // Opens and closes the gate by the clock. Gives the time of the next such change.
  Time follow_schedule(Time time);

 private:
  void run();
  void run_flusher();
  void start_flusher();
  void serve_streams();

  Recording& recording_;
  Bell bell_, flusher_bell_;
  Calibration calibration_;  // made by the first thread, since that opens a file
  bool has_served_ = false;
  std::atomic<Stream*> asking_ = nullptr;
  std::atomic<bool> has_flusher_ = false, wants_flush_ = false, is_leaving_ = false;
  std::mutex deliveries_mutex_;
  std::vector<void (*)()> deliveries_;
};

}  // namespace longpole::recorder
