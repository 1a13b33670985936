#pragma once

#include <atomic>
#include <cmath>
#include <ranges>

#include "graph/binding_tree.hpp"
#include "graph/path_cursor.hpp"
#include "graph/replay.hpp"
#include "graph/walk.hpp"
#include "util/flat_map.hpp"

namespace longpole {

// Follows a path backwards, and sums what its time goes to.
class Walker {
 public:
  Walker(const Graph& graph, const Window& window, Side from, size_t most_legs,
         TakePieces take = {})
      : graph_(graph),
        window_(window),
        from_(from),
        most_legs_(most_legs),
        now_(window.end),
        take_(std::move(take)),
        tree_(graph) {}

  Walk run() {
    PathCursor cursor(graph_, window_);
    const Point* point = cursor.go_to_end(from_);
    if (point && replay_) {
      // What follows the last traced point stays, but another track may now finish last.
      stand_on(point->track);
      charge(point->time, kUntraced, Cause::UNTRACED_HOST_TIME);
      const Window own = replay_->ending_window();
      point = cursor.go_to_end(own, from_);
      if (point) now_ = point->time;
    }
    follow(cursor, point, false);
    return finish();
  }

  Walk run(std::span<const Stretch> stretches) {
    PathCursor cursor(graph_, window_);
    for (const Stretch& each : stretches) {
      now_ = each.now, inferred_from_ = each.inferred_from, process_ = each.process;
      const Point* point = each.junction == kUnknown
                               ? cursor.go_to_end(from_)
                               : cursor.go_to_junction(each.junction, each.process, each.time);
      follow(cursor, point, each.ends_at_import);
    }
    return finish();
  }

  Walker& following(const Replay& replay) { return replay_ = &replay, *this; }

 private:
  static constexpr size_t kBatchPieces = 1 << 16;
  using Blocks = std::span<const TapeBlock>;
  struct Position;
  struct Scouted;

  int32_t cross_in_parts(TapeReader& reader, Blocks& blocks, int32_t slot);
  int32_t cross_blocks(TapeReader& reader, Blocks& blocks, size_t left, int32_t slot,
                       const std::atomic<bool>& is_over);
  Scouted scout(Blocks blocks, size_t left, const std::atomic<bool>& is_over) const;
  Position position(const Blocks& blocks, int32_t slot) const;
  void absorb(const Walker& earlier);

  [[gnu::flatten]] void follow(PathCursor& cursor, const Point* point, bool ends_at_import) {
    if (!replay_ && !most_legs_ && !take_) {
      cursor.cross_by(std::bind_front(&Walker::cross, this),
                      std::bind_front(&Walker::cross_in_parts, this));
    }
    for (const Edge* edge; point; point = cursor.go_back(*point, edge)) {
      if (!visit(*point, edge) || (ends_at_import && edge && edge->import)) return;
    }
    // Nothing in the window is traced, or the path has left it.
    charge(window_.start, kUntraced, Cause::UNTRACED_HOST_TIME);
  }

  // What `visit` comes to for the points of a page, where only the sums are wanted.
  [[gnu::noinline, gnu::flatten]] int32_t cross(TapeReader& reader, size_t page, size_t points,
                                                int32_t slot) {
    using Sort = BindingTree::Sort;
    tree_.grow(reader, page, points);
    for (const auto* node = tree_.last_in(slot); node; node = tree_.source_of(*node)) {
      if (node->sort == Sort::OTHER) [[unlikely]] {
        if (const Edge* edge; !visit(tree_.point_of(*node), edge)) return kNoSlot;
      } else {
        if (node->track != track_) stand_on(node->track);
        if (node->time < now_) [[unlikely]]
          charge(node->time, kUntraced, Cause::UNTRACED_HOST_TIME);
        const Time until = std::max(node->time - node->lag, window_.start);
        const Cause cause =
            node->sort == Sort::WORK ? Cause::LAUNCH_DELAY : cause_of(node->context);
        if (until < now_)
          add(until, node->context, cause, now_ - until, now_ - until >= kLongStretch);
        if (now_ <= window_.start) return kNoSlot;
      }
      slot = node->slot;
    }
    return slot;
  }

  void stand_on(int32_t track) { track_ = track, process_ = graph_.process_of[track]; }

  static Cause cause_of(int32_t context) {
    return context == kUntraced      ? Cause::UNTRACED_HOST_TIME
           : context == kLaunchDelay ? Cause::LAUNCH_DELAY
                                     : Cause::SPAN;
  }

  // Charges the time from `until` to the walk's position, and moves there.
  void charge(Time until, int32_t context, Cause cause) {
    until = std::max(until, window_.start);
    if (until >= now_) return;
    if (cause == Cause::SPAN) cause = cause_of(context);
    const bool is_long = std::max(now_ - until, divided_) >= kLongStretch;
    const Time ns = replay_ ? replayed(until, context, cause, is_long) : now_ - until;
    if (most_legs_ && cause != Cause::LAUNCH_DELAY) leg_charges_[context] += ns;
    if (take_) add_piece({until, ns, process_, context, cause, track_});
    add(until, context, cause, ns, is_long);
  }

  void add(Time until, int32_t context, Cause cause, Time ns, bool is_long) {
    Charge& sum = charges_[pair_key(process_ << 3 | static_cast<int>(cause), context)];
    if (sum.ns == 0) sum = {process_, context, cause};
    sum.ns += ns;
    sum.long_ns += is_long ? ns : 0;
    if (ns > sum.longest) sum.longest = ns, sum.longest_start = until;
    walk_.inferred_ns += std::max<Time>(now_ - std::max(until, inferred_from_), 0);
    now_ = until;
  }

