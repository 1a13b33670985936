#pragma once

#include <deque>
#include <string>

#include "graph/tape.hpp"
#include "graph/tape_bytes.hpp"
#include "graph/tape_format.hpp"

namespace longpole {

// A span that is a row of its clock, or else has kUnknown for its number.
struct NumberedSpan {
  const SpanRow& span;
  int64_t row;
};

// A Point, as the linker gives it.
struct NewPoint {
  Time time = 0;
  Time since = kNoPredecessor;
  Time duration = 0;  // of the span that starts here
  Time early = 0;
  int64_t span = kUnknown;
  int64_t row = kUnknown;  // of its clock, which has that span's id, start and duration
  int32_t track = 0;
  int32_t context = kUntraced;
  int32_t own_context = kUntraced;  // of the thread's span that starts here
  int32_t out = kNoSlot;
  Side side = Side::START;
  DeviceState activity = DeviceState::COMPUTING;
  bool on_device = false;
  bool opaque = false;
  std::span<const Edge> edges;
  std::span<const Part> parts;
  std::span<const Export> exports;

  // Of GPU work.
  static NewPoint start_of(NumberedSpan work, int32_t context, int32_t out, DeviceState activity) {
    return {.time = work.span.start,
            .duration = work.span.dur,
            .span = work.span.id,
            .row = work.row,
            .track = work.span.track,
            .context = context,
            .out = out,
            .activity = activity,
            .on_device = true};
  }
  static NewPoint end_of(const SpanRow& work, int32_t context, int32_t out) {
    return {.time = work.end(),
            .since = work.dur,
            .span = work.id,
            .track = work.track,
            .context = context,
            .out = out,
            .side = Side::END,
            .on_device = true};
  }
};

struct Packing {
  // By track: the number of its clock, if its rows may be referred to, or else -1.
  std::vector<int32_t> clock_of;
  // Takes a block in sections that are best compressed apart. Its place is filled in later.
  std::function<void(std::span<const std::span<const uint8_t>>, const std::vector<RowRange>&)> keep;
};

// Points come in order of time, unless the writer is told otherwise.
class TapeWriter {
 public:
  TapeWriter(const std::string& path, Packing packing);

  // Blocks of more than a page are packed.
  void start_tape(int32_t number, int64_t block_points);
  bool is_packed() const { return block_points_ > kPagePoints; }

  void write(const NewPoint& point);
  // These three are for the usual points, and are compiled into their callers.
  // A thread's span whose start and end have no edges. The slot is the end's.
  void write_whole(int32_t track, NumberedSpan call, Time since, int32_t caller, int32_t context,
                   int32_t out);
  // A start that has only `work_edges`.
  void write_work(NumberedSpan work, int32_t context, int32_t out, DeviceState activity,
                  Source launch, Source before);
  // An end without edges.
  void write_work_end(const SpanRow& work, int32_t context, int32_t out);

  // For the rest of this page, only each track's points and those of all GPUs need be in order of
  // time, and an edge's source before its target. The page then waits for `end_page_before`.
  void loosen() { is_loose_ = true; }
  bool is_overdue() const { return is_overdue_; }
  // Takes a time that no point to come precedes. Does nothing if one that is written follows it.
  void end_page_before(Time next);

  std::vector<TapeBlock> finish();

 private:
  // A block's rows of one clock.
  struct Rows {
    int64_t next, page_first, first, clock;
  };
  struct Track {
    TapeBytes shapes;
    Rows* rows = nullptr;
    uint32_t place = 0;  // among the page's
    int32_t number = 0;
    tape_format::TrackGuess guess;
  };

  Track* brief_track(int32_t number);
  static bool may_open(const Track& track, Time time, int64_t row, Time since, int32_t caller,
                       int32_t context);
  static bool closes(Track& track, Time time, int64_t span, Time since, int32_t context);
  bool is_near(int32_t out, bool on_device) const;
  void put_row(Track& track, uint32_t word);
  void put_near(Track& track, int32_t out, bool on_device, Time time);
  void put_form(Track& track, tape_format::Form form, Time time, int64_t span);
  bool write_briefly(const NewPoint& point);
  [[gnu::cold]] void write_apart(int32_t track, NumberedSpan call, Time since, int32_t caller,
                                 int32_t context, int32_t out);
  [[gnu::cold]] void write_work_fully(NumberedSpan work, int32_t context, int32_t out,
                                      DeviceState activity, Source launch, Source before);
  [[gnu::cold]] void write_work_end_fully(const SpanRow& work, int32_t context, int32_t out);
  void write_fully(const NewPoint& point);

  void allow_points(int64_t count);
  [[gnu::cold]] void note_full_page();
  Time latest() const;
  void start_page(Time time);
  Track& add_track(int32_t number);
  void find_rows(Track& track, int64_t row);
  uint32_t put_start(Track& track, const NewPoint& point);
  uint32_t put_later_point(Track& track, const NewPoint& point);
  void put_time(const NewPoint& point);
  void put_span(const NewPoint& point);
  uint32_t put_edges(Track& track, const NewPoint& point);
  uint32_t put_new_out(const NewPoint& point);
  void put_more(const NewPoint& point);
  [[gnu::noinline]] void end_page();
  void end_block();

  std::vector<Track*> track_of_;  // null unless it has a point on the page
  TapeBytes symbols_, slots_, numbers_, shapes_, heads_;
  tape_format::SlotTimes slot_times_;
  Time time_ = kLongAgo;
  int64_t span_ = 0;
  int64_t points_left_ = 0;  // of those that are allowed on the page
  bool is_loose_ = false, is_overdue_ = false;
  int32_t outs_[2] = {};  // the last new ones, of threads and of GPUs
  tape_format::PageHead page_;
  TapeBlock block_;

  File file_;
  Packing packing_;
  std::vector<TapeBlock> blocks_;
  std::vector<tape_format::PageHead> pages_;
  int64_t block_points_ = 0, page_points_ = 0, allowed_points_ = 0;
  Time earlier_pages_last_ = kLongAgo;
  std::deque<Track> tracks_;  // the first `track_count_` are the page's
  size_t track_count_ = 0;
  std::deque<Rows> rows_;
  Rows no_rows_ = {kUnknown - 1};
  int64_t skipped_rows_ = 0, parts_ = 0;
};

}  // namespace longpole

#include "graph/brief_points.hpp"
