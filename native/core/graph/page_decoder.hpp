#pragma once

#include "graph/open_page.hpp"

namespace longpole::tape_format {

// The mirror of TapeWriter. It hands a page's points to a sink as it goes, without the edges that
// were refuted or that the caller does not trust. The sink has:
//
//   take_plain(point)                   for one that only follows its own predecessor
//   takes_work(point, launch, before)   for a GPU start with only `work_edges`, which it is not
//                                       given; false has it passed to `take` with them
//   take(point)                         for any other
//
// They come as they were written: each after its sources, but on a loose page not in order of time.
// Compiled together with its sink, it makes nothing of a point that the sink does not use.
template <class Sink>
class PageDecoder {
 public:
  PageDecoder(OpenPage& page, const Shard& shard, int32_t tracks, int32_t block, bool with_inferred,
              Sink sink)
      : sink_(sink),
        page_(page),
        shard_(shard),
        contexts_(shard.contexts.data()),
        track_slots_(tracks),
        slot_shift_(shard.slot_shift),
        doubted_(with_inferred ? -1 : static_cast<int>(Evidence::INFERRED)),
        block_(block),
        place_(page.head->first_place),
        symbols_(page.sections[kSymbols]),
        slots_(page.sections[kSlots]),
        numbers_(page.sections[kNumbers]),
        edge_(page.edges.data()),
        extras_(page.extras.data()),
        part_(page.parts.data()),
        import_(page.imports.data()),
        export_(page.exports.data()),
        time_(page.head->origin) {}

  Sink run() {
    Track* const tracks = page_.tracks.data();
    for (const uint32_t end = place_ + page_.head->points; place_ < end;) {
      const uint32_t symbol = *symbols_++, place = symbol >> kFormBits;
      Track& track = tracks[place];
      switch (static_cast<Form>(symbol % (1 << kFormBits))) {
        case kWhole:
          take_end(track, take_open(track), false);
          break;
        case kWholeWithOut:
          take_end(track, take_open(track), true);
          break;
        case kOpen:
          track.guess.push() = take_open(track);
          break;
        case kClose:
          take_end(track, pop(track), false);
          break;
        case kCloseWithOut:
          take_end(track, pop(track), true);
          break;
        case kWork:
          take_work(track);
          break;
        case kWorkEnd:
          take_work_end(track);
          break;
        case kFull:
          take_full(place == kStatedTrack ? tracks[take_number(slots_)] : track);
          break;
      }
    }
    if (digest_ != page_.head->digest) refuse_damaged_graph();
    return sink_;
  }

 private:
  using Track = OpenPage::Track;

  int32_t slot(int32_t own) const { return own < track_slots_ ? own : own + slot_shift_; }
  int64_t take_span() { return span_ += unzigzag(take_number(numbers_)); }

  Point point_on(const Track& track, Side side, int64_t span, int32_t context,
                 bool on_device = false, int32_t out = kNoSlot) const {
    return Point{.time = time_,
                 .since = time_ - track.guess.last,
                 .span = span,
                 .first_edge = nullptr,
                 .extras = &kNoExtras,
                 .edge_count = 0,
                 .track = track.number,
                 .context = context,
                 .out = out,
                 .block = block_,
                 .place = place_,
                 .side = side,
                 .on_device = on_device,
                 .opaque = false,
                 .imports = false};
  }

  void pass(Track& track, int64_t span) {
    track.guess.last = time_, digest_ += time_ ^ span, ++place_;
  }

  OpenSpan take_row(Track& track) {
    OpenPage::Rows& rows = *track.rows;
    const size_t row = rows.next++;
    time_ = rows.start[row];
    return {time_ + rows.dur[row], rows.id[row]};
  }

  const OpenSpan& pop(Track& track) {
    const OpenSpan& open = track.guess.innermost();
    return --track.guess.depth, open;
  }

  int32_t fill(Track& track, int32_t out) {
    page_.slot_times[track.guess.out = out] = time_;
    return out + slot_shift_;
  }

