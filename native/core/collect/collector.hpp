#pragma once

#include <memory>
#include <string>
#include <vector>

#include "collect/sorter.hpp"
#include "model/rows.hpp"
#include "util/interner.hpp"

namespace longpole {

// One half of a span, for formats that write its begin and end apart.
struct HalfSpan {
  Time start = 0;
  SpanRow span;
  uint64_t scope = 0;  // halves pair up, innermost first, within one scope
  bool is_end = false;

  bool precedes_at_same_start(const HalfSpan& other) const { return span.id < other.span.id; }
};

struct TrackSummary {
  int64_t spans = 0;
  Time last_start = kLongAgo;
  // Two inputs that agree on these hold the same run.
  uint64_t kernel_digest = 0;
  uint64_t span_digest = 0;

  static constexpr auto fields() {
    using Self = TrackSummary;
    return std::tuple{LONGPOLE_FIELD(spans), LONGPOLE_FIELD(kernel_digest),
                      LONGPOLE_FIELD(span_digest)};
  }
};

// Takes one source's rows in any order, and gives them back in order of time, nested, and without
// the spans whose times cannot be true.
class Collector {
 public:
  Collector(std::shared_ptr<Interner> names, const std::string& scratch, size_t buffer_bytes,
            int64_t first_id);

  Interner& names() { return *names_; }
  ProblemCounts& problems() { return problems_; }
  int64_t next_id() const { return next_id_; }
  int64_t reserve_ids(int64_t count) { return std::exchange(next_id_, next_id_ + count); }

  void add(const SpanRow& span);
  void add(const HalfSpan& half);
  void add(const OperationRow& row) { add_timed(operations_, row); }
  void add(const InstantRow& row) { add_timed(instants_, row); }
  void add(const CounterRow& row) { add_timed(counters_, row); }

  // Ends the input. `time_base` is added to every time given back.
  const std::vector<TrackSummary>& close(size_t tracks, Time time_base);

  std::vector<SpanRow> drain_spans(size_t most);
  std::vector<OperationRow> drain_operations(size_t most) { return drain(operations_, most); }
  std::vector<InstantRow> drain_instants(size_t most) { return drain(instants_, most); }
  std::vector<CounterRow> drain_counters(size_t most) { return drain(counters_, most); }

 private:
  template <class Row>
  void add_timed(Sorter<Row>& sorter, const Row& row) {
    if (has_time(row.start)) sorter.push(row);
  }

  template <class Row>
  std::vector<Row> drain(Sorter<Row>& sorter, size_t most) {
    std::vector<Row> rows;
    for (Row row; rows.size() < most && sorter.pop(row);) {
      row.start += time_base_;
      rows.push_back(row);
    }
    return rows;
  }

  bool has_time(Time time);
  void pair_halves();
  bool is_untimed(const SpanRow& span) const;
  bool is_too_long(const SpanRow& span) const;
  void nest(SpanRow& span);

  std::shared_ptr<Interner> names_;
  Sorter<SpanRow> spans_;
  Sorter<HalfSpan> halves_;
  Sorter<OperationRow> operations_;
  Sorter<InstantRow> instants_;
  Sorter<CounterRow> counters_;
  ProblemCounts problems_;
  std::vector<TrackSummary> tracks_;
  std::vector<std::vector<Time>> open_ends_;  // by track, then depth
  int64_t next_id_;
  Time time_base_ = 0;
  // Over the spans that do not start at zero, which is how profilers write a lost time.
  Time first_start_ = kNever, last_start_ = kLongAgo, last_end_ = kLongAgo;
  Time last_host_end_ = kLongAgo, last_half_ = kLongAgo;
};

}  // namespace longpole
