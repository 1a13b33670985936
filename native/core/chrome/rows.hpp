#pragma once

#include <string>
#include <vector>

#include "chrome/event.hpp"
#include "collect/collector.hpp"
#include "util/interner.hpp"

namespace longpole {

// Turns events into rows of the model. Names, tracks and ids are numbered within this object, so
// that many can be filled at once; `commit` renumbers them.
class ChromeRows {
 public:
  // Whether `add` looks at the single arguments of such an event.
  static bool reads_arguments(const ChromeEvent& event);

  void add(const ChromeEvent& event);

  // A track's key is its class letter, pid, tid and label, joined by NUL.
  void commit(Collector& collector, Interner& track_keys);

  int64_t events = 0;
  bool is_kineto = false;
  ProblemCounts problems;
  std::vector<std::string> metadata;  // JSON arrays of name, pid, tid and args
  std::vector<int64_t> args_ids;
  std::vector<int64_t> args_offsets = {0};
  std::vector<char> args_text;

 private:
  void add_span(const ChromeEvent& event, Time start, char phase);
  void add_async(const ChromeEvent& event, Time start, bool is_end);
  void add_instant(const ChromeEvent& event, Time start);
  void add_counters(const ChromeEvent& event, Time start);
  void add_flow(const ChromeEvent& event, Time start, char phase);
  void add_call_details(const ChromeEvent& event, const SpanRow& span);
  void add_sync_record(const ChromeEvent& event, Time start);
  void add_metadata(const ChromeEvent& event);
  int32_t track(char type, std::string_view pid, std::string_view tid, std::string_view label = {});
  int32_t name(std::string_view token);
  int64_t new_id(const ChromeEvent& event);

  Interner names_, tracks_;
  std::string key_, last_key_;
  int32_t last_track_ = 0;
  int64_t ids_ = 0;
  std::vector<SpanRow> spans_;
  std::vector<HalfSpan> halves_;
  std::vector<OperationRow> operations_;
  std::vector<InstantRow> instants_;
  std::vector<CounterRow> counters_;
};

}  // namespace longpole