  OpenSpan take_open(Track& track) {
    const uint32_t word = take_word<uint32_t>(track.shapes);
    OpenSpan open = take_row(track);
    open.context = contexts_[word % (1 << kBriefContextBits)];
    sink_.take_plain(point_on(track, Side::START, open.span, contexts_[word >> kBriefContextBits]));
    pass(track, open.span);
    return open;
  }

  void take_end(Track& track, OpenSpan open, bool has_out) {
    time_ = open.end;
    const int32_t out = has_out ? fill(track, thread_out_ += *slots_++) : kNoSlot;
    sink_.take_plain(point_on(track, Side::END, open.span, open.context, false, out));
    pass(track, open.span);
  }

  void take_work(Track& track) {
    TrackGuess& guess = track.guess;
    const uint32_t word = take_word<uint32_t>(track.shapes), step = *slots_++;
    OpenSpan open = take_row(track);
    guess.launch.slot += step >> 1;
    const Source launch{step& 1 ? guess.launch.time += unzigzag(take_number(numbers_))
                                : page_.slot_times[guess.launch.slot],
                        slot(guess.launch.slot)},
        before{guess.last, guess.out + slot_shift_};
    open.context = contexts_[word >> kActivityBits], open.out = work_out_ += *slots_++;
    guess.push() = open;
    Point point =
        point_on(track, Side::START, open.span, open.context, true, fill(track, open.out));
    point.since = kNoPredecessor;
    if (!sink_.takes_work(point, launch, before)) {
      point.first_edge = edge_, point.edge_count = 2, point.extras = extras_;
      for (const Edge& edge : work_edges(time_, launch, before)) *edge_++ = edge;
      *extras_++ = {.duration = open.end - time_,
                    .activity = DeviceState(word % (1 << kActivityBits))};
      sink_.take(point);
    }
    pass(track, open.span);
  }

  void take_work_end(Track& track) {
    const OpenSpan open = pop(track);
    time_ = open.end;
    sink_.take_plain(
        point_on(track, Side::END, open.span, open.context, true, fill(track, open.out)));
    pass(track, open.span);
  }

  void take_full(Track& track) {
    TrackGuess& guess = track.guess;
    const uint32_t shape = take_word<uint32_t>(track.shapes), own = shape >> kContextShift;
    const auto side = Side(shape & kSideBits);
    const int64_t span = side == Side::START ? take_start(track, shape) : take_later(guess, shape);
    const int32_t context = contexts_[own == kStatedContext ? take_number(numbers_) : own];
    if (shape & (kOnDevice | kOpaque | kOutBits | kHasEdges | kOwnSince | kHasMore)) {
      Point point = point_on(track, side, span, context, shape & kOnDevice);
      point.first_edge = edge_;
      take_rest(track, shape, point);
      sink_.take(point);
    } else {
      sink_.take_plain(point_on(track, side, span, context));
    }
    guess.depth -= side == Side::END;
    pass(track, span);
  }

  int64_t take_start(Track& track, uint32_t shape) {
    if (shape & (kGuessed | kHalfGuessed)) {
      if (shape & kHalfGuessed) track.rows->next += take_number(numbers_);
      return (track.guess.push() = take_row(track)).span;
    }
    time_ += unzigzag(take_number(numbers_));
    OpenSpan& open = track.guess.push() = {time_, take_span()};
    if (shape & kOnDevice) open.end += take_number(numbers_);
    return open.span;
  }

  int64_t take_later(TrackGuess& guess, uint32_t shape) {
    if (shape & kGuessed) return time_ = guess.innermost().end, guess.innermost().span;
    time_ += unzigzag(take_number(numbers_));
    return shape & kHalfGuessed ? guess.innermost().span : take_span();
  }

  int32_t take_new_out(uint32_t how, bool on_device) {
    const int32_t step = how == kNextOut ? kSlotStep : unzigzag(take_number(slots_));
    return on_device ? work_out_ += step : thread_out_ += step;
  }

