#include "graph/tape_writer.hpp"

#include <algorithm>
#include <stdexcept>

namespace longpole {
namespace {

constexpr int64_t kBlockParts = 1 << 18, kPageParts = 1 << 16;
// A reader fetches every row between a block's first and last.
constexpr int64_t kMostSkippedRows = 1 << 17;
constexpr size_t kMostPointBytes = 128, kMostEdgeBytes = 80, kMostBriefSlotBytes = 2;

}  // namespace

using namespace tape_format;

TapeWriter::TapeWriter(const std::string& path, Packing packing)
    : track_of_(packing.clock_of.size()), file_(File::create(path)), packing_(std::move(packing)) {}

void TapeWriter::start_tape(int32_t number, int64_t block_points) {
  end_page(), end_block();
  block_ = {.tape = number};
  block_points_ = std::clamp<int64_t>(block_points, 1, kMostBlockPoints);
  page_points_ = std::min(block_points_, kPagePoints);
  time_ = earlier_pages_last_ = kLongAgo;
}

[[gnu::noinline]] void TapeWriter::start_page(Time time) {
  page_ = {.origin = time, .first = time, .first_place = static_cast<uint32_t>(block_.points)};
  for (int section = 0; const TapeBytes* bytes : {&shapes_, &symbols_, &slots_, &numbers_})
    page_.offsets[section++] = bytes->size();
  time_ = time, span_ = outs_[0] = outs_[1] = 0, points_left_ = allowed_points_ = 0;
  slot_times_.reset(SlotTimes::size_for(page_points_));
  allow_points(page_points_);
}

[[gnu::noinline]] TapeWriter::Track& TapeWriter::add_track(int32_t number) {
  if (track_count_ == tracks_.size()) tracks_.emplace_back();
  Track& track = tracks_[track_count_];
  track.number = number, track.place = track_count_++, track.rows = &no_rows_;
  track.guess = TrackGuess(page_.origin);
  return *(track_of_[number] = &track);
}

[[gnu::noinline]] void TapeWriter::find_rows(Track& track, int64_t row) {
  const int32_t clock = packing_.clock_of[track.number];
  if (clock < 0) return;
  const auto known = std::ranges::find(rows_, clock, &Rows::clock);
  track.rows = known != rows_.end() ? &*known : &rows_.emplace_back(row, row, row, clock);
}

void TapeWriter::put_time(const NewPoint& point) { numbers_.put(zigzag(point.time - time_)); }

void TapeWriter::put_span(const NewPoint& point) {
  numbers_.put(zigzag(point.span - std::exchange(span_, point.span)));
}

uint32_t TapeWriter::put_start(Track& track, const NewPoint& point) {
  tape_format::OpenSpan& open = track.guess.push();
  open = {point.time + point.duration, point.span, point.out, point.on_device ? point.context : -1};
  if (track.rows == &no_rows_ && is_packed() && point.row != kUnknown) find_rows(track, point.row);
  if (track.rows != &no_rows_) {
    const int64_t skipped = point.row - track.rows->next;
    if (skipped == 0) return ++track.rows->next, kGuessed;
    if (skipped > 0 && (skipped_rows_ += skipped) < kMostSkippedRows) {
      numbers_.put(skipped), track.rows->next += skipped + 1;
      return kHalfGuessed;
    }
  }
  put_time(point), put_span(point);
  if (point.on_device) {
    numbers_.put(point.duration);
  } else {
    open.end = point.time;
  }
  return 0;
}

uint32_t TapeWriter::put_later_point(Track& track, const NewPoint& point) {
  const tape_format::OpenSpan& open = track.guess.innermost();
  if (open.span == point.span && open.end == point.time) return kGuessed;
  put_time(point);
  if (open.span == point.span) return kHalfGuessed;
  put_span(point);
  return 0;
}

uint32_t TapeWriter::put_edges(Track& track, const NewPoint& point) {
  uint32_t point_shape = 0;
  TapeBytes::Unaligned<uint16_t>* shape = nullptr;
  for (const Edge& edge : point.edges) {
    block_.has_inferred |= edge.evidence == Evidence::INFERRED;
    if (edge.import) {
      point_shape |= kHasMore;
      continue;
    }
    if (edge.gap < 0 || edge.work < 0) throw std::logic_error("an edge runs backwards");
    if (shape) shape->value |= kHasNextEdge;
    point_shape |= kHasEdges;
    shape = &track.shapes.put_word<uint16_t>(static_cast<int>(edge.kind) |
                                             static_cast<int>(edge.evidence) << kEvidenceShift);
    SourceGuess& guess = track.guess.source(edge.kind);
    if (edge.slot == track.guess.out) {
      shape->value |= kFromOwnTrack;
    } else {
      slots_.put(zigzag(edge.slot - std::exchange(guess.slot, edge.slot)));
    }
    if (const Time source = point.time - edge.gap; source != slot_times_[edge.slot]) {
      shape->value |= kStatedSource;
      numbers_.put(zigzag(source - std::exchange(guess.time, source)));
    }
    if (edge.work)
      shape->value |= kHasWork, numbers_.put(edge.work), track.shapes.put(edge.context);
    if (edge.hypothesis) shape->value |= kHasHypothesis, track.shapes.put(edge.hypothesis);
  }
  page_.edges += point.edges.size();
  return point_shape;
}

uint32_t TapeWriter::put_new_out(const NewPoint& point) {
  const int32_t step = point.out - std::exchange(outs_[point.on_device], point.out);
  if (step == kSlotStep) return kNextOut;
  slots_.put(zigzag(step));
  return kStatedOut;
}

[[gnu::noinline]] void TapeWriter::put_more(const NewPoint& point) {
  const auto put = [this](auto... values) { (numbers_.put(values), ...); };
  const size_t imports = std::ranges::count_if(point.edges, [](auto& e) { return e.import; });
  put(imports, point.exports.size(), point.parts.size());
  for (const Edge& edge : point.edges) {
    if (const Import* from = edge.import) {
      put(static_cast<int>(edge.kind) << 2 | static_cast<int>(edge.evidence), edge.gap,
          from->junction, from->span, from->lead, from->process, from->consumers);
    }
  }
  for (const Export& to : point.exports)
    put(to.junction, to.slack, to.contributors, int64_t{to.consumers} << 1 | to.is_last);
  for (const Part& part : point.parts) put(part.gap, part.length, part.context);
  page_.parts += point.parts.size();
  page_.ports += imports + point.exports.size();
}

[[gnu::noinline, gnu::flatten]] void TapeWriter::write_fully(const NewPoint& point) {
  if (track_count_ == 0) start_page(point.time);
  page_.first = std::min(page_.first, point.time);
  Track& track = track_of_[point.track] ? *track_of_[point.track] : add_track(point.track);
  TrackGuess& guess = track.guess;
  const size_t more = point.parts.size() + point.exports.size();
  const size_t room = kMostPointBytes + (point.edges.size() + more) * kMostEdgeBytes;
  numbers_.make_room(room), track.shapes.make_room(room);
  slots_.make_room(room + kMostBriefSlotBytes * points_left_);
  symbols_.put_byte(std::min(track.place, kStatedTrack) << kFormBits | kFull);
  if (track.place >= kStatedTrack) slots_.put(track.place);

  const bool is_start = point.side == Side::START, is_device_start = is_start && point.on_device;
  const uint32_t context = std::min<uint32_t>(point.context, kStatedContext);
  uint32_t shape = static_cast<uint32_t>(point.side) | point.on_device * kOnDevice |
                   point.opaque * kOpaque | context << kContextShift | (more ? +kHasMore : 0);
  auto& written_shape = track.shapes.put_word(shape);
  shape |= is_start ? put_start(track, point) : put_later_point(track, point);
  if (context == kStatedContext) numbers_.put(point.context);
  if (point.since != (is_device_start ? kNoPredecessor : point.time - guess.last)) {
    shape |= kOwnSince, numbers_.put(point.since + 1);
  }
  if (!point.edges.empty()) shape |= put_edges(track, point);
  if (point.out != kNoSlot) {
    shape |= !is_start && point.out == guess.innermost().out ? +kSpansOut : put_new_out(point);
    slot_times_[guess.out = point.out] = point.time;
  }
  if (is_device_start) {
    track.shapes.put_byte(static_cast<uint8_t>(point.activity));
    if (point.activity == DeviceState::COMMUNICATION) numbers_.put(point.early);
    block_.reach = std::max(block_.reach, point.time + point.duration);
  }
  if (shape & kHasMore) put_more(point);
  written_shape.value = shape;

  guess.depth -= point.side == Side::END;
  page_.extras += is_device_start || shape & kHasMore;
  page_.digest += point.time ^ point.span;
  guess.last = time_ = point.time;
  if (--points_left_ <= 0 || page_.parts >= kPageParts || skipped_rows_ >= kMostSkippedRows)
    note_full_page();
}

[[gnu::noinline]] void TapeWriter::write(const NewPoint& point) {
  if (point.time < (is_loose_ ? earlier_pages_last_ : time_) || point.since < kNoPredecessor)
    throw std::logic_error("points are out of order");
  if (!write_briefly(point)) write_fully(point);
}

[[gnu::noinline]] void TapeWriter::write_apart(int32_t track, NumberedSpan call, Time since,
                                               int32_t caller, int32_t context, int32_t out) {
  const SpanRow& span = call.span;
  write({.time = span.start,
         .since = since,
         .duration = span.dur,
         .span = span.id,
         .row = call.row,
         .track = track,
         .context = caller,
         .own_context = context});
  write({.time = span.end(),
         .since = span.dur,
         .span = span.id,
         .track = track,
         .context = context,
         .out = out,
         .side = Side::END});
}

[[gnu::noinline]] void TapeWriter::write_work_fully(NumberedSpan work, int32_t context, int32_t out,
                                                    DeviceState activity, Source launch,
                                                    Source before) {
  const auto edges = work_edges(work.span.start, launch, before);
  NewPoint start = NewPoint::start_of(work, context, out, activity);
  start.edges = edges;
  write(start);
}

[[gnu::noinline]] void TapeWriter::write_work_end_fully(const SpanRow& work, int32_t context,
                                                        int32_t out) {
  write(NewPoint::end_of(work, context, out));
}

void TapeWriter::allow_points(int64_t count) {
  points_left_ += count, allowed_points_ += count;
  symbols_.make_room(points_left_), slots_.make_room(kMostBriefSlotBytes * points_left_);
}

[[gnu::noinline]] void TapeWriter::note_full_page() {
  if (!is_loose_) return end_page();
  is_overdue_ = true;
  if (points_left_ <= 0) allow_points(kPagePoints);
}

Time TapeWriter::latest() const {
  Time latest = kLongAgo;
  for (size_t place = 0; place < track_count_; ++place)
    latest = std::max(latest, tracks_[place].guess.last);
  return latest;
}

[[gnu::noinline]] void TapeWriter::end_page_before(Time next) {
  if (latest() <= next) end_page();
}

// Its shapes begin with its rows of each clock, and a list of its tracks.
void TapeWriter::end_page() {
  if (track_count_ == 0) return;
  page_.last = time_ = earlier_pages_last_ = latest();
  page_.is_loose = std::exchange(is_loose_, false), is_overdue_ = false;
  const auto tracks = std::ranges::subrange(tracks_.begin(), tracks_.begin() + track_count_);
  shapes_.make_room(kMostPointBytes + (tracks.size() + rows_.size()) * kMostEdgeBytes);
  shapes_.put(rows_.size()), shapes_.put(tracks.size());
  for (Rows& rows : rows_) {
    shapes_.put(rows.page_first - rows.first);
    shapes_.put(rows.next - std::exchange(rows.page_first, rows.next));
  }
  for (const Track& track : tracks) {
    const auto range = std::ranges::find(rows_, track.rows->clock, &Rows::clock) - rows_.begin();
    shapes_.put(track.number), shapes_.put(track.rows == &no_rows_ ? rows_.size() : range);
    shapes_.put(track.shapes.size());
  }
  for (Track& track : tracks)
    shapes_.append(track.shapes.view()), track.shapes.clear(), track_of_[track.number] = nullptr;
  track_count_ = 0;

  page_.points = allowed_points_ - points_left_;
  pages_.push_back(page_);
  block_.points += page_.points, parts_ += page_.parts;
  block_.first = pages_[0].first, block_.last = time_;
  if (!is_packed() || block_.points >= block_points_ || parts_ >= kBlockParts ||
      skipped_rows_ >= kMostSkippedRows) {
    end_block();
  }
}

void TapeWriter::end_block() {
  if (pages_.empty()) return;
  const std::array sections{&shapes_, &symbols_, &slots_, &numbers_};
  BlockHead head{static_cast<uint32_t>(pages_.size()), SlotTimes::size_for(page_points_)};
  std::ranges::transform(sections, head.section_bytes.begin(), &TapeBytes::size);
  heads_.append<BlockHead>({&head, 1}), heads_.append<PageHead>(pages_);
  if (is_packed()) {
    std::vector views{heads_.view()};
    for (const TapeBytes* section : sections) views.push_back(section->view());
    std::vector<RowRange> ranges;
    for (const Rows& rows : rows_)
      ranges.push_back({rows.clock, rows.first, rows.next - rows.first});
    packing_.keep(views, ranges);
    for (const auto& view : views) block_.bytes += view.size();
    block_.packed_bytes = kUnknown;
  } else {
    for (const TapeBytes* section : sections) heads_.append(section->view());
    block_.bytes = heads_.size(), block_.checksum = checksum(heads_.view());
    block_.offset = file_.appended();
    file_.append(heads_.view().data(), heads_.size());
  }
  blocks_.push_back(block_);
  block_ = {.reach = block_.reach, .tape = block_.tape};
  for (TapeBytes* section : sections) section->clear();
  heads_.clear(), pages_.clear(), rows_.clear(), skipped_rows_ = parts_ = 0;
}

std::vector<TapeBlock> TapeWriter::finish() {
  end_page(), end_block();
  return std::move(blocks_);
}

}  // namespace longpole
