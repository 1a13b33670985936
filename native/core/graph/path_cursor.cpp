#include "graph/path_cursor.hpp"

namespace longpole {
namespace {

// So many hops without getting any earlier are a circle, in a trace that contradicts itself.
constexpr int64_t kMostIdleHops = 1 << 16;
// A tape that has met no other for so long may well go on like that.
constexpr int kBlocksAlone = 3;

}  // namespace

void PathCursor::seek(int32_t tape, Time time) {
  tape_ = tape, pages_ = {}, points_ = {};
  blocks_ = graph_.blocks_in(tape, window_.start, time);
  if (!open_earlier(kLongAgo)) return;
  pages_ = {pages_.begin(),
            std::ranges::upper_bound(pages_, time, {}, &tape_format::PageHead::first)};
  read_earlier(kLongAgo);
  points_ = {points_.begin(), std::ranges::upper_bound(points_, time, {}, &Point::time)};
}

// Says whether a page is left, in a block that reaches `earliest`.
bool PathCursor::open_earlier(Time earliest) {
  if (!pages_.empty()) return true;
  if (blocks_.empty() || blocks_.back().last < earliest) return false;
  pages_ = readers_[tape_].open(blocks_.back());
  blocks_ = blocks_.first(blocks_.size() - 1);
  return true;
}

bool PathCursor::read_earlier(Time earliest) {
  if (!open_earlier(earliest)) return false;
  pages_ = pages_.first(pages_.size() - 1);
  points_ = readers_[tape_].read(pages_.size());
  return true;
}

int32_t PathCursor::cross_pages(int32_t slot) {
  for (int blocks = 0; slot != kNoSlot && open_earlier(kLongAgo) && pages_.back().ports == 0;) {
    slot = cross_(readers_[tape_], pages_.size() - 1, pages_.back().points, slot);
    pages_ = pages_.first(pages_.size() - 1);
    if (pages_.empty() && ++blocks == kBlocksAlone && slot != kNoSlot && cross_blocks_)
      slot = std::exchange(cross_blocks_, nullptr)(readers_[tape_], blocks_, slot);
  }
  return slot;
}

template <class Fits>
const Point* PathCursor::find(Time earliest, Fits fits) {
  for (;;) {
    while (!points_.empty()) {
      const Point& point = points_.back();
      points_ = points_.first(points_.size() - 1);
      if (point.time < earliest) return nullptr;
      if (fits(point)) return &point;
    }
    if (!read_earlier(earliest)) return nullptr;
  }
}

const Point* PathCursor::go_to_end(const Window& window, Side side) {
  std::vector<bool> may_end(graph_.tapes);
  for (size_t track = 0; track < window.last_span.size(); ++track) {
    const int32_t tape = graph_.tape_of[graph_.process_of[track]];
    if (tape >= 0 && window.last_span[track] != kUnknown) may_end[tape] = true;
  }
  const auto ends = [&](const Point& point) {
    return point.side == side && point.span == window.last_span[point.track];
  };
  Time latest = kLongAgo;
  int32_t chosen = -1;
  for (int32_t tape = 0; tape < graph_.tapes; ++tape) {
    if (!may_end[tape] || graph_.blocks_in(tape, latest, window.end).empty()) continue;
    seek(tape, window.end);
    if (const Point* point = find(latest, ends)) latest = point->time, chosen = tape;
  }
  if (chosen < 0) return nullptr;
  seek(chosen, latest);
  return find(latest, ends);
}

const Point* PathCursor::go_to_junction(int64_t junction, int32_t process, Time time) {
  idle_hops_ = time < earliest_hop_ ? 0 : idle_hops_ + 1;
  earliest_hop_ = std::min(earliest_hop_, time);
  const int32_t tape = graph_.tape_of.at(process);
  if (tape < 0 || idle_hops_ > kMostIdleHops) return nullptr;
  seek(tape, time);
  return find(time, [&](const Point& point) {
    return std::ranges::any_of(point.exports(),
                               [&](auto& to) { return to.junction == junction && to.is_last; });
  });
}

const Point* PathCursor::go_back(const Point& point, const Edge* edge) {
  if (edge && edge->import) {
    const Import& from = *edge->import;
    return go_to_junction(from.junction, from.process, point.junction_time(*edge));
  }
  int32_t slot = edge ? edge->slot : point.own_slot();
  for (;;) {
    for (size_t place = points_.size(); place-- > 0;) {
      const Point* found = points_.data() + place;
      if (found->own_slot() == slot || found->out == slot)
        return points_ = points_.first(place), found;
    }
    if (cross_) slot = cross_pages(slot);
    if (slot == kNoSlot || !read_earlier(kLongAgo)) return points_ = {}, nullptr;
  }
}

}  // namespace longpole
