// The half of StreamRules that orders GPU work.

#include <algorithm>

#include "link/stream_rules.hpp"

namespace longpole {
namespace {

constexpr size_t kRecentStreams = 8, kRecordsKept = 32, kRecordsOfAStream = 8, kMostBlindWaits = 32;
constexpr size_t kForkSearch = 32, kPipelineRounds = 3;
// A wait that did not bind is kept for one launch in this many: the queue's depth is no surer.
constexpr int64_t kMilestoneEvery = 16;

// Whether waiting for the work would add anything to what the stream has waited for.
bool is_news_to(Stream& stream, const Work& source) {
  const Time* until = stream.awaited_until.find(source.span.track);
  return source.stream != &stream && !(until && *until >= source.submitted);
}

Time last_source_end(const Work& work) {
  Time end = work.stream->last ? work.stream->last->end() : kLongAgo;
  for (const Dependency& dependency : work.after) end = std::max(end, dependency.source->end());
  return end;
}

}  // namespace

Time StreamRules::submit(Caller& caller, const SpanRow& span, const Call& call,
                         const std::vector<WorkRef>& works, Dependencies& host_waits) {
  for (const WorkRef& work : works) {
    work->stream = &streams_.of_track(work->span.track);
    work->submitted = span.start;
    work->context = call.context;
  }
  const WorkRef& first = works.front();
  Stream* home = stated_.waits ? stream_of(call) : nullptr;
  if (!home) {
    home = first->stream;
    if (call.stream != kUnknown && !home->is_engine) streams_.learn_key(call.stream, *home);
  }
  const bool is_stated = stated_.waits && has_stated_order(works, *home);
  if (is_stated) {
    for (const WorkRef& work : works) work->stream = home, work->has_stated_order = true;
  }
  Stream& stream = *first->stream;

  if (home != &stream) queue_marker(*home), stream.follow(*home);
  queue(caller, first);
  const Time start = first->span.start,
             ready = start < span.end() ? last_source_end(*first) : kLongAgo;
  is_stated ? link_nodes(works, stream) : link_graph(works);
  if (home != &stream) home->follow(stream);
  fill_queue(stream, span, call.found_queue_full, works.back(), host_waits);
  note_use(caller, stream);

  if (start >= span.end()) return span.end();
  // Work that starts inside its call was either being prepared until then, or stood in a queue.
  const bool was_queued = ready > span.start && start - ready < ready - span.start;
  const bool can_block = first->span.kind == Kind::COPY || span.dur > 50 * kMicrosecond;
  return was_queued && can_block ? span.start : std::max(start, span.start);
}

void StreamRules::submit_simply(Caller& caller, const SpanRow& span, int32_t context,
                                const WorkRef& work, Dependencies& host_waits) {
  Stream& stream = streams_.of_track(work->span.track);
  work->stream = &stream, work->submitted = span.start, work->context = context;
  queue(caller, work);
  stream.add_last(work);
  fill_queue(stream, span, false, work, host_waits);
  note_use(caller, stream);
  count_outlasting(span, *work);
}

void StreamRules::note_use(Caller& caller, Stream& stream) {
  move_to_front(caller.recent, &stream, kRecentStreams);
  move_to_front(recent_, &stream, kRecentStreams);
}

void StreamRules::take_held(Stream& stream, Work& work) {
  for (Dependency& held : stream.held) {
    if (held.source->end() > work.span.start + kRounding) continue;
    if (held.kind != EdgeKind::DEFAULT_STREAM) {
      stream.awaited_until[held.source->span.track] = held.source->submitted;
    }
    work.after.push_back(std::move(held));
  }
  stream.held.clear();
  if (!stream.blind_waits.empty()) resolve_blind_waits(stream.blind_waits, work);
  stream.blind_waits.clear();
}

void StreamRules::queue(Caller& caller, const WorkRef& work) {
  Stream& stream = *work->stream;
  if (!stream.held.empty() || !stream.blind_waits.empty()) take_held(stream, *work);
  if (!caller.blind_waits.empty()) resolve_blind_waits(caller.blind_waits, *work);
  if (has_turn_to_await(stream)) order_with_default_stream(*work);
  count_action(stream);
  order_with_engine(caller, *work);
}

// A graph is one item of the stream that its first node runs on.
void StreamRules::link_graph(const std::vector<WorkRef>& nodes) {
  Stream& home = *nodes.front()->stream;
  if (nodes.size() > 1) link_branches(nodes, home);
  for (const WorkRef& node : nodes) {
    if (node->stream == &home) home.add_last(node);
  }
}

// Its inner edges are not in the trace: a branch starts after the node that ended last, and joins
// before the final node, or before the node from which its stream forks again.
void StreamRules::link_branches(const std::vector<WorkRef>& nodes, Stream& home) {
  std::vector<WorkRef> tips;  // the last node so far on each stream
  for (const WorkRef& node : nodes) {
    const auto own = std::ranges::find(tips, node->stream, &Work::stream);
    const auto precedes = [&](const WorkRef& other) {
      return other->end() <= node->span.start + kRounding;
    };
    WorkRef fork = own != tips.end() ? *own : nullptr;
    const size_t index = &node - nodes.data();
    const bool has_branches = tips.size() > 1 || own == tips.end();
    for (size_t back = 1; has_branches && back <= std::min(index, kForkSearch); ++back) {
      const WorkRef& other = nodes[index - back];
      const Time margin = fork && fork->stream == node->stream ? kRounding : 0;
      if (precedes(other) && (!fork || other->end() > fork->end() + margin)) fork = other;
    }
    for (const WorkRef& tip : tips) {
      const bool joins = node == nodes.back() && tip->stream != node->stream && precedes(tip);
      if (joins) node->after.push_back({tip, EdgeKind::GRAPH});
    }
    if (fork && fork->stream != node->stream) {
      node->after.push_back({fork, EdgeKind::GRAPH});
      const bool forks_again =
          own != tips.end() && node->stream != &home && (*own)->end() <= fork->span.start;
      if (forks_again) fork->after.push_back({*own, EdgeKind::GRAPH});
    }
    if (!fork && node->stream != &home) {
      node->after = nodes.front()->after;
      if (home.last && precedes(home.last)) {
        node->after.push_back({home.last, EdgeKind::GRAPH, Evidence::IMPLIED});
      }
    }
    own == tips.end() ? tips.push_back(node) : void(*own = node);
  }
  for (const WorkRef& tip : tips) {
    if (tip->stream != &home) home.hold({tip, EdgeKind::GRAPH, Evidence::IMPLIED});
  }
}

void StreamRules::suppose(Work& work, const WorkRef& source, EdgeKind kind, int32_t hypothesis) {
  if (source->end() > work.span.start + kRounding) {
    scribe_.refuted[hypothesis] = true;
  } else if (!scribe_.refuted[hypothesis]) {
    work.after.push_back({source, kind, Evidence::INFERRED, hypothesis});
  }
}

// A stream blocks with the legacy default stream until one overlap shows that it does not. Gives 0
// for any other pair.
int32_t StreamRules::blocking_hypothesis(const Stream& one, const Stream& other) {
  if (one.is_default == other.is_default || one.device != other.device || one.is_engine ||
      other.is_engine) {
    return 0;
  }
  return scribe_.hypothesis(EdgeKind::DEFAULT_STREAM, one.is_default ? other.track : one.track, 0);
}

// What that rule makes the stream's next action wait for, beyond what its earlier ones did.
Dependencies StreamRules::default_stream_waits(const Stream& stream) {
  Dependencies waits;
  if (!has_turn_to_await(stream)) return waits;
  for (const Stream* other : streams_.in_use()) {
    if (other->last_action <= stream.last_action || other->is_default == stream.is_default)
      continue;
    if (const auto is_blocking = (stream.is_default ? other : &stream)->is_blocking) {
      if (!*is_blocking || other->device != stream.device) continue;
      for (Dependency& wait : other->tail(EdgeKind::DEFAULT_STREAM, Evidence::IMPLIED)) {
        if (wait.source->stream != &stream) waits.push_back(std::move(wait));
      }
      continue;
    }
    const int32_t hypothesis = blocking_hypothesis(stream, *other);
    if (hypothesis == 0 || scribe_.refuted[hypothesis]) continue;
    for (Dependency& wait : other->tail(EdgeKind::DEFAULT_STREAM, Evidence::INFERRED)) {
      if (wait.source->stream == &stream || scribe_.refuted[wait.hypothesis]) continue;
      if (wait.hypothesis == 0) wait.hypothesis = hypothesis;
      waits.push_back(std::move(wait));
    }
  }
  return waits;
}

void StreamRules::count_action(Stream& stream) {
  stream.last_action = ++actions_;
  if (stream.may_take_turns()) last_turn_ = actions_;
}

void StreamRules::order_with_default_stream(Work& work) {
  for (Dependency& wait : default_stream_waits(*work.stream)) {
    // Only work of the two streams themselves can refute the guess about them.
    if (wait.hypothesis != 0 &&
        wait.hypothesis == blocking_hypothesis(*work.stream, *wait.source->stream)) {
      suppose(work, wait.source, wait.kind, wait.hypothesis);
    } else if (wait.source->end() <= work.span.start + kRounding) {
      work.after.push_back(std::move(wait));
    }
  }
}

// Records and waits take their turn with the default stream, as work does.
void StreamRules::queue_marker(Stream& stream) {
  for (Dependency& wait : default_stream_waits(stream)) stream.hold(std::move(wait));
  count_action(stream);
}

// A copy whose stream is unknown most likely shares one with its thread's neighbouring work.
void StreamRules::order_with_engine(const Caller& caller, Work& work) {
  if (caller.recent.empty()) return;
  const Stream& before = *caller.recent.front();
  if (&before == work.stream || !(before.is_engine || work.stream->is_engine)) return;
  suppose(work, before.last, EdgeKind::EVENT,
          scribe_.hypothesis(EdgeKind::STREAM, before.track, work.span.track));
}

// Each wait holds the next launch that has something new to wait for in another stream. Those
// left over are for other streams, unless there was a record for each of them in this one.
void StreamRules::resolve_blind_waits(std::vector<BlindWait>& waits, Work& work) {
  const auto is_new = [&](const WorkRef& mark) { return is_news_to(*work.stream, *mark); };
  const auto records = std::ranges::count_if(waits.back().candidates, is_new);
  const bool each_has_a_record = records >= std::ssize(waits);
  std::erase_if(waits, [&](const BlindWait& wait) { return resolve_blind_wait(wait, work); });
  if (each_has_a_record) waits.clear();
}

bool StreamRules::resolve_blind_wait(const BlindWait& wait, Work& work) {
  Stream& stream = *work.stream;
  const Time start = work.span.start, ready = std::max(last_source_end(work), work.submitted);
  const bool mark_is_own = wait.candidates.empty() || wait.candidates[0]->stream == &stream;
  const WorkRef *likeliest = nullptr, *binding = nullptr;
  for (const auto* marks : {&wait.candidates, &wait.otherwise}) {
    for (const WorkRef& mark : *marks) {
      if (!is_news_to(stream, *mark)) continue;
      const Time end = mark->end();
      const bool explains = end > ready + 20 * kMicrosecond && end <= start + kRounding &&
                            start - end < kLongestLatency;
      if (explains && (!binding || end > (*binding)->end())) binding = &mark;
      if (marks == &wait.otherwise && !mark_is_own) continue;
      const auto is_usual = [&](const WorkRef& each) { return each->stream == stream.held_up_by; };
      if (!likeliest || (is_usual(mark) && !is_usual(*likeliest))) likeliest = &mark;
    }
  }
  if (binding) {
    work.after.push_back({*binding});
    stream.held_up_by = (*binding)->stream;
    stream.awaited_until[(*binding)->span.track] = (*binding)->submitted;
    return true;
  }
  if (!likeliest) return false;

  // A pipeline waits for the record of one or two rounds ago, so each distance is a guess.
  const int32_t track = (*likeliest)->span.track;
  std::vector<WorkRef> rounds = {*likeliest};
  for (const WorkRef& mark : wait.candidates) {
    const bool is_earlier = mark->span.track == track && mark->submitted < rounds.back()->submitted;
    if (is_earlier && rounds.size() < kPipelineRounds && is_news_to(stream, *mark) &&
        scribe_.role(mark->span) != Role::COLLECTIVE) {
      rounds.push_back(mark);
    }
  }
  for (size_t round = 0; round < rounds.size(); ++round) {
    suppose(work, rounds[round], EdgeKind::EVENT,
            scribe_.hypothesis(EdgeKind::EVENT, track * kPipelineRounds + round, work.context));
  }
  const auto done =
      std::ranges::find_if(rounds, [&](auto& mark) { return mark->end() <= start + kRounding; });
  if (done != rounds.end()) stream.awaited_until[track] = (*done)->submitted;
  return true;
}

// A launch into a full queue returns when earlier work finishes.
void StreamRules::fill_queue(Stream& stream, const SpanRow& span, bool found_full,
                             const WorkRef& work, Dependencies& host_waits) {
  if (stream.depth == 0) stream.depth = queue_depth_;
  WorkRef finished;
  int64_t finished_inside = 0;
  for (; !stream.in_flight.empty() && stream.in_flight.front().first <= span.end();
       stream.in_flight.pop_front()) {
    finished = std::move(stream.in_flight.front().second);
    finished_inside += finished->end() > span.start;
  }
  const auto queued = std::ssize(stream.in_flight);
  const bool seems_blocked =
      queued >= 128 && finished_inside > 0 && (!stated_.full_queues || span.dur >= kLargeDelay) &&
      (queued >= 512
           ? span.dur >= 10 * kMicrosecond
           : span.dur >= 2 * kLongestLatency && span.end() - finished->end() < span.dur / 4);
  std::optional<Evidence> blocked;
  if (stated_.full_queues && finished)
    blocked = stated_stall(stream, span, found_full, *finished, queued + finished_inside);
  if (!blocked && seems_blocked) blocked = Evidence::INFERRED;
  if (blocked) host_waits.push_back({finished, EdgeKind::FULL_QUEUE, *blocked});
  stream.depth = std::max(stream.depth, queued + 1);

  auto& milestones = stream.milestones;
  if (!milestones.empty() && milestones.front().first + stream.depth <= stream.launches) {
    const WorkRef& old = milestones.front().second;
    const bool adds_nothing = blocked || (stated_.waits && old->submitted <= stream.synced_until);
    if (!adds_nothing && old->end() <= span.end()) {
      host_waits.push_back({old, EdgeKind::FULL_QUEUE,
                            stream.depth_is_stated ? Evidence::IMPLIED : Evidence::INFERRED});
    }
    milestones.pop_front();
    if (!milestones.empty()) prefetch(milestones.front().second.get());
  }
  if (stream.launches++ % kMilestoneEvery == 0) milestones.add(stream.launches - 1, work);
  stream.in_flight.add(work->end(), work);
}

void StreamRules::record_event(Caller& caller, Call& call) {
  Stream* stream = stream_of(call);
  if (stream) {
    queue_marker(*stream);
    call.captured = stream->tail(EdgeKind::EVENT, Evidence::RECORDED);
    if (call.event != kUnknown) events_[call.event] = call.captured;
  } else if (call.event != kUnknown) {
    events_.erase(call.event);
  }
  if (stated_.waits) return;
  // Where its stream is unknown, a record marks the thread's last launch, or else one just before.
  std::vector<WorkRef> marks;
  if (stream && stream->last) marks.push_back(stream->last);
  for (const Stream* recent : caller.recent.empty() ? recent_ : caller.recent) {
    if (!stream) marks.push_back(recent->last);
  }
  if (marks.empty()) return;
  last_record_is_claimed_ = false;
  // Only the latest few of a stream are kept, so that a busy one does not push out the others.
  size_t later = 0;
  std::erase_if(records_, [&](const std::vector<WorkRef>& known) {
    return known[0] == marks[0] ||
           (known[0]->stream == marks[0]->stream && ++later >= kRecordsOfAStream);
  });
  if (records_.size() == kRecordsKept) records_.pop_back();
  records_.push_front(std::move(marks));
}

bool StreamRules::find_recorded(const Call& call, Dependencies& captured) {
  const Dependencies* found = call.record && call.record->made ? &call.record->captured : nullptr;
  if (!found && call.event != kUnknown) found = events_.find(call.event);
  if (found) captured = *found;
  return found != nullptr;
}

BlindWait StreamRules::blind_wait(const Call& call) {
  BlindWait wait;
  for (const auto& marks : records_) wait.candidates.push_back(marks[0]);
  if (records_.empty()) {
    // Some tracers leave record calls out.
    for (const Stream* stream : recent_) wait.candidates.push_back(stream->last);
  } else if (!std::exchange(last_record_is_claimed_, true)) {
    wait.otherwise.assign(records_[0].begin() + 1, records_[0].end());
  }
  if (const Stream* awaited = streams_.of_key(call.awaited_stream)) {
    wait.otherwise.clear();
    std::erase_if(wait.candidates, [&](const WorkRef& work) { return work->stream != awaited; });
    if (wait.candidates.empty() && awaited->last) wait.candidates.push_back(awaited->last);
  }
  return wait;
}

void StreamRules::wait_event(Caller& caller, const Call& call) {
  Stream* stream = stream_of(call);
  if (stated_.waits) {
    if (!stream) return;
    queue_marker(*stream);
    Dependencies captured;
    find_recorded(call, captured);
    for (Dependency& dependency : captured) stream->hold(std::move(dependency));
    return;
  }
  // A handle that no launch has used yet may stand for any track.
  const bool is_placed = stream && (stream->track >= 0 || call.event == kUnknown);
  if (is_placed) queue_marker(*stream);
  BlindWait wait;
  if (Dependencies captured; !find_recorded(call, captured)) {
    wait = blind_wait(call);
  } else if (is_placed) {
    for (Dependency& dependency : captured) stream->hold(std::move(dependency));
    return;
  } else {
    for (const Dependency& dependency : captured) wait.candidates.push_back(dependency.source);
  }
  std::vector<BlindWait>& waits = is_placed ? stream->blind_waits : caller.blind_waits;
  if (waits.size() == kMostBlindWaits) waits.erase(waits.begin());
  if (!wait.candidates.empty()) waits.push_back(std::move(wait));
}

}  // namespace longpole
