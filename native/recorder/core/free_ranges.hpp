#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "core/open_spans.hpp"
#include "core/recorder.hpp"
#include "core/stream.hpp"

namespace longpole::recorder {

// Ranges that belong to no thread, since any may end them.
class FreeRanges {
 public:
  explicit FreeRanges(Recording& recording);

  uint64_t start(Name name, std::string_view args);
  void stop(uint64_t id);
  void close();

 private:
  struct Range {
    Name name;
    Time start;
    std::string args;
    bool is_kept, is_lost;
    OpenEvent* shown = nullptr;
  };
  OpenEvent* show(const Range& range);

  Recording& recording_;
  std::mutex mutex_;
  Stream stream_;
  OpenSpans open_;
  std::optional<TrackId> track_;
  Time first_start_ = 0;
  size_t slots_used_ = 0;
  std::vector<OpenEvent*> free_slots_;
  std::unordered_map<uint64_t, Range> ranges_;
};

}  // namespace longpole::recorder