  [[gnu::noinline]] Time replayed(Time until, int32_t context, Cause cause, bool is_long) const {
    if (cause == Cause::RANK_NOT_YET_TRACED) return now_ - until;
    const int32_t scaled = cause == Cause::LAUNCH_DELAY       ? kLaunchDelay
                           : cause == Cause::UNEXPLAINED_WAIT ? kUnexplained
                                                              : context;
    return std::llround((now_ - until) * replay_->factor(process_, scaled, now_, is_long));
  }

  [[gnu::noinline]] void add_piece(const Piece& piece) {
    if (Piece* later = pieces_.empty() ? nullptr : &pieces_.back();
        later && std::tie(later->track, later->context, later->cause) ==
                     std::tie(piece.track, piece.context, piece.cause)) {
      later->start = piece.start, later->dur += piece.dur;
      return;
    }
    if (pieces_.size() == kBatchPieces) take_(std::exchange(pieces_, {}));
    pieces_.push_back(piece);
  }

  // Says which edge the path came by, and whether it goes on.
  bool visit(const Point& point, const Edge*& edge) {
    stand_on(point.track);
    if (last_thread_ == kNoSlot && !point.on_device) last_thread_ = point.own_slot();
    // Only the window's end leaves a gap before the point that is wanted.
    charge(point.time, kUntraced, Cause::UNTRACED_HOST_TIME);
    if (most_legs_) extend_leg(point);
    const Binding binding = replay_ ? replay_->bind(point) : graph_.bind(point);
    if (binding.is_origin) {
      charge(window_.start, kUntraced, Cause::RANK_NOT_YET_TRACED);
      return false;
    }
    const bool device_start = point.is_device_start();
    if (device_start && point.opaque) {
      charge(point.time - binding.idle, kUntraced, Cause::UNTRACED_HOST_TIME);
    }
    if (!point.parts().empty()) charge_parts(point, binding);
    charge(point.time - binding.idle, point.context, Cause::UNEXPLAINED_WAIT);
    charge(point.time - binding.lag, point.context,
           device_start ? Cause::LAUNCH_DELAY : Cause::SPAN);

    edge = binding.edge;
    // A source that did not bind in the trace lay further back, by its slack.
    if (replay_) now_ = std::min(now_, point.time - (edge ? edge->gap : point.since));
    if (edge) {
      const Time ready = ready_without(point, *edge);
      if (edge->evidence == Evidence::INFERRED) inferred_from_ = std::min(inferred_from_, ready);
      // A barrier's join and its last thread's arrival are one link.
      if (most_legs_ && edge->kind != EdgeKind::STREAM &&
          !(point.on_device && point.side == Side::INSIDE)) {
        close_leg(edge->kind, edge->evidence, point.time - std::max(ready, window_.start));
        if (walk_.legs.size() == most_legs_) return false;
      }
      charge(point.time - edge->gap - edge->work, edge->context, Cause::SPAN);
    }
    return now_ > window_.start;
  }

  // Each piece counts as long if the whole stretch is.
  [[gnu::noinline]] void charge_parts(const Point& point, const Binding& binding) {
    const Cause rest = binding.idle ? Cause::UNEXPLAINED_WAIT : Cause::SPAN;
    divided_ = binding.lag;
    for (const Part& part : point.parts() | std::views::reverse) {
      charge(point.time - part.gap, point.context, rest);
      charge(point.time - part.gap - part.length, part.context, Cause::SPAN);
    }
    charge(point.time - binding.lag, point.context, rest);
    divided_ = 0;
  }

  void extend_leg(const Point& point) {
    if (leg_.last_span == kUnknown) {
      leg_ = {.end = point.time, .last_span = point.span, .track = point.track};
    }
    leg_.start = point.time;
    leg_.first_span = point.span;
    leg_.spans += point.side == Side::START;
  }

  [[gnu::noinline]] void close_leg(EdgeKind kind, Evidence evidence, Time waited) {
    if (leg_.last_span == kUnknown) return;
    leg_.kind = kind, leg_.evidence = evidence, leg_.waited = waited;
    leg_charges_.for_each([&](uint64_t context, Time ns) {
      if (ns > leg_.heaviest_ns) leg_.heaviest_ns = ns, leg_.heaviest_context = context;
    });
    walk_.legs.push_back(std::exchange(leg_, {}));
    leg_charges_ = {};
  }

  Walk finish() {
    if (!pieces_.empty()) take_(pieces_);
    close_leg(EdgeKind::ORDER, Evidence::RECORDED, 0);
    charges_.for_each([&](uint64_t, const Charge& sum) { walk_.charges.push_back(sum); });
    return std::move(walk_);
  }

  const Graph& graph_;
  const Window& window_;
  Side from_;
  size_t most_legs_;
  Time now_;
  Time divided_ = 0;
  TakePieces take_;
  BindingTree tree_;
  std::vector<Piece> pieces_;
  Time inferred_from_ = kNever;
  const Replay* replay_ = nullptr;
  int32_t process_ = 0, track_ = -1;
  int32_t last_thread_ = kNoSlot;  // the slot of the one on which the path ends
  FlatMap<Charge> charges_;
  FlatMap<Time> leg_charges_;
  Leg leg_;
  Walk walk_;
};

}  // namespace longpole
