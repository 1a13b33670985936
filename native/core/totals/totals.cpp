#include "totals/totals.hpp"

#include <algorithm>

#include "model/nesting.hpp"

namespace longpole {
namespace {

constexpr size_t kMostRunningKernels = 256, kStripRows = 256;
constexpr size_t kFloors = 4;
constexpr int64_t kWorthATable = 32, kWorthAnIndex = 1024;
constexpr int32_t kMostIndexedNames = 1 << 14;

// Of two that are not negative.
Time saturating_sum(Time a, Time b) {
  return std::min<uint64_t>(uint64_t(a) + uint64_t(b), kNever);
}

}  // namespace

Totals::Totals(const std::vector<TrackType>& track_types) {
  for (const TrackType type : track_types) tracks_.push_back({type});
}

[[gnu::noinline]] int32_t Totals::look_up(int32_t index, int32_t name, Kind kind, Time start) {
  int32_t& id = total_ids_[pair_key(index << 4 | static_cast<int>(kind), name)];
  if (id == 0) {
    totals_.push_back(
        {.track = index, .name = name, .kind = kind, .first_start = start, .most_start = start});
    tallies_.push_back({.kind = kind});
    id = static_cast<int32_t>(totals_.size());
  }
  Track& track = tracks_[index];
  if (track.lookups++ == 0) {
    open_tracks_.push_back(index);
    if (track.type == TrackType::THREAD)
      track.open.assign(kFloors, {kNever}), track.top = kFloors - 1;
  }
  if (track.lookups > kWorthAnIndex && name >= 0 && name < kMostIndexedNames) {
    if (name >= std::ssize(track.recent_totals)) track.recent_totals.resize(name + 1, -1);
    track.recent_totals[name] = id - 1;
  }
  return id - 1;
}

[[gnu::noinline]] void Totals::find_totals(const Strip& rows, int32_t* totals) {
  std::span<const int32_t> recent;
  for (int32_t i = 0, count = rows.count, track = -1; i < count; ++i) {
    if (rows.track[i] != track || recent.empty())
      recent = tracks_.at(track = rows.track[i]).recent_totals;
    const uint32_t name = rows.name[i];
    int32_t id = name < recent.size() ? recent[name] : -1;
    if (id < 0 || tallies_.data()[id].kind != Kind(rows.kind[i])) [[unlikely]]
      id = look_up(track, name, Kind(rows.kind[i]), rows.start[i]), recent = {};
    totals[i] = id;
  }
}

[[gnu::noinline]] void Totals::tally(const Strip& rows, const int32_t* totals) {
  const Time *const starts = rows.start, *const durs = rows.dur;
  Tally* const tallies = tallies_.data();
  for (size_t i = 0, count = rows.count; i < count; ++i) {
    Tally& tally = tallies[totals[i]];
    const Time dur = durs[i];
    tally.total = saturating_sum(tally.total, dur), tally.self += dur;
    tally.least = std::min(tally.least, dur);
    tally.last_end = std::max(tally.last_end, starts[i] + dur);
    if (dur > tally.most) [[unlikely]]
      tally.most = dur, totals_[totals[i]].most_start = starts[i];
    if (++tally.count == kWorthATable) [[unlikely]] {
      tally.by_name = by_name_.table_for(rows.name[i], tally.kind);
      tally.by_track = by_track_.table_for(rows.track[i], tally.kind);
    }
  }
  for (size_t i = 0; rows.bytes && i < rows.count; ++i) {
    if (Time& sum = tallies[totals[i]].bytes; rows.bytes[i] > 0)
      sum = saturating_sum(sum, rows.bytes[i]);
  }
}

// This takes no turn that is hard to foresee, so its cache misses overlap.
[[gnu::noinline]] void Totals::count_durations(const Strip& rows, const int32_t* totals) {
  const Time* const durs = rows.dur;
  const Tally* const tallies = tallies_.data();
  for (size_t i = 0, count = rows.count; i < count; ++i) {
    const Tally& tally = tallies[totals[i]];
    const uint32_t bucket = Histograms::bucket_of(durs[i]);
    uint16_t &of_name = by_name_.counter(tally.by_name, bucket),
             &of_track = by_track_.counter(tally.by_track, bucket);
    if (of_name < Histograms::kFull && of_track < Histograms::kFull) [[likely]] {
      ++of_name, ++of_track;
    } else {
      by_name_.count(tally.by_name, rows.name[i], tally.kind, bucket);
      by_track_.count(tally.by_track, rows.track[i], tally.kind, bucket);
    }
  }
}

// For as long as each row follows the one before it on their thread, inside the same parent. Gives
// the first that does not.
inline size_t Totals::add_siblings(const Strip& rows, const int32_t* totals, size_t i,
                                   Track& thread) {
  Open before = thread.open.data()[thread.top];
  const uint32_t outer = thread.top - 1;
  const Open parent = thread.open.data()[outer];
  const int32_t track = rows.track[i - 1], depth = thread.top - kFloors;
  const Time *const starts = rows.start, *const durs = rows.dur;
  Time covered = 0;
  for (const size_t count = rows.count; i < count && rows.track[i] == track; ++i) {
    const Time end = starts[i] + durs[i];
    if (starts[i] < before.end || end >= parent.end) break;
    before = {end, totals[i], outer}, covered += durs[i], rows.depth[i] = depth;
  }
  thread.open.data()[thread.top] = before;
  if (depth > 0) tallies_.data()[parent.total].self -= covered;
  return i;
}

// Each moment belongs to the open span that started last, so a new one takes its time from those.
inline int32_t Totals::add_to_thread(const SpanRow& span, int32_t total, Track& thread) {
  const Open* top = thread.open.data() + thread.top;
  // No processor can foresee how many have ended, so the first few are counted without a branch.
  size_t ended = 0;
  for (size_t below = 0, has_ended = 1; below < kFloors; ++below)
    ended += has_ended &= (top - below)->end <= span.start;
  for (top -= ended; top->end <= span.start;) --top;
  const size_t place = (thread.top = top - thread.open.data()) + 1, depth = place - kFloors;
  size_t outer = thread.top;
  if (span.end() > top->end) [[unlikely]] {
    outer = overhang(span, thread);
  } else {
    tallies_.data()[top->total].self -= span.dur * (depth > 0);
  }
  if (place == thread.open.size()) [[unlikely]] {
    if (depth == kDeepestNesting) refuse_nesting();
    thread.open.emplace_back();
  }
  Open& opened = thread.open.data()[thread.top = place];
  opened.end = span.end(), opened.total = total, opened.outer = outer;
  return static_cast<int32_t>(depth);
}

// Gives the place of the first span that outlasts it.
size_t Totals::overhang(const SpanRow& span, const Track& thread) {
  const Open& parent = thread.open[thread.top];
  // Times in whole microseconds make children overhang their parents by one.
  if (span.end() > parent.end + kMicrosecond) {
    // A range that a Python function opens outlives that function, and rightly so.
    crossed_ += (span.kind == Kind::FUNCTION) == (tallies_[parent.total].kind == Kind::FUNCTION);
  }
  Time from = span.start;
  size_t place = thread.top;
  for (; place >= kFloors; place = thread.open[place].outer) {
    const Open& outer = thread.open[place];
    const Time until = std::clamp(outer.end, from, span.end());
    tallies_[outer.total].self -= until - std::exchange(from, until);
    if (from == span.end()) break;
  }
  return place;
}

int32_t Totals::take_level(const SpanRow& span, std::vector<Open>& open) {
  if (open.size() == 1 && open[0].end <= span.start) return open[0].end = span.end(), 0;
  while (!open.empty() && open.back().end <= span.start) open.pop_back();
  auto level = open.end();
  if (is_device_kind(span.kind)) {
    // Overlapping GPU work takes the first free lane.
    level = std::ranges::find_if(open, [&](const Open& lane) { return lane.end <= span.start; });
  }
  const auto depth = static_cast<int32_t>(level - open.begin());
  if (level != open.end()) {
    level->end = span.end();
  } else {
    if (open.size() == kDeepestNesting) refuse_nesting();
    open.push_back({span.end()});
  }
  return depth;
}

int32_t Totals::add_elsewhere(const SpanRow& span, int32_t total, Track& track) {
  const int32_t depth = take_level(span, track.open);
  if (track.type != TrackType::STREAM) return depth;
  busy_ += std::max<Time>(span.end() - std::max(busy_until_, span.start), 0);
  busy_until_ = std::max(busy_until_, span.end());
  if (span.kind == Kind::KERNEL) add_kernel(span, total);
  return depth;
}

[[gnu::noinline, gnu::flatten]] void Totals::nest(const Strip& rows, const int32_t* totals) {
  for (size_t i = 0; i < rows.count;) {
    const SpanRow span{.start = rows.start[i],
                       .dur = rows.dur[i],
                       .track = rows.track[i],
                       .kind = static_cast<Kind>(rows.kind[i])};
    Track& track = tracks_.data()[span.track];
    if (track.type == TrackType::THREAD) {
      rows.depth[i] = add_to_thread(span, totals[i], track);
      if (++i < rows.count && rows.track[i] == span.track) i = add_siblings(rows, totals, i, track);
    } else {
      rows.depth[i] = add_elsewhere(span, totals[i], track), ++i;
    }
  }
}

// Several short loops keep their values in registers, which one long one could not.
void Totals::add(ColumnBuffer& spans) {
  if (spans.rows() == 0) return;
  const bool has_bytes = spans.range(field_index(&SpanRow::bytes)).most > 0;
  Range depths;
  for (size_t first = 0; first < spans.rows(); first += kStripRows) {
    const auto column = [&](auto member) { return spans.column_of(member) + first; };
    const Strip rows{.count = std::min(kStripRows, spans.rows() - first),
                     .start = column(&SpanRow::start),
                     .dur = column(&SpanRow::dur),
                     .bytes = has_bytes ? column(&SpanRow::bytes) : nullptr,
                     .track = column(&SpanRow::track),
                     .name = column(&SpanRow::name),
                     .kind = column(&SpanRow::kind),
                     .depth = column(&SpanRow::depth)};
    int32_t totals[kStripRows];
    find_totals(rows, totals);
    tally(rows, totals), count_durations(rows, totals), nest(rows, totals);
    depths.widen(rows.depth, rows.count);
  }
  spans.set_range(&SpanRow::depth, depths);
}

std::vector<Total> Totals::totals() const {
  std::vector<Total> totals = totals_;
  for (size_t id = 0; id < totals.size(); ++id) {
    const Tally& tally = tallies_[id];
    Total& total = totals[id];
    total.count = tally.count, total.total = tally.total;
    total.self = tracks_[total.track].type == TrackType::THREAD ? tally.self : tally.total;
    total.least = tally.least, total.most = tally.most;
    total.bytes = tally.bytes, total.last_end = tally.last_end;
  }
  return totals;
}

inline void Totals::add_kernel(const SpanRow& span, int32_t total) {
  retire_kernels(running_.size() < kMostRunningKernels ? span.start : kNever);
  Time overlap = 0;
  for (Running& other : running_) {
    const Time both = (other.track != span.track) * (std::min(other.end, span.end()) - span.start);
    other.overlap += both, overlap += both;
  }
  running_.emplace_back(span.end(), span.dur, overlap, span.track, total);
}

void Totals::retire_kernels(Time time) {
  for (size_t index = running_.size(); index-- > 0;) {
    Running& kernel = running_.data()[index];
    if (kernel.end > time) continue;
    Total& total = totals_.data()[kernel.total];
    const bool is_alone = kernel.overlap <= kernel.dur / 10,
               is_shared = kernel.overlap > kernel.dur / 2;
    total.alone_count += is_alone, total.alone += is_alone * kernel.dur;
    total.shared_count += is_shared, total.shared += is_shared * kernel.dur;
    kernel = running_.back(), running_.pop_back();
  }
}

Time Totals::end_clock() {
  for (const int32_t index : std::exchange(open_tracks_, {}))
    tracks_[index] = {tracks_[index].type};
  retire_kernels(kNever);
  busy_until_ = kLongAgo;
  return std::exchange(busy_, 0);
}

}  // namespace longpole
