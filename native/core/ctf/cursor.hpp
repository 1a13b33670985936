#pragma once

#include "ctf/packets.hpp"

namespace longpole::ctf {

// What one job reads of a stream. It starts at the first extent's first event at or after `from`,
// and stops at the last extent's first event at or after `until`. Portions that meet so share no
// event and lose none, even where time runs backwards.
struct Portion {
  std::vector<Extent> extents;
  Time from = std::numeric_limits<Time>::min();
  Time until = std::numeric_limits<Time>::max();
  int32_t stream = 0;  // its number in the trace
};

// Gives a portion's events one by one. Damage costs the rest of its packet.
class Cursor {
 public:
  Cursor(const Plan& plan, Portion portion, uint64_t read_bytes)
      : plan_(plan), portion_(std::move(portion)), window_(read_bytes), decoder_(plan) {
    decoder_.fields[STREAM_NUMBER] = portion_.stream;
  }

  bool next() { return next_with_short_header() || next_slowly(); }

  // Plain intervals of one class, which lie evenly spaced.
  struct Intervals {
    static constexpr int kMost = 256;

    const EventClass* event;
    const uint8_t* first_body;
    uint64_t spacing;
    Time ends[kMost];
  };
  // Finds those that come next, and says how many there are.
  int find_intervals(int most, Intervals& found) const;
  // Goes on past some of them. Then only these two and `next` may be called.
  void pass(const Intervals& found, int count) {
    decoder_.position += 8 * found.spacing * count;
    decoder_.fields[CLOCK] = found.ends[count - 1] - origin_;
  }

  bool is_plain_interval() const { return event_.form->interval.bytes; }
  const Fields& fields() const { return decoder_.fields; }
  int64_t operator[](Slot slot) const { return fields().integer(slot); }
  const Rule& rule() const { return event_.form->rule; }
  int32_t name() const { return event_.name; }
  int32_t family() const { return event_.family; }
  Time time() const { return time_; }
  Time time_of(Slot slot) const { return to_time(*packet_.stream, fields()[slot]); }
  int64_t damaged_packets() const { return damaged_packets_; }
  uint64_t bytes_read() const { return bytes_read_; }

 private:
  // The usual case, and the same as `decode` for it. If it fails, nothing has moved.
  [[gnu::always_inline]] bool next_with_short_header() {
    const uint64_t position = decoder_.position, limit = decoder_.limit;
    const uint64_t start = decoder_.aligned(header_.alignment), body = start + header_.size;
    if (body > limit) return false;
    const uint8_t* bytes = decoder_.at(start);
    const uint64_t id = header_.id.word(bytes) >> header_.id.shift & header_.id.mask;
    const uint64_t low_bits = header_.time.word(bytes) >> header_.time.shift;
    const uint64_t clock = Decoder::advanced(fields()[CLOCK], low_bits, header_.time.mask);
    if (id >= header_.ids || clock - earliest_ > plausible_) return false;
    event_ = classes_[id];
    time_ = clock < nanoseconds_until_ ? static_cast<Time>(clock + origin_)
                                       : to_time(*packet_.stream, clock);
    const Form* form = event_.form;
    if (!form || time_ >= stop_) return false;
    if (form->is_one_run) {
      if (body + form->run.size > limit) return false;
      decoder_.position = body + form->run.size;
      decoder_.load_bytewise(form->run, decoder_.at(body));
    } else if (decoder_.position = body; decoder_.run(*form->body) != Outcome::DONE) {
      decoder_.position = position;
      return false;
    }
    decoder_.fields[CLOCK] = clock;
    return true;
  }

  Outcome decode();
  bool next_slowly();
  bool next_in_packet();
  bool next_packet();
  void bound_times();
  void cache_plan();
  uint64_t slide(uint64_t least);

  const Plan& plan_;
  Portion portion_;
  Window window_;
  Decoder decoder_;
  Packet packet_{};
  EventClass event_;
  // From the stream's plan, to be near at hand.
  ShortHeader header_;
  const EventClass* classes_ = nullptr;
  uint64_t origin_ = 0,
           nanoseconds_until_ = 0;  // below this, the clock needs only the origin added
  Time time_ = 0, stop_ = 0;
  uint64_t earliest_ = 0, plausible_ = kAbsent;  // the cycles that an event of this packet may have
  size_t extents_opened_ = 0;
  uint64_t packet_at_ = 0, next_packet_at_ = 0, extent_end_ = 0, content_end_ = 0;
  bool is_cut_ = false;
  int64_t damaged_packets_ = 0;
  uint64_t bytes_read_ = 0;
};

}  // namespace longpole::ctf
