// The part of TapeWriter that writes the brief forms.
#pragma once

#include "graph/tape_writer.hpp"

namespace longpole {

// Null unless its points may be brief.
inline TapeWriter::Track* TapeWriter::brief_track(int32_t number) {
  Track* track = track_of_.data()[number];
  return track && track->place < tape_format::kStatedTrack ? track : nullptr;
}

inline bool TapeWriter::may_open(const Track& track, Time time, int64_t row, Time since,
                                 int32_t caller, int32_t context) {
  return row == track.rows->next && since == time - track.guess.last &&
         (caller | context) >> tape_format::kBriefContextBits == 0;
}

inline bool TapeWriter::closes(Track& track, Time time, int64_t span, Time since, int32_t context) {
  const tape_format::OpenSpan& open = track.guess.innermost();
  return open.end == time && open.span == span && open.context == context &&
         since == time - track.guess.last;
}

// Whether a byte holds the step to this slot.
inline bool TapeWriter::is_near(int32_t out, bool on_device) const {
  return static_cast<uint32_t>(out - outs_[on_device]) <= UINT8_MAX;
}

inline void TapeWriter::put_row(Track& track, uint32_t word) {
  ++track.rows->next;
  track.shapes.make_room(sizeof word), track.shapes.put_word(word);
}

inline void TapeWriter::put_near(Track& track, int32_t out, bool on_device, Time time) {
  slots_.put_byte(out - std::exchange(outs_[on_device], out));
  slot_times_[track.guess.out = out] = time;
}

inline void TapeWriter::put_form(Track& track, tape_format::Form form, Time time, int64_t span) {
  symbols_.put_byte(track.place << tape_format::kFormBits | form);
  page_.digest += time ^ span;
  track.guess.last = time_ = time;
  if (--points_left_ <= 0) note_full_page();
}

inline bool TapeWriter::write_briefly(const NewPoint& point) {
  using namespace tape_format;
  if (!point.edges.empty() || !point.parts.empty() || !point.exports.empty()) return false;
  Track* const track = brief_track(point.track);
  if (!track || point.opaque || point.on_device) return false;
  const bool has_out = point.out != kNoSlot;
  if (point.side == Side::START) {
    if (has_out ||
        !may_open(*track, point.time, point.row, point.since, point.context, point.own_context))
      return false;
    put_row(*track, uint32_t(point.context) << kBriefContextBits | point.own_context);
    track->guess.push() = {point.time + point.duration, point.span, kNoSlot, point.own_context};
    return put_form(*track, kOpen, point.time, point.span), true;
  }
  if (point.side != Side::END || (has_out && !is_near(point.out, false)) ||
      !closes(*track, point.time, point.span, point.since, point.context)) {
    return false;
  }
  --track->guess.depth;
  if (has_out) put_near(*track, point.out, false, point.time);
  return put_form(*track, has_out ? kCloseWithOut : kClose, point.time, point.span), true;
}

inline void TapeWriter::write_whole(int32_t number, NumberedSpan call, Time since, int32_t caller,
                                    int32_t context, int32_t out) {
  using namespace tape_format;
  Track* const track = brief_track(number);
  const Time start = call.span.start, end = call.span.end();
  const int64_t id = call.span.id;
  const bool has_out = out != kNoSlot;
  if (!track || !may_open(*track, start, call.row, since, caller, context) ||
      (has_out && !is_near(out, false))) {
    return write_apart(number, call, since, caller, context, out);
  }
  put_row(*track, uint32_t(caller) << kBriefContextBits | context);
  if (has_out) put_near(*track, out, false, end);
  page_.digest += start ^ id, --points_left_;
  put_form(*track, has_out ? kWholeWithOut : kWhole, end, id);
}

inline void TapeWriter::write_work(NumberedSpan work, int32_t context, int32_t out,
                                   DeviceState activity, Source launch, Source before) {
  using namespace tape_format;
  Track* const track = brief_track(work.span.track);
  const Time start = work.span.start, end = work.span.end();
  const uint32_t step = track ? launch.slot - track->guess.launch.slot : UINT32_MAX;
  if (step > INT8_MAX || work.row != track->rows->next || !is_near(out, true) ||
      before.slot != track->guess.out || before.time != track->guess.last ||
      context >> (32 - kActivityBits)) {
    return write_work_fully(work, context, out, activity, launch, before);
  }
  TrackGuess& guess = track->guess;
  put_row(*track, uint32_t(context) << kActivityBits | uint32_t(activity));
  const bool is_stated = slot_times_[guess.launch.slot = launch.slot] != launch.time;
  slots_.put_byte(step << 1 | is_stated);
  if (is_stated) {
    numbers_.make_room(2 * sizeof(Time));
    numbers_.put(zigzag(launch.time - std::exchange(guess.launch.time, launch.time)));
  }
  put_near(*track, out, true, start);
  guess.push() = {end, work.span.id, out, context};
  block_.reach = std::max(block_.reach, end);
  page_.edges += 2, ++page_.extras;
  put_form(*track, kWork, start, work.span.id);
}

inline void TapeWriter::write_work_end(const SpanRow& work, int32_t context, int32_t out) {
  Track* const track = brief_track(work.track);
  const Time end = work.end();
  if (!track || !closes(*track, end, work.id, work.dur, context) ||
      out != track->guess.innermost().out)
    return write_work_end_fully(work, context, out);
  --track->guess.depth;
  slot_times_[track->guess.out = out] = end;
  put_form(*track, tape_format::kWorkEnd, end, work.id);
}

}  // namespace longpole
