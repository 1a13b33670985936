#pragma once

#include <queue>
#include <tuple>

#include "graph/graph.hpp"

namespace longpole {

// Goes through a stretch of all tapes, so that a junction's contributors come before its consumers,
// or backwards after them. A tape runs on by itself until it needs a junction that is not ready,
// and then waits for the others to pass that time.
template <Direction direction>
class Interleaving {
 public:
  Interleaving(const Graph& graph, Time start, Time end, bool with_inferred)
      : first_(order(kForward ? start : end)), last_(order(kForward ? end : start)) {
    for (int32_t tape = 0; tape < graph.tapes; ++tape) {
      const auto blocks = graph.blocks_in(tape, start, end);
      if (blocks.empty()) continue;
      queue(cursors_.size(), first_);
      cursors_.push_back({graph.reader(with_inferred), blocks});
    }
  }

  Interleaving(const Interleaving&) = delete;

  void use_sieve(const std::shared_ptr<const Sieve>& sieve) {
    for (Cursor& cursor : cursors_) cursor.reader.use_sieve(sieve);
  }

  // Visits some points of one tape, and none beyond `until`. False once there are no more.
  // `visit_page(reader, page)`, if given, takes the pages that meet no other tape and are wanted
  // whole.
  template <class Ready, class Visit, class VisitPage = std::nullptr_t>
  bool step(Time until, Ready is_ready, Visit visit, VisitPage visit_page = nullptr) {
    const Time limit = std::min(order(until), last_);
    if (turns_.empty() || std::get<0>(turns_.top()) > limit) return false;
    const size_t index = std::get<2>(turns_.top());
    turns_.pop();
    Cursor& cursor = cursors_[index];
    if (cursor.points.empty() && cursor.pages.empty()) {
      cursor.block = &next(cursor.blocks), cursor.pages = cursor.reader.open(*cursor.block);
      drop(cursor.blocks);
    }
    for (; !cursor.points.empty() || turn_page(cursor, limit, visit_page); drop(cursor.points)) {
      const Point& point = next(cursor.points);
      const Time time = order(point.time);
      if (time > limit) return queue(index, time);
      if (time < first_) continue;
      if ((kForward ? point.imports : !point.exports().empty()) && !is_ready(point)) {
        const Time due = std::min(needed_until(point), last_);
        const Time others = turns_.empty() ? kNever : std::get<0>(turns_.top());
        // At one time tapes take turns, until none can move: then the trace contradicts itself.
        if (due > limit || others < due || (others == due && stalls_++ <= turns_.size()))
          return queue(index, due);
      }
      stalls_ = 0;
      visit(point);
    }
    if (cursor.blocks.empty()) return true;
    return queue(index, order(kForward ? next(cursor.blocks).first : next(cursor.blocks).last));
  }

 private:
  static constexpr bool kForward = direction == Direction::FORWARD;

  struct Cursor {
    TapeReader reader;
    std::span<const TapeBlock> blocks;
    std::span<const Point> points;
    const TapeBlock* block = nullptr;
    std::span<const tape_format::PageHead> pages;  // of that, which are still to come
  };
  using Turn = std::tuple<Time, int64_t, size_t>;

  static Time order(Time time) { return kForward ? time : -time; }
  static const auto& next(const auto& items) { return kForward ? items.front() : items.back(); }
  static void drop(auto& items) { items = items.subspan(kForward, items.size() - 1); }

  // False once the open block has no more points.
  template <class VisitPage>
  bool turn_page(Cursor& cursor, Time limit, VisitPage visit_page) {
    for (; cursor.points.empty() && !cursor.pages.empty(); drop(cursor.pages)) {
      const tape_format::PageHead& page = next(cursor.pages);
      const size_t number = &page - cursor.reader.open(*cursor.block).data();
      const Time from = order(kForward ? page.first : page.last),
                 to = order(kForward ? page.last : page.first);
      if (to < first_) continue;
      if constexpr (!std::is_null_pointer_v<VisitPage>) {
        if (page.ports == 0 && from >= first_ && to <= limit) {
          visit_page(cursor.reader, number), stalls_ = 0;
          continue;
        }
      }
      cursor.points = cursor.reader.read(number);
    }
    return !cursor.points.empty();
  }

  static Time needed_until(const Point& point) {
    if (!kForward) return order(point.time);
    Time latest = point.time;
    for (const Edge& edge : point.edges()) {
      if (edge.import) latest = std::max(latest, point.junction_time(edge));
    }
    return latest;
  }

  bool queue(size_t index, Time time) { return turns_.emplace(time, ++queued_, index), true; }

  Time first_, last_;
  std::vector<Cursor> cursors_;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns_;
  int64_t queued_ = 0;
  size_t stalls_ = 0;
};

}  // namespace longpole