  void take_rest(Track& track, uint32_t shape, Point& point) {
    OpenSpan& open = track.guess.innermost();
    const bool is_device_start = point.is_device_start();
    point.opaque = shape & kOpaque;
    if (is_device_start) point.since = kNoPredecessor, open.context = point.context;
    if (shape & kOwnSince) point.since = take_number(numbers_) - 1;
    if (shape & kHasEdges) take_edges(track);
    if (const uint32_t how = shape & kOutBits) {
      const int32_t out = how == kSpansOut ? open.out : take_new_out(how, point.on_device);
      if (point.side == Side::START) open.out = out;
      point.out = fill(track, out);
    }
    if (is_device_start || shape & kHasMore) {
      Extras& extras = *extras_++ = {};
      point.extras = &extras;
      if (is_device_start) {
        extras.duration = open.end - time_;
        extras.activity = DeviceState(*track.shapes++);
        if (extras.activity == DeviceState::COMMUNICATION) extras.early = take_number(numbers_);
      }
      if (shape & kHasMore) take_more(point, extras);
    }
    point.edge_count = edge_ - point.first_edge;
  }

  void take_edges(Track& track) {
    for (uint32_t shape = kHasNextEdge; shape & kHasNextEdge;) {
      shape = take_word<uint16_t>(track.shapes);
      const auto kind = EdgeKind(shape & kKindBits);
      SourceGuess& guess = track.guess.source(kind);
      const int32_t own =
          shape& kFromOwnTrack ? track.guess.out : guess.slot += unzigzag(take_number(slots_));
      const Time source = shape& kStatedSource ? guess.time += unzigzag(take_number(numbers_))
                                               : page_.slot_times[own];
      const int evidence = shape >> kEvidenceShift & 3;
      Edge& edge = *edge_ = {
          .gap = time_ - source, .slot = slot(own), .kind = kind, .evidence = Evidence(evidence)};
      if (shape & kHasWork) {
        edge.work = take_number(numbers_), edge.context = contexts_[take_number(track.shapes)];
      }
      if (shape & kHasHypothesis) {
        edge.hypothesis = take_number(track.shapes);
        if (shard_.refuted[edge.hypothesis]) continue;
      }
      edge_ += evidence != doubted_;
    }
  }

  void take_more(Point& point, Extras& extras) {
    const auto next = [this] { return take_number(numbers_); };
    const size_t imports = next(), exports = next(), parts = next();
    for (size_t left = imports; left > 0; --left) {
      const int64_t head = next();
      Import& from = *import_++;
      *edge_ = {.gap = next(),
                .kind = EdgeKind(head >> 2),
                .evidence = Evidence(head & 3),
                .import = &from};
      from.junction = next(), from.span = next(), from.lead = next();
      from.process = next(), from.consumers = next();
      if ((head & 3) != doubted_) ++edge_, point.imports = true;
    }
    extras.exports = {export_, exports}, extras.parts = {part_, parts};
    for (size_t left = exports; left > 0; --left, ++export_) {
      export_->junction = next(), export_->slack = next(), export_->contributors = next();
      const int64_t rest = next();
      export_->consumers = rest >> 1, export_->is_last = rest & 1;
    }
    for (size_t left = parts; left > 0; --left, ++part_) {
      part_->gap = next(), part_->length = next(), part_->context = contexts_[next()];
    }
  }

  Sink sink_;
  OpenPage& page_;
  const Shard& shard_;
  const int32_t* contexts_;
  int32_t track_slots_, slot_shift_;
  int doubted_;  // the evidence that does not count
  int32_t block_;
  uint32_t place_;
  const uint8_t *symbols_, *slots_, *numbers_;
  Edge* edge_;
  Extras* extras_;
  Part* part_;
  Import* import_;
  Export* export_;
  Time time_;
  int64_t span_ = 0;
  uint64_t digest_ = 0;
  int32_t thread_out_ = 0, work_out_ = 0;
};

}  // namespace longpole::tape_format
