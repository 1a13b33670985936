#include "collect/collector.hpp"

#include <stdexcept>
#include <unordered_map>

namespace longpole {
namespace {

constexpr Time kDay = 86'400 * kSecond;
constexpr Time kLongestSpan = 365 * kDay;
// Half of the range, which leaves room for a time base and a clock offset.
constexpr Time kLatestTime = kNever / 2, kEarliestTime = kLongAgo / 2;
constexpr size_t kDeepestNesting = 100'000;

uint64_t digest(const SpanRow& span) {
  const uint64_t mixed = static_cast<uint64_t>(span.start) * 0x9E3779B97F4A7C15ULL + span.dur;
  return (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9ULL;
}

}  // namespace

Collector::Collector(std::shared_ptr<Interner> names, const std::string& scratch,
                     size_t buffer_bytes, int64_t first_id)
    : names_(std::move(names)),
      spans_(scratch + "/spans.runs", buffer_bytes),
      halves_(scratch + "/halves.runs", buffer_bytes / 2),
      operations_(scratch + "/operations.runs", buffer_bytes / 4),
      instants_(scratch + "/instants.runs", buffer_bytes / 8),
      counters_(scratch + "/counters.runs", buffer_bytes / 8),
      next_id_(first_id) {}

bool Collector::has_time(Time time) {
  if (time > kEarliestTime && time < kLatestTime) return true;
  ++problems_["untimed_record"];
  return false;
}

void Collector::add(const SpanRow& span) {
  if (span.track < 0) throw std::out_of_range("a span has a negative track");
  if (!has_time(span.start)) return;
  if (span.dur < 0 || span.dur > kLongestSpan) {
    ++problems_[span.start == 0 && span.dur > 0 ? "untimed_record" : "impossible_duration"];
    return;
  }
  if (static_cast<size_t>(span.track) >= tracks_.size()) tracks_.resize(span.track + 1);
  TrackSummary& track = tracks_[span.track];
  ++track.spans;
  track.last_start = std::max(track.last_start, span.start);
  track.span_digest += digest(span);
  if (span.kind == Kind::KERNEL) track.kernel_digest += digest(span);
  if (span.start != 0) {
    first_start_ = std::min(first_start_, span.start);
    last_start_ = std::max(last_start_, span.start);
    last_end_ = std::max(last_end_, span.end());
  }
  if (!is_device_kind(span.kind)) last_host_end_ = std::max(last_host_end_, span.end());
  spans_.push(span);
}

void Collector::add(const HalfSpan& half) {
  if (!has_time(half.start)) return;
  last_half_ = std::max(last_half_, half.start);
  halves_.push(half);
}

void Collector::pair_halves() {
  std::unordered_map<uint64_t, std::vector<SpanRow>> open;
  const auto finish = [this](SpanRow span, Time end) {
    span.dur = end - span.start;
    add(span);
  };
  for (HalfSpan half; halves_.pop(half);) {
    std::vector<SpanRow>& stack = open[half.scope];
    if (!half.is_end) {
      stack.push_back(half.span);
    } else if (stack.empty()) {
      ++problems_["unopened_span"];
    } else {
      // An end that names a span a little further out closes that one: regions may cross.
      const auto nearest = stack.rbegin() + std::min<size_t>(stack.size(), 64);
      auto named = std::find_if(stack.rbegin(), nearest,
                                [&](const SpanRow& span) { return span.name == half.span.name; });
      if (named == nearest) named = stack.rbegin();
      finish(*named, half.start);
      stack.erase(std::next(named).base());
    }
    if (stack.empty()) open.erase(half.scope);
  }
  const Time end = std::max(last_half_, last_end_);
  for (const auto& [scope, stack] : open) {
    problems_["unclosed_span"] += stack.size();
    for (const SpanRow& span : stack) finish(span, end);
  }
}

const std::vector<TrackSummary>& Collector::close(size_t tracks, Time time_base) {
  pair_halves();
  if (tracks_.size() > tracks) throw std::out_of_range("a span is on a track that was not added");
  const bool base_fits = time_base > kEarliestTime / 2 && time_base < kLatestTime / 4 * 3;
  time_base_ = base_fits ? time_base : 0;
  tracks_.resize(tracks);
  open_ends_.resize(tracks);
  return tracks_;
}

bool Collector::is_untimed(const SpanRow& span) const {
  if (span.start != 0 || first_start_ == kNever || first_start_ < 0) return false;
  const Time extent = last_end_ - first_start_;
  if (is_device_kind(span.kind) && span.dur == 0) return true;
  const bool reaches_the_rest = span.end() >= first_start_;
  if (span.kind == Kind::RANGE && reaches_the_rest && first_start_ < kDay) return false;
  return first_start_ >= kSecond && first_start_ / 10 > extent;
}

bool Collector::is_too_long(const SpanRow& span) const {
  if (span.dur < kSecond || first_start_ >= last_start_) return false;
  if (!is_device_kind(span.kind)) {
    return span.dur > kDay && span.dur / 1000 > last_start_ - first_start_;
  }
  // With no host spans and nothing behind it in its stream, nothing speaks against a long kernel.
  if (last_host_end_ == kLongAgo && tracks_[span.track].last_start == span.start) return false;
  return span.dur / 100 > std::max(last_start_, last_host_end_) - first_start_;
}

void Collector::nest(SpanRow& span) {
  std::vector<Time>& ends = open_ends_[span.track];
  while (!ends.empty() && ends.back() <= span.start) ends.pop_back();
  auto level = ends.end();
  if (is_device_kind(span.kind)) {
    // Overlapping GPU work takes the first free lane.
    level = std::find_if(ends.begin(), ends.end(), [&](Time end) { return end <= span.start; });
  }
  span.depth = static_cast<int32_t>(level - ends.begin());
  if (level != ends.end()) {
    *level = span.end();
  } else if (ends.size() < kDeepestNesting) {
    ends.push_back(span.end());
  } else {
    throw std::overflow_error("more than 100,000 spans are open at once on one track");
  }
}

std::vector<SpanRow> Collector::drain_spans(size_t most) {
  std::vector<SpanRow> rows;
  rows.reserve(most);
  for (SpanRow span; rows.size() < most && spans_.pop(span);) {
    if (is_untimed(span)) {
      ++problems_["untimed_record"];
    } else if (is_too_long(span)) {
      ++problems_["impossible_duration"];
    } else {
      nest(span);
      span.start += time_base_;
      rows.push_back(span);
    }
  }
  return rows;
}

}  // namespace longpole
