#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "core/files.hpp"
#include "core/layout.hpp"

namespace longpole::recorder::sched {

enum class State : uint8_t { BLOCKED, RUNNABLE, RUNNING, SAMPLE };
enum class Definition : uint8_t { PROCESS = 16, THREAD, NAME, LOSS, FAILURE };
// What an interval's `other` stands for: who woke the thread, who had its CPU, or what it ran.
enum class Other : uint8_t { NONE, THREAD, LIKELY_THREAD, NAME, OUTSIDER };

// All are of one size, so that readers/ctf/scheduling/ can take them as an array.
struct Interval {
  Time timestamp;
  State state;
  Other other_is;
  uint16_t cpu;
  uint32_t thread, other;
  uint32_t ago;  // how long before its timestamp it ended
  Time duration;
};

// A CTF trace of its own in the recording, valid at every instant. It is made at the first event.
class Trace {
 public:
  Trace(std::string output, Time boot_at_epoch, Time keep_last)
      : output_(std::move(output)), boot_at_epoch_(boot_at_epoch), keep_last_(keep_last) {}
  ~Trace();

  void define(Time time, Definition what, uint32_t number, uint32_t owner, int64_t value,
              std::string_view text);
  void add(const Interval& interval);

 private:
  struct File {
    std::string name;
    size_t most_buffer_bytes;
    Mapping buffer;
    uint64_t size = 0;
  };

  bool make_folder();
  bool append(File& file, std::string_view event);
  void close(File& file);
  void forget_before(Time time);

  std::string output_, folder_;
  Time boot_at_epoch_, keep_last_;
  File definitions_{"definitions", 64 << 10}, intervals_{"intervals", 1 << 20};
  bool has_failed_ = false;
  Time next_file_at_ = 0;
  uint64_t files_ = 0;
  std::deque<std::pair<std::string, Time>> closed_files_;  // with their last times
};

}  // namespace longpole::recorder::sched
