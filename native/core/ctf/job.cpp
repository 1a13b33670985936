#include "ctf/job.hpp"

#include <algorithm>
#include <bit>

#include "ctf/json.hpp"

namespace longpole::ctf {
namespace {

constexpr uint64_t kAllWindowsBytes = 16 << 20, kLeastWindow = 4 << 10, kMostWindow = 128 << 10;
constexpr int kEventsAStep = 1 << 12, kStepsAnAdvance = 64;
constexpr size_t kArgumentBytes = 2 << 20;
constexpr Time kEnded = std::numeric_limits<Time>::max();

Definition definition(Arguments& arguments, const Cursor& event) {
  return {event.name(), arguments.json_of(event.rule(), event.fields()), event.time()};
}

}  // namespace

Job::Job(const Plan& plan, std::vector<Portion> portions, Lane& lane, int64_t first_id,
         bool is_first, bool in_order)
    : output_(plan, lane, first_id),
      launches_(output_, is_first),
      stacks_(output_, launches_, is_first),
      in_order_(in_order && portions.size() > 1) {
  const uint64_t share = kAllWindowsBytes / (in_order_ ? portions.size() : 1);
  cursors_.reserve(portions.size());
  for (Portion& portion : portions) {
    cursors_.emplace_back(plan, std::move(portion), std::clamp(share, kLeastWindow, kMostWindow));
  }
}

void Job::limit_open_spans(Time from, Time until) { open_spans_.limit(from, until); }

void Job::follow(const Job& state, Time keep_from) {
  open_spans_.watch(state.open_spans_);
  keep_from_ = keep_from;
}

void Job::enter(const Cursor& event) {
  const Rule& rule = event.rule();
  SpanRow span = output_.span(event, track(event));
  if (rule.numbers_calls) span.correlation = output_.new_id() + 1;
  if (const Frame* open = rule.is_exclusive ? stacks_.top(span.track) : nullptr;
      open && open->pair.family == event.family()) {
    output_.report("unclosed_span");
    stacks_.close(span.start, span.track, Stacks::pair(event), Held{});
  }
  stacks_.enter(event, span, Stacks::pair(event));
  if (rule.labels_work) rocm_.remember_call(event);
  if (!rule.has_handles) return;
  // A handle may have its top bit set, and a negative one would mean that it is unknown.
  const auto handle = [&](Slot slot) { return slot == ZERO ? kUnknown : event[slot] & INT64_MAX; };
  output_.lane.add(OperationRow{.start = span.start,
                                .correlation = span.correlation,
                                .stream = handle(rule.stream),
                                .event = handle(rule.event),
                                .track = span.track});
}

void Job::map(const Cursor& event) {
  const Rule& rule = event.rule();
  if (event.time() < keep_from_) [[unlikely]] {
    // Only counted.
  } else if (rule.action == Action::ENTER) {
    enter(event);
  } else if (rule.action == Action::LEAVE) {
    stacks_.leave(event, track(event), Stacks::pair(event));
  } else if (rule.action == Action::INTERVAL_AT_END) {
    SpanRow span = output_.span(event, output_.track(event));
    span.dur = event[rule.duration];
    span.start = minus(span.start, span.dur);
    span.depth = static_cast<int32_t>(event[rule.depth] & 0xFFFFF);
    span.id = output_.id_with_arguments(event);
    open_spans_.notice(span);
    if (span.start < keep_from_) [[unlikely]]
      cut_start(span, keep_from_);
    output_.lane.add(span);
    if (const int64_t node = event[rule.node]) add_node(span, node);
  } else if (rule.action == Action::INSTANT) {
    output_.add_instant(event, track(event));
  } else {
    map_rare(event);
  }
  if (rule.hint != Hint::NONE) profiles_.follow(event);
  if (rule.is_definition) define(event);
  last_time_ = std::max(last_time_, event.time());
  ++events_;
}

// As `map`, for plain intervals. It leaves the first that is unusual in any way.
[[gnu::noinline]] int Job::map_intervals(Cursor& cursor, int most) {
  Cursor::Intervals found;
  for (int done = 0;;) {
    const int count = cursor.find_intervals(most - done, found);
    if (count == 0) return done;
    const PlainInterval& form = found.event->form->interval;
    const bool is_bare = !(form.track.mask | form.size.mask | form.args_id.mask | form.node.mask);
    const int64_t owner = cursor[form.packet_track];
    const int taken = is_bare ? add_intervals<true>(found, count, owner)
                              : add_intervals<false>(found, count, owner);
    if (taken == 0) return done;
    cursor.pass(found, taken);
    last_time_ = std::max(last_time_, *std::max_element(found.ends, found.ends + taken));
    done += taken, events_ += taken;
    if (taken < count) return done;
  }
}

// Bare ones have no more than a call has, and are of their packet's track.
template <bool is_bare>
[[gnu::noinline, gnu::flatten]] int Job::add_intervals(const Cursor::Intervals& found, int count,
                                                       int64_t owner) {
  const PlainInterval form = found.event->form->interval;
  const Rule& rule = found.event->form->rule;
  const int32_t scope = found.event->name;
  const Kind kind = rule.kind;
  const Time keep_from = keep_from_;
  int32_t track = is_bare ? output_.known_track(rule.place, owner) : -1;
  std::vector<SpanRow>* rows = track < 0 ? nullptr : &output_.lane.with_room<SpanRow>(track);
  const uint8_t* body = found.first_body;
  for (int i = 0; i < count; ++i, body += found.spacing) {
    if (!is_bare) track = output_.known_track(rule.place, form.track.in(body) | owner);
    const int32_t name = output_.known_name(scope, form.name.in(body));
    const Time end = found.ends[i], dur = form.duration.in(body), start = minus(end, dur);
    if ((track | name | dur) < 0 || start > end || start < keep_from ||
        open_spans_.may_start_at(start))
      return i;
    if (!is_bare || rows->size() == rows->capacity())
      rows = &output_.lane.with_room<SpanRow>(track);
    if (rows->size() == rows->capacity()) __builtin_unreachable();
    // Filled in where it lies, since a copy would have to wait for its fields to be stored.
    SpanRow& span = rows->emplace_back();
    span.start = start, span.dur = dur, span.track = track, span.name = name, span.kind = kind;
    span.correlation = form.correlation.in(body);
    span.depth = static_cast<int32_t>(form.depth.in(body) & 0xFFFFF);
    if (is_bare) continue;
    span.bytes = form.size.in(body);
    if (const int64_t text = form.args_id.in(body)) span.id = output_.id_with_named_arguments(text);
    if (const int64_t node = form.node.in(body)) add_node(SpanRow(span), node);
  }
  return count;
}

[[gnu::noinline]] void Job::map_rare(const Cursor& event) {
  const Rule& rule = event.rule();
  if (rule.action >= Action::WORK_BEGIN) return rocm_.map(event);
  if (rule.action >= Action::SWITCH) return scheduler_.map(event);
  if (rule.action == Action::NONE) return;
  if (rule.action == Action::OPEN_SPAN) return open_spans_.add(event);
  const int32_t track = output_.track(event);
  if (rule.action == Action::INTERVAL_AT_START) {
    SpanRow span = output_.span(event, track);
    span.dur = minus(event.time_of(rule.end), span.start);
    span.id = output_.id_with_arguments(event);
    output_.lane.add(span);
  } else if (rule.action == Action::COUNTER) {
    output_.lane.add(
        CounterRow{event.time(), to_double(rule.value_type, event[rule.value]), track});
  } else if (rule.action == Action::MESSAGE) {
    output_.add_message(event, track);
  } else if (event.fields()[rule.code] > static_cast<uint64_t>(Operation::AWAIT)) {
    output_.report("unsupported_record");
  } else {
    const auto operation = static_cast<Operation>(event[rule.code]);
    const bool is_name = operation == Operation::COLLECTIVE;
    const int64_t subject = is_name
                                ? output_.name(Naming::NUMBERED, event.name(), event[rule.event])
                                : event[rule.event];
    output_.lane.add(OperationRow{event.time(), event[rule.correlation], event[rule.stream],
                                  subject, event[rule.awaited_stream],
                                  event[rule.awaited_correlation], track, operation});
  }
}

[[gnu::noinline]] void Job::add_node(const SpanRow& work, int64_t node) {
  output_.lane.add(OperationRow{.start = work.start,
                                .correlation = work.correlation,
                                .event = node,
                                .track = work.track,
                                .operation = Operation::GRAPH_NODE});
}

[[gnu::noinline]] void Job::define(const Cursor& event) {
  definitions_.push_back(definition(output_.arguments, event));
}

bool Job::advance() {
  if (in_order_ && tournament_.empty()) start_merge();
  const size_t enough = output_.arguments.bytes() + kArgumentBytes;
  for (int step = 0; step < kStepsAnAdvance && output_.arguments.bytes() < enough; ++step) {
    if (in_order_ ? advance_in_order(kEventsAStep) : advance_by_stream(kEventsAStep)) continue;
    for (const Cursor& cursor : cursors_) output_.report("damaged_block", cursor.damaged_packets());
    return false;
  }
  return true;
}

[[gnu::flatten]] bool Job::advance_by_stream(int count) {
  for (; current_ < cursors_.size(); ++current_) {
    Cursor& cursor = cursors_[current_];
    while (cursor.next()) {
      map(cursor);
      if (cursor.is_plain_interval()) count -= map_intervals(cursor, count - 1);
      if (--count == 0) return true;
    }
  }
  return false;
}

void Job::start_merge() {
  const size_t leaves = std::bit_ceil(cursors_.size());
  std::vector<Entry> winners(2 * leaves, {kEnded, 0});
  for (size_t i = 0; i < cursors_.size(); ++i) {
    winners[leaves + i] = {cursors_[i].next() ? cursors_[i].time() : kEnded, i};
  }
  tournament_.resize(leaves);
  for (size_t node = leaves - 1; node > 0; --node) {
    const bool right_wins = winners[2 * node + 1].time < winners[2 * node].time;
    winners[node] = winners[2 * node + right_wins];
    tournament_[node] = winners[2 * node + !right_wins];
  }
  tournament_[0] = winners[1];
}

[[gnu::flatten]] bool Job::advance_in_order(int count) {
  Entry* const entries = tournament_.data();
  Entry winner = entries[0];
  for (; count > 0 && winner.time != kEnded; --count) {
    Cursor& cursor = cursors_.data()[winner.stream];
    map(cursor);
    winner.time = cursor.next() ? cursor.time() : kEnded;
    for (size_t leaf = winner.stream + tournament_.size(); leaf > 1; leaf /= 2) {
      // Of equal times the stream on the left wins. Masks, since no branch could be predicted.
      Entry& other = entries[leaf / 2];
      const int64_t loses = -int64_t{other.time - int64_t(leaf & 1) < winner.time};
      const Time times = (other.time ^ winner.time) & loses;
      const size_t streams = (other.stream ^ winner.stream) & loses;
      other.time ^= times, winner.time ^= times;
      other.stream ^= streams, winner.stream ^= streams;
    }
  }
  entries[0] = winner;
  return winner.time != kEnded;
}

void Job::absorb(Job& later) {
  stacks_.absorb(later.stacks_);
  open_spans_.absorb(later.open_spans_);
  last_time_ = std::max(last_time_, later.last_time_);
}

void Job::finish() {
  scheduler_.finish(last_time_);
  stacks_.finish(last_time_);
  open_spans_.finish(last_time_);
}

uint64_t Job::bytes_read() const {
  uint64_t sum = 0;
  for (const Cursor& cursor : cursors_) sum += cursor.bytes_read();
  return sum;
}

std::vector<Definition> leading_definitions(const Plan& plan, Portion portion) {
  std::vector<Definition> definitions;
  Arguments arguments(plan);
  Cursor cursor(plan, std::move(portion), kLeastWindow);
  while (cursor.next() && cursor.rule().is_leading) {
    definitions.push_back(definition(arguments, cursor));
  }
  return definitions;
}

bool has_leading_event(const Plan& plan, Portion portion) {
  Cursor cursor(plan, std::move(portion), kLeastWindow);
  return cursor.next() && cursor.rule().is_leading;
}

}  // namespace longpole::ctf
