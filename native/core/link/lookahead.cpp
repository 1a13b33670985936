#include "link/lookahead.hpp"

#include <ranges>
#include <stdexcept>

#include "parquet/pages.hpp"

namespace longpole {
namespace {

constexpr size_t kRefillRows = 256;
constexpr int64_t kLongPollQueries = 1024;

// The feed whose row comes first, or null, and the first start in any other.
template <class Row>
std::pair<Feed<Row>*, Time> earliest(std::vector<Feed<Row>>& feeds) {
  Feed<Row>* first = nullptr;
  Time start = kNever, others = kNever;
  for (Feed<Row>& feed : feeds) {
    others = std::min(others, std::max(start, feed.next_start()));
    if (feed.next_start() < start) first = &feed, start = feed.next_start();
  }
  return {first, others};
}

template <class Row>
Time next_start_of(const Feed<Row>* feed) {
  return feed ? feed->next_start() : kNever;
}

}  // namespace

Lookahead::Lookahead(const Scribe& scribe, Pools& pools, const std::vector<int32_t>& tracks,
                     std::vector<Feed<SpanRow>> spans, std::vector<Feed<OperationRow>> operations,
                     Stated stated, size_t rows)
    : scribe_(scribe),
      pools_(pools),
      spans_(std::move(spans)),
      operations_(std::move(operations)),
      stated_(stated),
      rows_(rows),
      tracks_(scribe, tracks.size()),
      launch_order_(scribe.rules, tracks) {
  for (const int32_t track : tracks)
    tracks_[track] = {track, scribe.rules.types[track], scribe.rules.watched[track] >= 0};
}

// If linking is cut short, work that never started refers to its call and to earlier work, in rings
// and in chains too long to be freed by recursion.
Lookahead::~Lookahead() {
  for (; !works_.empty(); works_.pop_front()) {
    if (const WorkRef& work = works_.front().work) work->call = nullptr, work->after.clear();
  }
}

size_t Lookahead::held() const {
  const size_t beside = cpu_spans.size() + wakings.size() + wakenings.size();
  return host_rows_.size() + works_.size() + flows_out.size() + beside / 4;
}

int64_t Lookahead::fill() {
  if (!std::exchange(is_open_, true)) {
    for (auto& feed : spans_) feed.open(), check_batch(feed);
    for (auto& feed : operations_) feed.open(), check_batch(feed);
  }
  bool is_exhausted = false;
  if (held() < rows_) {
    while (!is_exhausted && held() < rows_ + kRefillRows)
      is_exhausted = !read_rows(std::min(rows_ + kRefillRows - held(), 2 * kRefillRows));
  }
  next_host_start_ = host_rows_.empty() ? kNever : host_rows_.front().span.start;
  next_work_start_ = works_.empty() ? kNever : works_.front().span.start;
  return is_exhausted ? std::numeric_limits<int64_t>::max() : held() - rows_ + 1;
}

// Names and tracks are used as indices without further checks.
template <class Row>
void Lookahead::check_batch(const Feed<Row>& feed) {
  const std::span<const int32_t> numbers = feed.template column<&Row::track>();
  if (numbers.empty()) return;
  const auto is_own = [&](int32_t track) {
    const size_t place = scribe_.places.at(track);
    return place < tracks_.all().size() && tracks_[track].number == track;
  };
  Range range;
  range.widen(numbers.data(), numbers.size());
  const bool are_all_own =
      range.most - range.least < std::ssize(tracks_.all()) &&
      std::ranges::all_of(std::views::iota(range.least, range.most + 1), is_own);
  if (!are_all_own && !std::ranges::all_of(numbers, is_own))
    throw std::out_of_range("a row is on a track of another process");
  if constexpr (std::is_same_v<Row, SpanRow>) {
    (range = {}).widen(feed.template column<&Row::name>().data(), numbers.size());
    if (range.least < 0 || range.most >= std::ssize(scribe_.rules.roles))
      throw std::out_of_range("a span's name is not in the store");
  }
}

// Says whether there were so many.
[[gnu::flatten]] bool Lookahead::read_rows(size_t count) {
  host_rows_.make_room(count);
  Feed<OperationRow>* operations = earliest(operations_).first;
  while (count > 0) {
    auto [spans, others] = earliest(spans_);
    if (next_start_of(operations) < next_start_of(spans)) {
      add_operation(operations->read());
      if (operations->advance()) check_batch(*operations);
      operations = earliest(operations_).first;
      --count;
      continue;
    }
    if (spans == nullptr) return false;
    const Time operation = next_start_of(operations);
    others = std::min(others, operation);
    Track& track = tracks_[spans->peek<&SpanRow::track>()];
    const size_t usual = track.type == TrackType::STREAM ? read_usual_work(*spans, others, count)
                         : spans->peek<&SpanRow::kind>() != Kind::API
                             ? 0
                             : read_usual_calls(*spans, operation, std::min(count, rows_ / 4));
    count -= usual;
    if (usual > 0) continue;
    track.type == TrackType::STREAM ? add_work(*spans) : add_host_row(track, *spans);
    if (spans->advance()) check_batch(*spans);
    --count;
  }
  return true;
}

// These have ids of their own, so it does no harm that they are read before some GPU work that
// starts sooner. They are too few for the linker to reach them before that work is read.
[[gnu::flatten]] size_t Lookahead::read_usual_calls(Feed<SpanRow>& feed, Time before, size_t most) {
  Track* track = nullptr;
  int32_t number = -1;
  const bool has_rowless = rowless_.size() > 0;
  return feed.offer(most, [&](const SpanRow& span, int64_t row_number) {
    if (span.track != number) {
      track = &tracks_[number = span.track];
      if (track->type != TrackType::THREAD || track->is_watched || track->flow != kUnknown)
        return false;
    }
    const Role role = scribe_.role(span);
    if (span.start >= before || span.kind != Kind::API || span.correlation == 0 ||
        role == Role::QUEUE_FULL || role == Role::QUERY || host_rows_.owner_of(span.correlation) ||
        (has_rowless && rowless_.find(span.correlation))) {
      return false;
    }
    track->failed_queries = 0;
    host_rows_.index_last(queue_host_row(*track, span, row_number, role));
    note_outer_call(*track, span);
    return true;
  });
}

[[gnu::flatten]] size_t Lookahead::read_usual_work(Feed<SpanRow>& feed, Time before, size_t most) {
  return feed.offer(most, [&](const SpanRow& span, int64_t number) {
    if (span.start >= before || tracks_[span.track].type != TrackType::STREAM) return false;
    HostRow* owner = free_owner_of(span);
    if (owner) owner->work = &works_.add(span, number);
    return owner != nullptr;
  });
}

// The row of its call, if nothing else refers to that yet.
HostRow* Lookahead::free_owner_of(const SpanRow& work) {
  HostRow* owner = work.correlation == 0 ? nullptr : host_rows_.owner_of(work.correlation);
  return owner && !owner->call && !owner->work && owner->span.start <= work.start ? owner : nullptr;
}

Call& Lookahead::call_of(HostRow& row) {
  if (!row.call) {
    row.call = pools_.calls.make();
    row.call->end = row.span.end(), row.call->track = row.span.track;
    if (row.work) join(*std::exchange(row.work, nullptr), *row.call);
  }
  return *row.call;
}

Work& Lookahead::work_of(WorkRow& row) {
  if (!row.work) row.work = pools_.works.make(row.span, row.number);
  return *row.work;
}

Call* Lookahead::find_call(int64_t correlation) {
  if (HostRow* row = host_rows_.owner_of(correlation)) return &call_of(*row);
  const CallRef* call = rowless_.find(correlation);
  return call ? call->get() : nullptr;
}

Call& Lookahead::call_of(int64_t correlation) {
  Call* call = find_call(correlation);
  return call ? *call : *(rowless_[correlation] = pools_.calls.make());
}

void Lookahead::add_host_row(Track& track, const Feed<SpanRow>& feed) {
  const Role role = scribe_.role_of(feed.peek<&SpanRow::name>());
  if (track.type == TrackType::THREAD && !track.is_watched && role != Role::QUEUE_FULL &&
      role != Role::QUERY) {
    track.failed_queries = 0;
  } else if (!needs_row(track, feed.read())) {
    return;
  }
  HostRow& row = queue_host_row(track, feed.read(), feed.next_number(), role);
  if (track.type != TrackType::THREAD) barriers_.add(row.span.start);
  if (track.flow != kUnknown) row.extend().flow = std::exchange(track.flow, kUnknown);
  if (row.span.kind == Kind::API) add_call(track, row);
}

HostRow& Lookahead::queue_host_row(Track& track, const SpanRow& span, int64_t number, Role role) {
  HostRow& row = host_rows_.add(span, number, role);
  row.is_light = span.kind == Kind::API && span.dur < kShortestRest && role <= Role::LAUNCH &&
                 scribe_.thread_call(span) != ThreadCall::QUEUES_CALLBACK;
  (track.last ? track.last->next : track.first) = &row;
  return *(track.last = &row);
}

bool Lookahead::needs_row(Track& track, const SpanRow& span) {
  if (track.is_watched) return cpu_spans.push_back(span), false;
  if (track.type != TrackType::THREAD && span.kind != Kind::OVERHEAD) return false;
  if (!stated_.waits) return true;
  if (scribe_.role(span) == Role::QUEUE_FULL) return add_stall(span), false;
  return !extend_poll(track, span);
}

void Lookahead::add_call(Track& track, HostRow& row) {
  if (!(row.span.correlation == 0 ? number_call(track, row) : take_id(row))) return;
  // The rules for polls look at the calls of rows that are not taken yet.
  if (row.role == Role::QUERY) call_of(row);
  note_outer_call(track, row.span);
}

void Lookahead::note_outer_call(Track& track, const SpanRow& call) {
  if (stated_.full_queues &&
      (track.outer_end <= call.start || track.outer_row < host_rows_.first_number())) {
    track.outer_row = host_rows_.end_number() - 1, track.outer_end = call.end();
  }
}

bool Lookahead::number_call(Track& track, HostRow& row) {
  if (row.role == Role::NONE) return false;
  track.last_call = row.span.correlation = launch_order_.number(row.span);
  track.last_call_start = row.span.start;
  if (!take_id(row)) return false;
  launch_order_.add_call(row.span, CallRef(call_of(row)));
  return true;
}

// A call nested in another with the same id is a part of it; a later one uses the id anew.
bool Lookahead::take_id(HostRow& row) {
  const SpanRow& span = row.span;
  if (HostRow* earlier = host_rows_.owner_of(span.correlation)) {
    if (span.start < earlier->span.end()) return false;
    earlier->owns_id = false;
  } else if (CallRef* known = rowless_.size() > 0 ? rowless_.find(span.correlation) : nullptr) {
    if (span.start < (*known)->end) return false;
    if (!(*known)->is_seen()) {
      row.call = *known;
      row.call->end = span.end(), row.call->track = span.track;
    }
    forget(span.correlation, known->get());
  }
  host_rows_.index_last(row);
  return true;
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
  last->owns_id = false, last->number = kUnknown;
  last->span.dur = query.end() - last->span.start, last->span.correlation = query.correlation;
  ++last->extend().repeats, last->extras->between_repeats += gap;
  last->call = CallRef(call_of(query.correlation));
  last->call->end = query.end(), last->call->track = query.track;
  return true;
}

// A stall lies within the launch that it held up, on that thread's track or on no thread's.
void Lookahead::add_stall(const SpanRow& stall) {
  const bool names_thread = scribe_.rules.types[stall.track] == TrackType::THREAD;
  for (const Track& track : tracks_.all()) {
    if (names_thread && track.number != stall.track) continue;
    if (track.outer_end + kRounding >= stall.end() && track.outer_row >= host_rows_.first_number())
      call_of(host_rows_.numbered(track.outer_row)).found_queue_full = true;
  }
}

void Lookahead::add_work(const Feed<SpanRow>& feed) {
  WorkRow& row = works_.add(feed.read(), feed.next_number());
  int64_t& correlation = row.span.correlation;
  if (correlation == 0) correlation = launch_order_.claim(row.span);
  if (correlation == 0) return;
  if (HostRow* owner = free_owner_of(row.span)) return void(owner->work = &row);
  Call& call = call_of(correlation);
  join(row, call);
  barriers_.add(row.span.start);
  if (!call.is_seen()) keep_a_while(correlation, &call);
}

void Lookahead::join(WorkRow& row, Call& call) {
  work_of(row).call = CallRef(call);
  if (call.made) {
    row.work->context = call.context;
  } else if (!call.first_work) {
    call.first_work = row.work;
  } else {
    if (!call.more_works) call.more_works = std::make_unique<std::vector<WorkRef>>();
    call.more_works->push_back(row.work);
  }
}

HostRow& Lookahead::take_host_row() {
  HostRow& row = host_rows_.front();
  Track& track = tracks_[row.span.track];
  track.first = row.next;
  if (!row.next) track.last = nullptr;
  next_host_start_ = host_rows_.size() > 1 ? host_rows_.second().span.start : kNever;
  prefetch_after(&row, kPrefetchedRows);
  return row;
}

void Lookahead::skip_host_rows(std::span<const HostRow> of_a_thread) {
  const HostRow& last = of_a_thread.back();
  Track& track = tracks_[last.span.track];
  track.first = last.next;
  if (!last.next) track.last = nullptr;
  host_rows_.skip(of_a_thread.size());
  next_host_start_ = host_rows_.empty() ? kNever : host_rows_.front().span.start;
}

void Lookahead::prepare_call(HostRow& row) {
  if (row.work) prefetch_after(row.work, kPrefetchedRows);
  if (row.work || (row.has_id && row.role != Role::NONE)) call_of(row);
}

const WorkRef& Lookahead::prepare_work(HostRow& row) {
  prefetch_after(row.work, kPrefetchedRows);
  return work_of(*row.work), row.work->work;
}

WorkRef Lookahead::take_work() {
  work_of(works_.front());
  WorkRef work = std::move(works_.front().work);
  works_.pop_front();
  next_work_start_ = works_.empty() ? kNever : works_.front().span.start;
  // Work that stood in a queue may have left the cache too.
  if (works_.size() > kPrefetchedRows) {
    prefetch_after(&works_.front(), 2 * kPrefetchedRows);
    if (const WorkRef& later = works_[kPrefetchedRows].work) prefetch(later.get());
  }
  return work;
}

void Lookahead::retire(HostRow& row, bool expects_work) {
  Call& call = *row.call;
  call.made = true;
  call.first_work = nullptr, call.more_works = nullptr, call.record = nullptr;
  if (expects_work) {
    if (row.owns_id) rowless_[row.span.correlation] = row.call;
    keep_a_while(row.span.correlation, &call);
  } else if (!row.owns_id) {
    forget(row.span.correlation, &call);
  }
}

void Lookahead::forget(int64_t correlation, const Call* call) {
  const CallRef* known = rowless_.find(correlation);
  if (known && known->get() == call) rowless_.erase(correlation);
}

void Lookahead::keep_a_while(int64_t correlation, const Call* call) {
  kept_.emplace_back(correlation, call);
  if (kept_.size() <= rows_ / 16) return;
  forget(kept_.front().first, kept_.front().second);
  kept_.pop_front();
}

}  // namespace longpole
