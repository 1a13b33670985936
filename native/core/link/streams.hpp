#pragma once

#include <algorithm>
#include <deque>
#include <optional>

#include "link/by_track.hpp"
#include "link/queue.hpp"
#include "link/work.hpp"

namespace longpole {

// A wait on an event that the trace does not name.
struct BlindWait {
  std::vector<WorkRef> candidates;  // what records marked, latest first
  // What the latest record marked instead, if it was not for the stream that was last launched on.
  std::vector<WorkRef> otherwise;
};

struct Stream {
  int32_t track = -1;      // none where it never runs work
  bool is_in_use = false;  // though it has no track
  int32_t device = -1;
  bool is_default = false;
  bool is_engine = false;           // a copy engine, fed by streams that the trace does not name
  std::optional<bool> is_blocking;  // it takes turns with the legacy default stream

  // As the host sees it.
  WorkRef last, longest;  // they differ where work in one queue overlaps
  Dependencies held;      // what its next operation must wait for
  std::vector<BlindWait> blind_waits;
  const Stream* held_up_by = nullptr;  // when such a wait last bound
  FlatMap<Time> awaited_until;  // by track: when the last work that it waited for was submitted
  Queue<std::pair<Time, WorkRef>> in_flight;      // each with its end
  Queue<std::pair<int64_t, WorkRef>> milestones;  // every so many launches, with their number
  int64_t last_action = 0;  // launches, records and waits are numbered across all streams
  int64_t launches = 0;
  int64_t depth = 0;
  bool depth_is_stated = false;
  Time synced_until = kLongAgo;  // when the last work that the host waited for was submitted

  // As the GPU runs it.
  std::vector<WorkRef> unpassed;  // started work that no later work has waited out
  WorkRef last_node;              // the last work on its track whose order is stated

  bool may_take_turns() const { return is_default || is_blocking != false; }

  // The work that an event recorded now would capture.
  Dependencies tail(EdgeKind kind, Evidence evidence, int32_t hypothesis = 0) const {
    Dependencies tail = held;
    for (Dependency& dependency : tail) {
      dependency.kind = kind;
      dependency.evidence = std::max(dependency.evidence, evidence);
    }
    if (last) tail.push_back({last, kind, evidence, hypothesis});
    if (longest != last) tail.push_back({longest, kind, evidence, hypothesis});
    return tail;
  }

  void add_last(const WorkRef& work) {
    last = work;
    if (!longest || work->end() >= longest->end()) longest = work;
  }

  void add_unpassed(const WorkRef& work) {
    constexpr size_t kMostUnpassed = 8;
    std::erase_if(unpassed, [](const WorkRef& before) { return before->ended; });
    if (unpassed.size() == kMostUnpassed) unpassed.erase(unpassed.begin());
    unpassed.push_back(work);
  }

  [[gnu::noinline]] void follow(const Stream& earlier) {
    for (Dependency& last : earlier.tail(EdgeKind::GRAPH, Evidence::IMPLIED)) hold(std::move(last));
  }

  [[gnu::noinline]] void hold(Dependency dependency) {
    constexpr size_t kMostHeld = 64;
    // Later work of a stream stands for its earlier work, but a graph's node not for another.
    const auto covers = [](const Dependency& later, const Dependency& earlier) {
      const Work &one = *later.source, &other = *earlier.source;
      return one.stream == other.stream && one.end() >= other.end() &&
             (one.node == 0 || &one == &other) &&
             (later.hypothesis == 0 || later.hypothesis == earlier.hypothesis);
    };
    std::erase_if(held, [&](const Dependency& each) { return covers(dependency, each); });
    const auto covers_it = [&](const Dependency& each) { return covers(each, dependency); };
    if (std::ranges::any_of(held, covers_it)) return;
    if (held.size() < kMostHeld) return held.push_back(std::move(dependency));
    const auto end_of_node = [](const Dependency& each) {
      return each.source->node != 0 ? each.source->end() : kNever;
    };
    Dependency& first_done = *std::ranges::min_element(held, {}, end_of_node);
    if (end_of_node(first_done) < dependency.source->end()) first_done = std::move(dependency);
  }
};

// What one host thread has lately done to streams.
struct Caller {
  std::vector<Stream*> recent;  // latest first
  std::vector<BlindWait> blind_waits;
};

inline void move_to_front(std::vector<Stream*>& streams, Stream* stream, size_t most) {
  if (!streams.empty() && streams[0] == stream) return;
  Stream* displaced = stream;
  for (Stream*& each : streams) {
    std::swap(each, displaced);
    if (displaced == stream) return;
  }
  if (streams.size() < most) streams.push_back(displaced);
}

// A process's streams, by track and by the number or handle that calls give.
class Streams {
 public:
  Streams(const Scribe& scribe, const std::vector<int32_t>& tracks)
      : by_track_(scribe, tracks.size()) {
    const LinkRules& rules = scribe.rules;
    for (const int32_t track : tracks) {
      if (rules.types[track] != TrackType::STREAM) continue;
      Stream& stream = all_.emplace_back();
      stream.track = track, stream.device = rules.devices[track];
      stream.is_default = rules.default_streams[track] != 0;
      stream.is_engine = rules.streams[track] == kUnknown;
      by_track_[track] = &stream;
      by_key_[rules.streams[track]] = &stream;
      with_work_.push_back(&stream);
    }
    in_use_ = with_work_;
  }

  Stream& of_track(int32_t track) { return *by_track_[track]; }
  void learn_key(int64_t key, Stream& stream) { by_key_[key] = &stream; }

  // Null where the call does not say.
  Stream* of_key(int64_t key) {
    if (key == kUnknown) return nullptr;
    Stream** known = by_key_.find(key);
    return known ? *known : by_key_[key] = &all_.emplace_back();
  }

  const std::vector<Stream*>& with_work() const { return with_work_; }
  // Those, and the streams without a track that can hold others up.
  const std::vector<Stream*>& in_use() const { return in_use_; }
  void use(Stream& stream) {
    if (stream.track < 0 && !std::exchange(stream.is_in_use, true)) in_use_.push_back(&stream);
  }

 private:
  std::deque<Stream> all_;
  std::vector<Stream*> with_work_, in_use_;
  ByTrack<Stream*> by_track_;
  FlatMap<Stream*> by_key_;
};

}  // namespace longpole
