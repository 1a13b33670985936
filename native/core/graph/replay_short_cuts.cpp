// The part of Replay that takes a page's points as they are decoded. For the usual ones it does
// what `visit` comes to, and tests/test_packed_tapes.py holds the two together.

#include "graph/replay.hpp"

namespace longpole {

template <bool is_lone>
struct Replay::ShortCuts {
  explicit ShortCuts(Replay& replay)
      : replay(&replay),
        shifts(replay.shifts_.data()),
        edited(replay.changes_->edited.data()),
        last_span(replay.window_.last_span.data()),
        width(replay.width_),
        start(replay.window_.start),
        is_condensing(replay.skeleton_ != nullptr),
        takes_works(!is_condensing && !replay.keeps_path_) {}

  double* of(int32_t slot) const { return shifts + (is_lone ? slot : slot * width); }
  size_t scenarios() const { return is_lone ? 1 : width; }

  // Only a copy is passed on, so that the decoder's point need not be in memory.
  void take(const Point& point) const { replay->visit_apart(Point(point)); }

  void take_plain(const Point& point) const {
    const bool has_out = !point.on_device && point.out != kNoSlot;
    if ((point.side == Side::END && point.span == last_span[point.track]) ||
        (has_out && is_condensing)) [[unlikely]] {
      return take(point);
    }
    if (edited[point.context])
      replay->grow_apart(point.track, point.own_slot(), point.context, point.time, point.since);
    for (size_t s = 0; has_out && s < scenarios(); ++s) of(point.out)[s] = of(point.track)[s];
  }

  bool takes_work(const Point& point, Source launch, Source before) const {
    if (!takes_works) return false;
    const WorkLateness late = replay->graph_.lateness(point, launch, before);
    if (!late.is_explained()) return false;
    const Time launch_slack = late.launch_binds() ? 0 : std::max<Time>(late.launch, 0),
               before_slack = late.launch_binds() ? std::max<Time>(late.before, 0) : 0;
    const double *launched = of(launch.slot), *drained = of(before.slot);
    if (edited[kLaunchDelay]) {
      launched = replay->delayed(point.track, launch, point.time - launch_slack, replay->arrival_);
      drained = replay->delayed(point.track, before, point.time - before_slack, replay->latest_);
    }
    const auto least = double(start - point.time);
    for (size_t s = 0; s < scenarios(); ++s) {
      of(point.out)[s] =
          std::max({launched[s] - double(launch_slack), drained[s] - double(before_slack), least});
    }
    return true;
  }

  Replay* replay;
  double* shifts;
  const uint8_t* edited;
  const int64_t* last_span;
  size_t width;
  Time start;
  bool is_condensing, takes_works;
};

// A source's shifts, once the delay from it until GPU work may start has grown.
[[gnu::noinline, gnu::flatten]] const double* Replay::delayed(int32_t track, Source source,
                                                              Time until,
                                                              std::vector<double>& room) {
  process_ = graph_.process_of[track];
  double *const own = room.data(), *const given = shifts(source.slot);
  each([&](size_t s) { own[s] = given[s]; });
  grow(own, kLaunchDelay, until, until - source.time);
  return own;
}

[[gnu::noinline]] void Replay::visit_page(TapeReader& reader, size_t page) {
  if (width_ == 1) {
    reader.decode(page, ShortCuts<true>(*this));
  } else {
    reader.decode(page, ShortCuts<false>(*this));
  }
}

}  // namespace longpole
