#include "ctf/cursor.hpp"

namespace longpole::ctf {

constexpr Time kEarliest = std::numeric_limits<Time>::min();

Outcome Cursor::decode() {
  const StreamPlan& stream = *packet_.stream;
  const uint64_t start = decoder_.position;
  const Outcome header = decoder_.run(stream.event_header);
  if (header != Outcome::DONE) return header;
  event_ = stream.event(fields()[EVENT_CLASS]);
  const uint64_t clock = fields()[CLOCK];
  if (!event_.form || clock - earliest_ > plausible_) return Outcome::DAMAGED;
  time_ = to_time(stream, clock);
  const Outcome body = decoder_.run(*event_.form->body);
  return body == Outcome::DONE && decoder_.position == start ? Outcome::DAMAGED : body;
}

bool Cursor::next_slowly() {
  while (true) {
    if (!next_in_packet()) {
      if (!next_packet()) break;
    } else if (time_ >= stop_) {
      break;
    } else if (time_ >= portion_.from) {
      portion_.from = kEarliest;
      return true;
    }
  }
  decoder_.limit = content_end_ = extent_end_ = 0;
  extents_opened_ = portion_.extents.size();
  window_.release();
  return false;
}

bool Cursor::next_in_packet() {
  const uint64_t position = decoder_.position, clock = decoder_.fields[CLOCK];
  if (position >= content_end_) return false;
  Outcome outcome;
  for (uint64_t least = 1;;) {
    const uint64_t shown = slide(least);
    outcome = decode();
    if (outcome == Outcome::DONE) return true;
    decoder_.position = position;
    decoder_.fields[CLOCK] = clock;
    if (outcome == Outcome::DAMAGED || decoder_.limit == content_end_) break;
    if (shown >= kMostEventBytes) break;
    least = 2 * shown;
  }
  // A packet with no length in bits ends in padding, up to a whole byte.
  const bool is_padding = packet_.bytes == kAbsent && content_end_ - position < 8;
  // The index has reported a cut, and the portion before this one reports what is passed over.
  const bool is_known = (is_cut_ && outcome == Outcome::SHORT) || portion_.from != kEarliest;
  damaged_packets_ += !is_padding && !is_known;
  return false;
}

uint64_t Cursor::slide(uint64_t least) {
  const uint64_t first = decoder_.position / 8;
  const auto bytes = window_.from(packet_at_ + first, least);
  decoder_.show(bytes.data(), first, std::min(content_end_, (first + bytes.size()) * 8));
  return bytes.size();
}

bool Cursor::next_packet() {
  while (next_packet_at_ >= extent_end_) {
    if (extents_opened_ == portion_.extents.size()) return false;
    if (extents_opened_) portion_.from = kEarliest;
    const Extent& extent = portion_.extents[extents_opened_++];
    window_.open(extent);
    next_packet_at_ = extent.begin, extent_end_ = extent.end;
    const bool is_last = extents_opened_ == portion_.extents.size();
    stop_ = is_last ? portion_.until : std::numeric_limits<Time>::max();
  }
  packet_at_ = next_packet_at_;
  const uint64_t left = extent_end_ - packet_at_;
  if (open_packet(plan_, window_, packet_at_, decoder_, packet_) != Outcome::DONE) {
    // The file has changed since it was indexed.
    ++damaged_packets_;
    return false;
  }
  next_packet_at_ += std::min(packet_.bytes, left);
  bytes_read_ += next_packet_at_ - packet_at_;
  is_cut_ = packet_.bytes != kAbsent && packet_.bytes > left;
  content_end_ = std::min(packet_.content_bits, left * 8);
  bound_times();
  cache_plan();
  return true;
}

void Cursor::cache_plan() {
  const StreamPlan& stream = *packet_.stream;
  header_ = stream.short_header;
  header_.ids = std::min(header_.ids, stream.by_small_id.size());
  classes_ = stream.by_small_id.data();
  origin_ = stream.origin;
  nanoseconds_until_ = stream.frequency == kSecond && stream.origin < kNever ? kNever - origin_ : 0;
}

// A damaged time would stall the merge of streams and stretch the whole trace. Some tracers put an
// event a little outside its packet's range, so a second is allowed on each side.
void Cursor::bound_times() {
  const uint64_t begin = fields()[CLOCK], end = fields()[END_TIME];
  const uint64_t second = packet_.stream->frequency;
  earliest_ = 0, plausible_ = kAbsent;
  if (end == 0 || end < begin || end >= kAbsent - second) return;
  earliest_ = begin - std::min(begin, second);
  plausible_ = end + second - earliest_;
}

int Cursor::find_intervals(int most, Intervals& found) const {
  if (header_.alignment > 8 || decoder_.position % 8 || stop_ <= Time(origin_) ||
      decoder_.position + header_.size > decoder_.limit) {
    return 0;
  }
  const uint8_t* at = decoder_.at(decoder_.position);
  const uint64_t id_mask = header_.id.mask << header_.id.shift;
  const uint64_t id_bits = header_.id.word(at) & id_mask, id = id_bits >> header_.id.shift;
  if (id >= header_.ids || !classes_[id].form || !classes_[id].form->interval.bytes) return 0;
  found.event = &classes_[id], found.first_body = at + header_.size / 8;
  const uint64_t spacing = found.spacing = header_.size / 8 + found.event->form->interval.bytes;
  const int64_t whole = (decoder_.at(decoder_.limit) - at) / spacing;
  const uint64_t until = std::min(nanoseconds_until_, stop_ - origin_);
  const Load id_load = header_.id, time_load = header_.time;
  const uint64_t earliest = earliest_, plausible = plausible_, origin = origin_;
  uint64_t clock = fields()[CLOCK];
  int count = 0;
  for (const int end = std::min<int64_t>({most, whole, Intervals::kMost}); count < end;
       ++count, at += spacing) {
    clock = Decoder::advanced(clock, time_load.word(at) >> time_load.shift, time_load.mask);
    if ((id_load.word(at) & id_mask) != id_bits || clock - earliest > plausible || clock >= until)
      break;
    found.ends[count] = clock + origin;
  }
  return count;
}

}  // namespace longpole::ctf
