#pragma once

#include <vector>

#include "model/rows.hpp"
#include "parquet/column_buffer.hpp"
#include "totals/histograms.hpp"
#include "util/flat_map.hpp"

namespace longpole {

// Sums over the spans of one track, name and kind.
struct Total {
  int32_t track = 0;
  int32_t name = 0;
  Kind kind = Kind::RANGE;
  int64_t count = 0;
  Time total = 0;
  Time self = 0;
  Time least = kNever;
  Time most = 0;
  int64_t bytes = 0;
  Time first_start = 0;
  Time most_start = 0;
  Time last_end = kLongAgo;
  // Kernels that had the GPU to themselves, and those that shared it with another stream.
  int64_t alone_count = 0;
  Time alone = 0;
  int64_t shared_count = 0;
  Time shared = 0;

  static constexpr auto fields() {
    using Self = Total;
    return std::tuple{
        LONGPOLE_FIELD(track),       LONGPOLE_FIELD(name),       LONGPOLE_FIELD(kind),
        LONGPOLE_FIELD(count),       LONGPOLE_FIELD(total),      LONGPOLE_FIELD(self),
        LONGPOLE_FIELD(least),       LONGPOLE_FIELD(most),       LONGPOLE_FIELD(bytes),
        LONGPOLE_FIELD(first_start), LONGPOLE_FIELD(most_start), LONGPOLE_FIELD(last_end),
        LONGPOLE_FIELD(alone_count), LONGPOLE_FIELD(alone),      LONGPOLE_FIELD(shared_count),
        LONGPOLE_FIELD(shared)};
  }
};

// Sums a trace in one pass. Spans come clock by clock, each in order of time.
class Totals {
 public:
  explicit Totals(const std::vector<TrackType>& track_types);
  Totals(const Totals&) = delete;

  // Also sets each span's depth, since self times need the same stack.
  void add(ColumnBuffer& spans);
  // Gives the time for which the clock's device was busy.
  Time end_clock();

  std::vector<Total> totals() const;
  std::vector<HistogramRow> by_name() const { return by_name_.rows(); }
  std::vector<HistogramRow> by_track() const { return by_track_.rows(); }
  int64_t crossed() const { return crossed_; }
  void keep(auto& archive) {
    archive(tracks_, open_tracks_, total_ids_, totals_, tallies_, by_name_, by_track_, running_,
            busy_, busy_until_, crossed_);
  }

 private:
  // The part of a total that every span touches, in one line of the processor's cache.
  struct alignas(64) Tally {
    int64_t count = 0;
    uint64_t self = 0;  // on a thread; it may wrap on its way
    Time total = 0, least = kNever, most = 0, last_end = kLongAgo;
    int64_t bytes = 0;
    Histograms::Table by_name = Histograms::kNoTable, by_track = Histograms::kNoTable;
    Kind kind = Kind::RANGE;
  };
  struct Open {
    Time end;
    int32_t total;
    uint32_t outer;  // on a thread: the place of the next span below that ends no sooner
  };
  struct Track {
    TrackType type;
    std::vector<Open> open;  // a thread's are those up to `top`, on kFloors that never end
    size_t top = 0;
    std::vector<int32_t> recent_totals;  // by name, once the track is busy; -1 for none
    int64_t lookups = 0;

    void keep(auto& archive) { archive(open, top, recent_totals, lookups); }
  };
  struct Running {
    Time end, dur, overlap;
    int32_t track, total;
  };

  // Some rows' columns.
  struct Strip {
    size_t count;
    const int64_t *start, *dur, *bytes;  // the last is null if none has any
    const int32_t *track, *name, *kind;
    int32_t* depth;
  };

  void find_totals(const Strip& rows, int32_t* totals);
  int32_t look_up(int32_t index, int32_t name, Kind kind, Time start);
  void tally(const Strip& rows, const int32_t* totals);
  void count_durations(const Strip& rows, const int32_t* totals);
  void nest(const Strip& rows, const int32_t* totals);
  size_t add_siblings(const Strip& rows, const int32_t* totals, size_t first, Track& thread);
  // These two give the span's depth.
  int32_t add_to_thread(const SpanRow& span, int32_t total, Track& thread);
  int32_t add_elsewhere(const SpanRow& span, int32_t total, Track& track);
  static int32_t take_level(const SpanRow& span, std::vector<Open>& open);
  [[gnu::noinline]] size_t overhang(const SpanRow& span, const Track& thread);
  void add_kernel(const SpanRow& span, int32_t total);
  void retire_kernels(Time time);

  std::vector<Track> tracks_;
  std::vector<int32_t> open_tracks_;
  FlatMap<int32_t> total_ids_;
  std::vector<Total> totals_;
  std::vector<Tally> tallies_;
  Histograms by_name_, by_track_;
  std::vector<Running> running_;
  Time busy_ = 0, busy_until_ = kLongAgo;
  int64_t crossed_ = 0;
};

}  // namespace longpole
