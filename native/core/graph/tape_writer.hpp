#pragma once

#include <deque>
#include <string>

#include "graph/tape.hpp"
#include "graph/tape_bytes.hpp"
#include "graph/tape_format.hpp"

namespace longpole {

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
};

struct Packing {
  // By track: the number of its clock, if its rows may be referred to, or else -1.
  std::vector<int32_t> clock_of;
  // Takes a block in sections that are best compressed apart. Its place is filled in later.
  std::function<void(std::span<const std::span<const uint8_t>>, const std::vector<RowRange>&)> keep;
};

// The brief forms are written in line, where the caller's constants leave little to be tested.
class TapeWriter {
 public:
  TapeWriter(const std::string& path, Packing packing);

  // Blocks of more than a page are packed.
  void start_tape(int32_t number, int64_t block_points);
  [[gnu::always_inline]] void write(const NewPoint& point);
  // Writes the start of a thread's span, and then its end, where neither has an edge. The slot
  // `start.out` is the end's.
  [[gnu::always_inline]] void write_whole(const NewPoint& start);
  // Writes a GPU start that has only `work_edges`.
  [[gnu::always_inline]] void write_work(const NewPoint& start, Source launch, Source before);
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

  // Null unless the point may be brief there.
  [[gnu::always_inline]] Track* brief_track(const NewPoint& point);
  [[gnu::always_inline]] bool is_next_row(const Track& track, const NewPoint& start) const;
  [[gnu::always_inline]] bool is_open(Track& track, const NewPoint& start) const;
  [[gnu::always_inline]] bool is_near(const NewPoint& point) const;
  [[gnu::always_inline]] void put_open(Track& track, const NewPoint& start);
  [[gnu::always_inline]] void put_near(Track& track, const NewPoint& point, Time time);
  [[gnu::always_inline]] void put_form(Track& track, tape_format::Form form, Time time,
                                       int64_t span);
  [[gnu::always_inline]] bool write_briefly(const NewPoint& point);
  [[gnu::noinline]] void write_apart(NewPoint start);
  [[gnu::noinline]] void write_work_fully(NewPoint start, Source launch, Source before);
  [[gnu::noinline]] void write_fully(const NewPoint& point);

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
  int64_t points_left_ = 0;  // on the page
  int32_t outs_[2] = {};     // the last new ones, of threads and of GPUs
  tape_format::PageHead page_;
  TapeBlock block_;

  File file_;
  Packing packing_;
  std::vector<TapeBlock> blocks_;
  std::vector<tape_format::PageHead> pages_;
  int64_t block_points_ = 0, page_points_ = 0;
  std::deque<Track> tracks_;  // the first `track_count_` are the page's
  size_t track_count_ = 0;
  std::deque<Rows> rows_;
  Rows no_rows_ = {kUnknown - 1};
  int64_t skipped_rows_ = 0, parts_ = 0;
};

}  // namespace longpole

#include "graph/brief_points.hpp"
