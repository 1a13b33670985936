#include "ctf/open_spans.hpp"

namespace longpole::ctf {

void OpenSpans::add(const Cursor& event) {
  const Rule& rule = event.rule();
  SpanRow span = output_.span(event, output_.track(event));
  if (rule.begin != ZERO) span.start = event.time_of(rule.begin);
  span.dur = event[rule.duration];
  span.depth = static_cast<int32_t>(event[rule.depth] & 0xFFFFF);
  spans_.push_back(span);
  is_interval_.push_back(false);
}

void OpenSpans::watch(const OpenSpans& other) {
  for (size_t place = 0; place < other.spans_.size(); ++place) {
    SpanRow span = other.spans_[place];
    span.track = output_.track_of(other.output_, span.track);
    span.name = output_.name_of(other.output_, span.name);
    may_start_.set(bucket(span.start));
    watched_.emplace(span.start, Watched{span, place});
  }
}

// While a process runs, a span that was read as open can have ended by the time of its stream.
[[gnu::noinline]] void OpenSpans::match(const SpanRow& interval) {
  for (auto [each, last] = watched_.equal_range(interval.start); each != last; ++each) {
    const SpanRow& open = each->second.span;
    if (open.track != interval.track || open.name != interval.name) continue;
    if (open.dur != 0 && open.dur != interval.dur) continue;
    matched_.push_back(each->second.place);
    watched_.erase(each);
    return;
  }
}

void OpenSpans::absorb(const OpenSpans& later) {
  for (const size_t place : later.matched_) is_interval_.at(place) = true;
  for (SpanRow span : later.spans_) {
    span.track = output_.track_of(later.output_, span.track);
    span.name = output_.name_of(later.output_, span.name);
    spans_.push_back(span);
    is_interval_.push_back(false);
  }
}

void OpenSpans::finish(Time end) {
  for (const SpanRow& span : spans_) {
    if (!is_plausible(span.start) || span.dur < 0 || span.dur > kNever / 2) continue;
    end = std::max(end, span.end());
  }
  for (size_t place = 0; place < spans_.size(); ++place) {
    SpanRow span = spans_[place];
    // A thread that closes a span out of turn moves the later ones down, and may die doing so.
    const SpanRow& before = spans_[place - (place > 0)];
    const bool is_repeat = place > 0 && before.track == span.track && before.start == span.start &&
                           before.name == span.name && before.depth + 1 == span.depth;
    if (is_interval_[place] || is_repeat) continue;
    output_.report("unclosed_span", span.dur == 0);
    if (span.dur == 0)
      span.dur = minus(until_ > span.start ? std::min(end, until_) : end, span.start);
    if (span.start < from_) cut_start(span, from_);
    output_.lane.add(span);
  }
}

}  // namespace longpole::ctf
