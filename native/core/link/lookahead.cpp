#include "link/lookahead.hpp"

#include <ranges>
#include <stdexcept>

namespace longpole {
namespace {

constexpr size_t kRefillRows = 256;
constexpr int64_t kLongPollQueries = 1024;

template <class Row>
std::pair<Feed<Row>*, Time> earliest(std::vector<Feed<Row>>& feeds) {
  std::pair<Feed<Row>*, Time> first{nullptr, kNever};
  for (Feed<Row>& feed : feeds) {
    if (feed.next_start() < first.second) first = {&feed, feed.next_start()};
  }
  return first;
}

}  // namespace

Lookahead::Lookahead(const Scribe& scribe, const std::vector<int32_t>& tracks,
                     std::vector<Feed<SpanRow>> spans, std::vector<Feed<OperationRow>> operations,
                     Stated stated, size_t rows)
    : scribe_(scribe),
      spans_(std::move(spans)),
      operations_(std::move(operations)),
      stated_(stated),
      rows_(rows),
      launch_order_(scribe.rules, tracks) {}

void Lookahead::fill() {
  const auto held = [this] {
    const size_t beside = cpu_spans.size() + wakings.size() + wakenings.size();
    return host_rows.size() + works.size() + flows_out.size() + beside / 4;
  };
  if (exhausted_ || held() >= rows_) return;
  while (held() < rows_ + kRefillRows) {
    const auto [first, start] = earliest(spans_);
    if (const auto [operations, time] = earliest(operations_); time < start) {
      add_operation(operations->take());
    } else if (first == nullptr) {
      exhausted_ = true;
      return;
    } else {
      const SpanRow& span = first->take();
      if (span.name < 0 || span.name >= std::ssize(scribe_.rules.roles)) {
        throw std::out_of_range("a span's name is not in the store");
      }
      scribe_.rules.types.at(span.track) == TrackType::STREAM ? add_work(span) : add_host_row(span);
    }
  }
}

std::shared_ptr<Call>& Lookahead::call_of(int64_t correlation) {
  std::shared_ptr<Call>& call = calls_[correlation];
  if (!call) call = std::make_shared<Call>();
  return call;
}

void Lookahead::add_host_row(const SpanRow& span) {
  const bool on_thread = scribe_.rules.types[span.track] == TrackType::THREAD;
  if (scribe_.rules.watched[span.track] >= 0) return cpu_spans.push_back(span);
  if (!on_thread && span.kind != Kind::OVERHEAD) return;
  if (stated_.waits && scribe_.role(span) == Role::QUEUE_FULL) return add_stall(span);
  Track& track = tracks_[span.track];
  if (stated_.waits && extend_poll(track, span)) return;
  (track.last ? track.last->next_start : track.next_start) = span.start;
  HostRow& row = host_rows.emplace_back(HostRow{span, kNever, std::exchange(track.flow, kUnknown)});
  if (track.last) track.last->next = &row;
  track.last = &row;
  if (span.kind != Kind::API) return;
  if (span.correlation == 0) {
    if (scribe_.role(span) == Role::NONE) return;
    track.last_call = row.span.correlation = launch_order_.number(span);
    track.last_call_start = span.start;
  }

  std::shared_ptr<Call>& call = call_of(row.span.correlation);
  // A call nested in another with the same id is a part of it; a later one uses the id anew.
  if (span.start < call->end) return;
  if (call->end != kLongAgo) call = std::make_shared<Call>();
  call->end = span.end();
  call->track = span.track;
  if (call->launch) call->launch->track = span.track, call->launch->has_call = true;
  row.call = call;
  if (span.correlation == 0) launch_order_.add_call(row.span, call);
  if (!stated_.full_queues) return;
  const std::shared_ptr<Call> outer = track.outer_call.lock();
  if (!outer || outer->end <= span.start) track.outer_call = call;
}

// A busy loop would fill the lookahead before its end is seen, so its later queries share a row.
bool Lookahead::extend_poll(Track& track, const SpanRow& query) {
  HostRow* last = track.last;
  const Time gap = last ? query.start - last->span.end() : kNever;
  const bool repeats = scribe_.role(query) == Role::QUERY && query.correlation != 0 && gap >= 0 &&
                       gap <= kLongestPollInterval && last->span.name == query.name && last->call &&
                       !last->call->found_done;
  track.failed_queries = repeats ? track.failed_queries + 1 : 0;
  if (track.failed_queries < kLongPollQueries) return false;
  forget(last->span.correlation, last->call.get());
  last->span.dur = query.end() - last->span.start, last->span.correlation = query.correlation;
  ++last->repeats, last->between_repeats += gap;
  last->call = call_of(query.correlation);
  last->call->end = query.end(), last->call->track = query.track;
  return true;
}

// A stall lies within the launch that it held up, on that thread's track or on no thread's.
void Lookahead::add_stall(const SpanRow& stall) {
  const bool names_thread = scribe_.rules.types[stall.track] == TrackType::THREAD;
  tracks_.for_each([&](uint64_t number, const Track& track) {
    if (names_thread && number != static_cast<uint64_t>(stall.track)) return;
    const std::shared_ptr<Call> call = track.outer_call.lock();
    if (call && call->end + kRounding >= stall.end()) call->found_queue_full = true;
  });
}

// The first statement about a stream or node holds from the start, however late it is stamped.
void Lookahead::add_statement(const OperationRow& row) {
  if (row.operation == Operation::GRAPH_NODE) {
    for (const WorkRef& work : works | std::views::reverse) {
      if (work->span.start < row.start) break;
      if (work->span.track == row.track && work->node == 0) return void(work->node = row.event);
    }
  } else if (row.operation == Operation::STREAM_FLAGS &&
             std::exchange(flagged_streams_[row.stream], true)) {
    statements.push_back(row);
  } else {
    statements.push_front(row);
    statements.front().start = kLongAgo;
  }
}

void Lookahead::add_work(SpanRow span) {
  if (span.correlation == 0) span.correlation = launch_order_.claim(span);
  const WorkRef& work = works.emplace_back(std::make_shared<Work>());
  work->span = span;
  if (span.correlation == 0) return;
  const std::shared_ptr<Call> call = call_of(span.correlation);
  if (!call->launch) {
    call->launch = std::make_shared<Launch>();
    call->launch->track = call->track, call->launch->has_call = call->end != kLongAgo;
  }
  work->launch = call->launch;
  work->launch->evidence = call->evidence;
  if (call->made) {
    work->context = call->context;
  } else {
    call->works.push_back(work);
    if (call->end == kLongAgo) keep_a_while(span.correlation, call.get());
  }
}

void Lookahead::add_operation(OperationRow row) {
  if (scribe_.rules.watched.at(row.track) >= 0) {
    if (row.operation == Operation::WAKE_IN) wakenings.push_back(row);
    if (row.operation == Operation::WAKE_OUT) --wakings.emplace_back(row).start;
    return;
  }
  if (row.operation >= Operation::ARRIVE) return flows_out.push_back(row);
  if (row.operation >= Operation::STREAM_FLAGS) return add_statement(row);
  if (row.operation == Operation::WAKE_IN && stated_.handoffs) {
    Track& track = tracks_[row.track];
    if (!track.last) {
      track.release = row.event;
    } else if (track.last->span.end() >= row.start) {
      track.last->release = row.event;
    }
    return;
  }
  if (row.operation == Operation::WAKE_IN) {
    if (wakes_.size() == rows_) wakes_.pop_front();
    return wakes_.push_back(row);
  }
  // The two ends of a wake-up share a time, and its cause must be written first.
  if (row.operation == Operation::WAKE_OUT) --row.start;
  if (row.operation == Operation::FLOW_OUT || row.operation == Operation::WAKE_OUT)
    return flows_out.push_back(row);
  if (row.operation == Operation::FLOW_IN) {
    Track& track = tracks_[row.track];
    const bool enclosed = track.last && track.last->span.end() >= row.start;
    (enclosed ? track.last->flow : track.flow) = row.event;
    return;
  }
  if (row.correlation == 0 && tracks_[row.track].last_call_start == row.start) {
    row.correlation = tracks_[row.track].last_call;
  }
  if (row.operation == Operation::COLLECTIVE || row.correlation == 0) return;
  const std::shared_ptr<Call> call = call_of(row.correlation);
  call->found_done |= row.operation == Operation::FOUND_DONE;
  if (call->end == kLongAgo) keep_a_while(row.correlation, call.get());
  if (row.stream != kUnknown) call->stream = row.stream;
  if (row.event != kUnknown) call->event = row.event;
  if (row.awaited_stream == kUnknown) return;
  call->awaited_stream = row.awaited_stream;
  const auto* record = calls_.find(row.awaited_correlation);
  if (record && *record != call && (*record)->end != kLongAgo && !(*record)->made) {
    (*record)->stream = row.awaited_stream;
    call->record = *record;
  }
}

int64_t Lookahead::take_wake(int32_t track, Time time) {
  while (!wakes_.empty() && wakes_.front().start < time) wakes_.pop_front();
  for (auto wake = wakes_.begin(); wake != wakes_.end() && wake->start == time; ++wake) {
    if (wake->track == track) return wake->event;
  }
  return kUnknown;
}

HostRow Lookahead::take_host_row() {
  Track& track = tracks_[host_rows.front().span.track];
  track.next_start = host_rows.front().next_start;
  if (track.last == &host_rows.front()) track.last = nullptr;
  HostRow row = std::move(host_rows.front());
  host_rows.pop_front();
  return row;
}

void Lookahead::retire(const HostRow& row, bool expects_work) {
  row.call->made = true;
  row.call->works.clear();
  row.call->record.reset();
  if (expects_work) return keep_a_while(row.span.correlation, row.call.get());
  forget(row.span.correlation, row.call.get());
}

void Lookahead::forget(int64_t correlation, const Call* call) {
  const auto* known = calls_.find(correlation);
  if (known && known->get() == call) calls_.erase(correlation);
}

void Lookahead::keep_a_while(int64_t correlation, const Call* call) {
  kept_.emplace_back(correlation, call);
  if (kept_.size() <= rows_ / 16) return;
  forget(kept_.front().first, kept_.front().second);
  kept_.pop_front();
}

}  // namespace longpole
