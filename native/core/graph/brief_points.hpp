// The part of TapeWriter that writes the brief forms.
#pragma once

#include "graph/tape_writer.hpp"

namespace longpole {

inline TapeWriter::Track* TapeWriter::brief_track(const NewPoint& point) {
  Track* track = track_of_.data()[point.track];
  const bool may_be = track && track->place < tape_format::kStatedTrack && point.time >= time_;
  return may_be && !point.opaque ? track : nullptr;
}

inline bool TapeWriter::is_next_row(const Track& track, const NewPoint& start) const {
  return start.row == track.rows->next;
}

inline bool TapeWriter::is_open(Track& track, const NewPoint& start) const {
  return is_next_row(track, start) && start.since == start.time - track.guess.last &&
         (start.context | start.own_context) >> tape_format::kBriefContextBits == 0;
}

// Whether a byte holds the step to its slot.
inline bool TapeWriter::is_near(const NewPoint& point) const {
  return static_cast<uint32_t>(point.out - outs_[point.on_device]) <= UINT8_MAX;
}

inline void TapeWriter::put_open(Track& track, const NewPoint& start) {
  ++track.rows->next;
  track.shapes.make_room(sizeof(uint32_t));
  track.shapes.put_word(uint32_t(start.context) << tape_format::kBriefContextBits |
                        start.own_context);
}

inline void TapeWriter::put_near(Track& track, const NewPoint& point, Time time) {
  slots_.put_byte(point.out - std::exchange(outs_[point.on_device], point.out));
  slot_times_[track.guess.out = point.out] = time;
}

inline void TapeWriter::put_form(Track& track, tape_format::Form form, Time time, int64_t span) {
  symbols_.put_byte(track.place << tape_format::kFormBits | form);
  page_.digest += time ^ span;
  track.guess.last = time_ = time;
  if (--points_left_ <= 0) end_page();
}

inline bool TapeWriter::write_briefly(const NewPoint& point) {
  using namespace tape_format;
  if (!point.edges.empty() || !point.parts.empty() || !point.exports.empty()) return false;
  Track* const track = brief_track(point);
  if (!track) return false;
  TrackGuess& guess = track->guess;
  if (point.side == Side::START) {
    if (point.on_device || point.out != kNoSlot || !is_open(*track, point)) return false;
    put_open(*track, point);
    guess.push() = {point.time + point.duration, point.span, kNoSlot, point.own_context};
    return put_form(*track, kOpen, point.time, point.span), true;
  }
  const tape_format::OpenSpan& open = guess.innermost();
  if (point.side != Side::END || open.end != point.time || open.span != point.span ||
      open.context != point.context || point.since != point.time - guess.last) {
    return false;
  }
  const bool has_out = point.out != kNoSlot;
  if (point.on_device ? !has_out || point.out != open.out : has_out && !is_near(point))
    return false;
  --guess.depth;
  if (point.on_device) {
    slot_times_[guess.out = point.out] = point.time;
    put_form(*track, kWorkEnd, point.time, point.span);
  } else {
    if (has_out) put_near(*track, point, point.time);
    put_form(*track, has_out ? kCloseWithOut : kClose, point.time, point.span);
  }
  return true;
}

// Only a copy is passed on, so that the caller's point need not be in memory.
inline void TapeWriter::write(const NewPoint& point) {
  if (!write_briefly(point)) write_fully(NewPoint(point));
}

inline void TapeWriter::write_whole(const NewPoint& start) {
  using namespace tape_format;
  Track* const track = brief_track(start);
  const bool has_out = start.out != kNoSlot;
  if (!track || !is_open(*track, start) || start.duration < 0 || (has_out && !is_near(start)))
    return write_apart(start);
  const Time end = start.time + start.duration;
  put_open(*track, start);
  if (has_out) put_near(*track, start, end);
  page_.digest += start.time ^ start.span, --points_left_;
  put_form(*track, has_out ? kWholeWithOut : kWhole, end, start.span);
}

inline void TapeWriter::write_work(const NewPoint& start, Source launch, Source before) {
  using namespace tape_format;
  Track* const track = brief_track(start);
  if (!track) return write_work_fully(start, launch, before);
  TrackGuess& guess = track->guess;
  const uint32_t step = launch.slot - guess.launch.slot;
  if (!is_next_row(*track, start) || !is_near(start) || step > INT8_MAX ||
      launch.time > start.time || before.slot != guess.out || before.time != guess.last ||
      start.activity == DeviceState::COMMUNICATION || start.context >> (32 - kActivityBits)) {
    return write_work_fully(start, launch, before);
  }
  ++track->rows->next;
  track->shapes.make_room(sizeof(uint32_t));
  track->shapes.put_word(uint32_t(start.context) << kActivityBits | uint32_t(start.activity));
  const bool is_stated = slot_times_[guess.launch.slot = launch.slot] != launch.time;
  slots_.put_byte(step << 1 | is_stated);
  if (is_stated) {
    numbers_.make_room(2 * sizeof(Time));
    numbers_.put(zigzag(launch.time - std::exchange(guess.launch.time, launch.time)));
  }
  put_near(*track, start, start.time);
  const Time end = start.time + start.duration;
  guess.push() = {end, start.span, start.out, start.context};
  block_.reach = std::max(block_.reach, end);
  page_.edges += 2, ++page_.extras;
  put_form(*track, kWork, start.time, start.span);
}

}  // namespace longpole
