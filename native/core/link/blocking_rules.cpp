// The half of StreamRules that says what a host call waits for.

#include <algorithm>

#include "link/stream_rules.hpp"

namespace longpole {
namespace {

// Smaller pageable uploads are staged at once, without waiting for their stream.
constexpr int64_t kStagedBytes = 64 << 10;
// So many launches in a row do not outlast their work by chance.
constexpr int64_t kSerialLaunches = 8;

// Of work that was done when the call returned: the last to end inside it, else the likeliest.
// Work that the host has already waited for is an unlikely reason to wait again.
const WorkRef* awaited_among(const std::vector<WorkRef>& candidates, const SpanRow& span) {
  const WorkRef *likeliest = nullptr, *last = nullptr, *overdue = nullptr;
  for (const WorkRef& work : candidates) {
    if (work->synced) continue;
    if (work->end() > span.end() + kRounding) {
      if (!overdue || work->end() < (*overdue)->end()) overdue = &work;
      continue;
    }
    if (!likeliest) likeliest = &work;
    if (work->end() > span.start && (!last || work->end() > (*last)->end())) last = &work;
  }
  // A long wait that nothing else explains ended with work that a drifting clock shows as late.
  const Time unexplained = span.end() - (last ? (*last)->end() : span.start);
  const Time late = overdue ? (*overdue)->end() - span.end() : kNever;
  if (unexplained > kLongestLatency && late < std::min(kDrift, unexplained / 4)) return overdue;
  return last ? last : likeliest;
}

void mark_synced(Work& work) {
  work.synced = true;
  work.stream->synced_until = std::max(work.stream->synced_until, work.submitted);
}

}  // namespace

void StreamRules::must_wait(const SpanRow& span, Dependencies dependencies,
                            Dependencies& host_waits) {
  for (Dependency& dependency : dependencies) {
    const Time late = dependency.source->end() - span.end();
    if (late > (dependency.hypothesis == 0 ? kDrift : kRounding)) continue;
    if (late > kRounding) ++scribe_.problems.ends_after_sync;
    dependency.kind = EdgeKind::SYNC;
    if (dependency.hypothesis == 0) mark_synced(*dependency.source);
    host_waits.push_back(std::move(dependency));
  }
}

void StreamRules::sync_event(const SpanRow& span, const Call& call, Dependencies& host_waits) {
  Dependencies captured;
  if (!find_recorded(call, captured) && !stated_.waits) {
    // It waits for a record, not for the tail of the record's stream.
    std::vector<WorkRef> candidates = blind_wait(call).candidates;
    if (!records_.empty())
      candidates.insert(candidates.end(), records_[0].begin() + 1, records_[0].end());
    // One that does not bind is likely for the stream that this call site last had to wait for.
    const Stream*& usual = usual_streams_[call.context];
    std::ranges::stable_partition(candidates,
                                  [&](const WorkRef& work) { return work->stream == usual; });
    if (const WorkRef* work = awaited_among(candidates, span)) {
      captured.push_back({*work});
      if ((*work)->end() > span.start) usual = (*work)->stream;
    }
  }
  must_wait(span, std::move(captured), host_waits);
}

Dependencies StreamRules::awaited_in(const Stream& stream, Evidence evidence) {
  Dependencies tail = stream.tail(EdgeKind::SYNC, evidence);
  if (stream.is_default) std::ranges::move(default_stream_waits(stream), std::back_inserter(tail));
  return tail;
}

void StreamRules::sync_stream(Caller& caller, const SpanRow& span, const Call& call,
                              Dependencies& host_waits) {
  Stream* stream = streams_.of_key(call.stream);
  Evidence evidence = Evidence::RECORDED;
  if (!stream && !stated_.waits) {
    std::vector<WorkRef> tails;
    for (const auto* streams : {&caller.recent, &recent_}) {
      for (const Stream* recent : *streams) {
        tails.push_back(recent->longest);
        for (const Dependency& held : recent->held) tails.push_back(held.source);
      }
    }
    const bool only_one = streams_.with_work().size() == 1;
    const WorkRef* work = awaited_among(tails, span);
    if (work || only_one) stream = work ? (*work)->stream : streams_.with_work()[0];
    evidence = only_one ? Evidence::IMPLIED : Evidence::INFERRED;
    if (work && !stream->last) must_wait(span, {{*work}}, host_waits);
  }
  if (!stream) return;
  Dependencies tail = awaited_in(*stream, evidence);
  // Copies whose stream is unknown, and waits that no launch has followed, are likely this one's.
  std::vector<BlindWait> waits = std::exchange(caller.blind_waits, {});
  waits.insert(waits.end(), stream->blind_waits.begin(), stream->blind_waits.end());
  if (!caller.recent.empty() && caller.recent[0]->is_engine)
    waits.push_back({{caller.recent[0]->last}});
  for (BlindWait& wait : waits) {
    std::ranges::copy(wait.otherwise, std::back_inserter(wait.candidates));
    const auto other = std::ranges::find_if(
        wait.candidates, [&](const WorkRef& work) { return work->stream != stream; });
    if (other != wait.candidates.end() && (*other)->end() <= span.end()) tail.push_back({*other});
  }
  must_wait(span, std::move(tail), host_waits);
}

// Where the call does not name its device, it is one that drained during it, or the one last used.
int32_t StreamRules::synced_device(const Caller& caller, const SpanRow& span, const Call& call) {
  const Stream* named = stated_.waits ? streams_.of_key(call.stream) : nullptr;
  if (named && named->track >= 0) return named->device;
  const std::vector<Stream*>& recent = caller.recent.empty() ? recent_ : caller.recent;
  std::vector<WorkRef> tails;
  for (const Stream* stream : recent) tails.push_back(stream->longest);
  for (const Stream* stream : streams_.with_work()) {
    if (stream->longest) tails.push_back(stream->longest);
  }
  const WorkRef* drained = awaited_among(tails, span);
  return drained ? (*drained)->stream->device : recent[0]->device;
}

void StreamRules::sync_device(const Caller& caller, const SpanRow& span, const Call& call,
                              Dependencies& host_waits) {
  if (recent_.empty()) return;
  const int32_t device = synced_device(caller, span, call);
  for (const Stream* stream : streams_.in_use()) {
    if (stream->device == device)
      must_wait(span, stream->tail(EdgeKind::SYNC, Evidence::IMPLIED), host_waits);
  }
}

// Freeing waits for the whole device, unless this call site is ever seen not to.
void StreamRules::free_memory(const SpanRow& span, int32_t context, Dependencies& host_waits) {
  if (recent_.empty()) return;
  const int32_t hypothesis = scribe_.hypothesis(EdgeKind::SYNC, 0, context);
  Dependencies tails;
  for (const Stream* stream : streams_.in_use()) {
    if (stream->device != recent_[0]->device) continue;
    for (Dependency& tail : stream->tail(EdgeKind::SYNC, Evidence::IMPLIED, hypothesis)) {
      if (tail.source->end() > span.end() + kRounding)
        return void(scribe_.refuted[hypothesis] = true);
      if (tail.source->end() > span.start) tail.hypothesis = 0;
      tails.push_back(std::move(tail));
    }
  }
  host_waits.insert(host_waits.end(), tails.begin(), tails.end());
}

WorkRef StreamRules::work_ending_in(Time from, Time until) const {
  WorkRef found;
  const auto consider = [&](const WorkRef& work) {
    if (work->end() > from && work->end() <= until && (!found || work->end() < found->end()))
      found = work;
  };
  for (const auto& marks : records_) consider(marks[0]);
  for (const Stream* stream : recent_) consider(stream->longest);
  return found;
}

void StreamRules::block_for(const SpanRow& span, const WorkRef& work, Dependencies& host_waits) {
  const Role call = scribe_.role(span), route = scribe_.role(work->span);
  const Time late = work->end() - span.end();
  count_outlasting(span, *work);
  if (call == Role::GRAPH_LAUNCH || work->span.start > span.end() + kRounding) return;
  const bool is_worth_a_guess =
      !stated_.waits || span.dur >= kLargeDelay || launches_outlasting_work_ >= kSerialLaunches;
  const bool seen_to_wait = is_worth_a_guess && span.dur >= 50 * kMicrosecond &&
                            work->span.dur >= 10 * kMicrosecond && late <= kRounding &&
                            -late < span.dur / 2;
  bool blocks = false, may_block = false;
  if (call == Role::COPY_CALL || call == Role::ASYNC_COPY_CALL) {
    const bool waited_in_queue = work->span.start - span.start > kLongestLatency;
    if (route == Role::PAGEABLE_UPLOAD) {
      blocks = call == Role::COPY_CALL || work->span.bytes > kStagedBytes || waited_in_queue;
    } else if (route != Role::DEVICE_COPY) {
      blocks = call == Role::COPY_CALL || route == Role::PAGEABLE_DOWNLOAD;
      may_block = route != Role::PINNED_COPY && work->span.kind == Kind::COPY && late <= 0;
    }
    may_block |=
        route != Role::PINNED_COPY && waited_in_queue && late <= 0 && -late < kLongestLatency;
  }
  if (!blocks && !may_block && !seen_to_wait) return;
  if (late <= kRounding) mark_synced(*work);
  const bool is_copy = work->span.kind == Kind::COPY || call != Role::LAUNCH;
  host_waits.push_back({work, is_copy ? EdgeKind::BLOCKING_COPY : EdgeKind::SYNC,
                        blocks ? Evidence::IMPLIED : Evidence::INFERRED});
}

}  // namespace longpole
