#pragma once

#include <array>
#include <vector>

#include "graph/graph.hpp"
#include "graph/slots.hpp"
#include "graph/tape_writer.hpp"
#include "util/flat_map.hpp"

namespace longpole {

struct Context {
  int32_t parent = kUntraced;
  int32_t name = -1;
  Kind kind = Kind::RANGE;
  int64_t count = 0;
  Time total = 0;
  Time self = 0;     // innermost, and not waiting for another thread
  Time blocked = 0;  // the part of `self` spent waiting for a GPU
  // Where it is a part of its parent's own time: a track beside a thread, on which it was seen.
  int32_t part_of = -1;

  static constexpr auto fields() {
    using Self = Context;
    return std::tuple{LONGPOLE_FIELD(parent),  LONGPOLE_FIELD(name),   LONGPOLE_FIELD(kind),
                      LONGPOLE_FIELD(count),   LONGPOLE_FIELD(total),  LONGPOLE_FIELD(self),
                      LONGPOLE_FIELD(blocked), LONGPOLE_FIELD(part_of)};
  }
};

// What a recorded call does between threads. Numbered as in waits/threads.py.
enum class ThreadCall : uint8_t { NONE, WAITS, RELEASES, QUEUES_CALLBACK };

// What a process's trace states, which then need not be guessed.
struct Stated {
  bool waits = false;        // the streams and events of its calls, and the flags of its streams
  bool full_queues = false;  // which launches found the queue full
  bool handoffs = false;     // which thread released which
};

// What the wait rules are told about a trace.
struct LinkRules {
  std::vector<Role> roles;          // by name
  std::vector<int32_t> path_names;  // by name: the name under which it stands in call paths
  std::vector<uint8_t> submits;     // by name: the Kind of GPU work that a call submits, if any
  std::vector<ThreadCall> thread_calls;  // by name
  std::vector<TrackType> types;          // by track, as are the rest
  std::vector<Standing> standings;
  std::vector<int32_t> devices;
  std::vector<int64_t> streams;
  std::vector<uint8_t> default_streams;
  std::vector<uint8_t> scheduled;  // the kernel recorded who wakes this thread
  // For a track of CPU states, its thread's, or itself if that has none. Else -1.
  std::vector<int32_t> watched;
  // For a stream on a GPU on which processes take turns, the first of them. Else -1.
  std::vector<int32_t> sharers;
  int32_t blocked_name, runnable_name;
};

struct LinkProblems {
  int64_t call_paths_cut = 0, ends_after_sync = 0, missing_launch = 0, starts_before_launch = 0;

  ProblemCounts by_name() const {
    ProblemCounts counts = {{"call_paths_cut", call_paths_cut},
                            {"ends_after_sync", ends_after_sync},
                            {"missing_launch", missing_launch},
                            {"starts_before_launch", starts_before_launch}};
    std::erase_if(counts, [](const auto& count) { return count.second == 0; });
    return counts;
  }
};

// What the linkers of a shard's processes write to and share.
class Scribe {
 public:
  Scribe(const std::string& tape_path, LinkRules link_rules, Packing packing)
      : rules(std::move(link_rules)),
        tape(tape_path, std::move(packing)),
        last_spans(rules.types.size(), kUnknown),
        places(rules.types.size()),
        slots(static_cast<int32_t>(rules.types.size())) {}

  // Tapes are replayed side by side, so they share no slot; and a guess is tested within one.
  void start_tape(int32_t number, int64_t block_points) {
    tape.start_tape(number, block_points);
    slots.restart(tape.is_packed() ? kPagePoints / 4 : block_points / 64);
    hypotheses_ = {};
  }

  void number_tracks(const std::vector<int32_t>& of_a_process) {
    for (int32_t place = 0; const int32_t track : of_a_process) places.at(track) = place++;
  }

  // Counts the span under its caller, and gives its context.
  int32_t enter(int32_t parent, const SpanRow& span) {
    const int32_t id = enter_whole(parent, span);
    context(id).self -= span.dur;
    return id;
  }

  // The same for a span whose time is all its own.
  int32_t enter_whole(int32_t parent, const SpanRow& span) {
    Entered& last = lately_entered_.data()[(span.name + 389u * parent) % kLatelyEntered];
    if (last.key != key_of(parent, span)) [[unlikely]]
      replace(last, parent, span);
    ++last.count, last.total += span.dur;
    return last.context;
  }

  // Makes the contexts' sums whole.
  void settle() {
    for (Entered& each : lately_entered_) settle(each);
  }

  // States are told apart by thread, and sampled functions are not.
  int32_t enter_part(int32_t parent, const SpanRow& span, Time length) {
    int32_t& sort = part_sorts_[pair_key(span.name, span.kind == Kind::SCHED ? span.track + 1 : 0)];
    if (sort == 0) sort = static_cast<int32_t>(part_sorts_.size());
    if (contexts.size() >= kMostContexts && !part_ids_.find(pair_key(parent, sort))) return parent;
    int32_t& id = part_ids_[pair_key(parent, sort)];
    if (id == kUntraced) {
      id = static_cast<int32_t>(contexts.size());
      contexts.push_back(
          {.parent = parent, .name = span.name, .kind = span.kind, .part_of = span.track});
    }
    ++contexts[id].count;
    contexts[id].total += length;
    return id;
  }

  // A guess that stands for every edge of its kind between two sites, until one case refutes it.
  int32_t hypothesis(EdgeKind kind, int32_t source_site, int32_t target_site) {
    int32_t& id = hypotheses_[pair_key(source_site << 4 | static_cast<int>(kind), target_site)];
    if (id == 0) {
      id = static_cast<int32_t>(refuted.size());
      refuted.push_back(false);
    }
    return id;
  }

  // Unchecked, as every span needs them: the lookahead has checked its name and track.
  Context& context(int32_t id) { return contexts.data()[id]; }
  Role role_of(int32_t name) const { return rules.roles.data()[name]; }
  Role role(const SpanRow& span) const { return role_of(span.name); }
  ThreadCall thread_call(const SpanRow& span) const { return rules.thread_calls.data()[span.name]; }
  void may_end_the_run(const SpanRow& span, int32_t track) { last_spans.data()[track] = span.id; }

  const LinkRules rules;
  TapeWriter tape;
  std::vector<Context> contexts = std::vector<Context>(kGapContexts);
  std::vector<uint8_t> refuted = {false};
  std::vector<int64_t> last_spans;  // by track: the span whose end can end the run
  std::vector<int32_t> places;      // by track: its number within its process
  LinkProblems problems;
  Slots slots;

 private:
  static constexpr size_t kMostContexts = 1 << 21;

  static constexpr size_t kLatelyEntered = 4096;

  struct Entered {
    uint64_t key = -1;  // of the caller and the span's own name
    int32_t context = kUntraced;
    int64_t count = 0;  // and the time, of the spans that the context has not been told of
    Time total = 0;
  };

  static int32_t caller_key(int32_t parent, const SpanRow& span) {
    return parent << 4 | static_cast<int>(span.kind);
  }
  static uint64_t key_of(int32_t parent, const SpanRow& span) {
    return pair_key(caller_key(parent, span), span.name);
  }

  void settle(Entered& entered) {
    Context& sums = context(entered.context);
    sums.count += std::exchange(entered.count, 0);
    sums.self += entered.total, sums.total += std::exchange(entered.total, 0);
  }

  [[gnu::noinline]] void replace(Entered& entered, int32_t parent, const SpanRow& span) {
    settle(entered);
    const int32_t name = rules.path_names[span.name];
    const auto key = [&] { return pair_key(caller_key(parent, span), name); };
    if (contexts.size() >= kMostContexts && !context_ids_.find(key())) {
      parent = kUntraced;
      ++problems.call_paths_cut;
    }
    int32_t& id = context_ids_[key()];
    if (id == kUntraced) {
      id = static_cast<int32_t>(contexts.size());
      contexts.push_back({parent, name, span.kind});
    }
    entered = {key_of(parent, span), id};
  }

  std::array<Entered, kLatelyEntered> lately_entered_;  // spares most searches of the map
  FlatMap<int32_t> context_ids_, hypotheses_, part_sorts_, part_ids_;
};

// A point that later edges may start from. It holds a slot for as long as it lives.
class Anchor {
 public:
  Anchor() = default;
  Anchor(const Anchor&) = delete;
  ~Anchor() {
    if (scribe_) scribe_->slots.release(slot_);
  }

  int32_t place(Scribe& scribe, Time time, bool is_work = false) {
    if (!scribe_) scribe_ = &scribe, slot_ = scribe.slots.take(is_work);
    time_ = time;
    return slot_;
  }

  void move_to(Time time) { time_ = time; }

  bool placed() const { return scribe_ != nullptr; }
  int32_t slot() const { return slot_; }
  Time time() const { return time_; }
  Source source() const { return {time_, slot_}; }

  Edge edge_to(Time target, EdgeKind kind, Evidence evidence) const {
    return source().edge_to(target, kind, evidence);
  }

 private:
  Scribe* scribe_ = nullptr;
  int32_t slot_ = kNoSlot;
  Time time_ = 0;
};

}  // namespace longpole
