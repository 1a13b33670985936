// Where one job's rows go, and its own numbering of tracks and names.
#pragma once

#include "collect/lane.hpp"
#include "ctf/arguments.hpp"
#include "ctf/cursor.hpp"
#include "ctf/keys.hpp"
#include "util/interner.hpp"

namespace longpole::ctf {

// It wraps for impossible times, and the lane then drops the span.
inline Time minus(Time a, Time b) { return static_cast<Time>(uint64_t(a) - uint64_t(b)); }

struct TrackFacts {
  std::string label;  // a thread's name
  int64_t pid = kUnknown;

  void keep(Archive& archive) { archive(label, pid); }
};

class Output {
 public:
  Output(const Plan& plan, Lane& lane, int64_t first_id)
      : plan(plan),
        lane(lane),
        arguments(plan),
        next_id_(first_id),
        fixed_(plan.names.size(), -1) {}

  int32_t track(Place place, int64_t a, int64_t b = 0, int64_t c = 0) {
    const int32_t id = tracks.id({static_cast<int64_t>(place), a, b, c});
    if (static_cast<size_t>(id) == facts.size()) facts.emplace_back();
    return id;
  }

  int32_t track(const Cursor& event) {
    const Rule& rule = event.rule();
    const Key key{static_cast<int64_t>(rule.place), event[rule.owner[0]], event[rule.owner[1]],
                  event[rule.owner[2]]};
    Recent& recent = recent_track(key);
    if (!(recent.key == key)) [[unlikely]]
      recent = {key, find_track(key, event)};
    return recent.id;
  }

  // These two give -1 unless the answer is at hand.
  int32_t known_track(Place place, int64_t number) {
    const Key key{static_cast<int64_t>(place), number};
    const Recent& recent = recent_track(key);
    return recent.key == key ? recent.id : -1;
  }
  int32_t known_name(int32_t scope, uint64_t number) const {
    const bool is_known = number < numbered_.size() && numbered_.data()[number].first == scope;
    return is_known ? numbered_.data()[number].second : -1;
  }

  [[gnu::noinline]] int32_t name(Naming naming, int64_t a, int64_t b = 0) {
    return names.id({static_cast<int64_t>(naming), a, b});
  }
  int32_t name(std::string_view text) { return name(Naming::TEXT, texts.id(text)); }

  int32_t fixed_name(int32_t index) {
    int32_t& id = fixed_.data()[index];
    return id >= 0 ? id : id = name(Naming::FIXED, index);
  }

  int32_t name(const Cursor& event) {
    const Rule& rule = event.rule();
    if (rule.naming == Naming::FIXED) return fixed_name(event.name());
    const int32_t id =
        rule.naming == Naming::NUMBERED ? known_name(event.name(), event[rule.number]) : -1;
    return id >= 0 ? id : find_name(event);
  }

  // All but its duration and id.
  SpanRow span(const Cursor& event, int32_t track) {
    const Rule& rule = event.rule();
    return {.start = event.time(),
            .correlation = event[rule.correlation],
            .bytes = event[rule.bytes],
            .track = track,
            .name = name(event),
            .kind = static_cast<Kind>(static_cast<uint64_t>(rule.kind) + event[rule.span_kind])};
  }

  int64_t new_id() { return next_id_++; }

  int64_t id_with_named_arguments(int64_t number) {
    named_ids.push_back(int64_t{next_id_}), named_arguments.push_back(int64_t{number});
    return next_id_++;
  }

  // Keeps the event's arguments, and gives the id that finds them.
  int64_t id_with_arguments(const Cursor& event) {
    if (const int64_t text = event[event.rule().args_id]) return id_with_named_arguments(text);
    if (!arguments.has_any(event.rule(), event.fields())) return kNoId;
    arguments.add(next_id_, event.rule(), event.fields());
    return next_id_++;
  }

  void add_instant(const Cursor& event, int32_t track) {
    lane.add(InstantRow{event.time(), id_with_arguments(event), track, name(event)});
  }

  void add_message(const Cursor& event, int32_t track);

  [[gnu::noinline]] void report(const char* problem, int64_t count = 1) {
    if (count) lane.problems()[problem] += count;
  }

  // This job's number for a track or name of another's.
  int32_t track_of(const Output& other, int32_t theirs) {
    const Key& key = other.tracks.all()[theirs];
    return track(static_cast<Place>(key.sort), key.a, key.b, key.c);
  }
  int32_t name_of(const Output& other, int32_t theirs) {
    const Key& key = other.names.all()[theirs];
    const bool is_text = key.sort == static_cast<int64_t>(Naming::TEXT);
    return is_text ? name(other.texts.texts()[key.a]) : names.id(key);
  }

  void keep(Archive& archive) { archive(tracks, names, communicators, facts, texts, next_id_); }

  const Plan& plan;
  Lane& lane;
  Arguments arguments;
  Keys tracks, names, communicators;
  std::vector<TrackFacts> facts;
  Interner texts;
  // Rows whose arguments are the text of a name that the trace defines, and those names' numbers.
  std::vector<int64_t> named_ids, named_arguments;

 private:
  struct Recent {
    Key key{-1};
    int32_t id = 0;
  };
  static constexpr size_t kRecent = 256;

  int32_t find_track(const Key& key, const Cursor& event);
  int32_t find_name(const Cursor& event);
  Recent& recent_track(const Key& key) {
    return recent_tracks_[(key.a * uint64_t{5} + uint64_t(key.b) + key.c * uint64_t(17)) % kRecent];
  }

  Recent recent_tracks_[kRecent];
  std::vector<std::pair<int32_t, int32_t>> numbered_;  // by small numbers: a scope, and the name
  int64_t next_id_;
  std::vector<int32_t> fixed_;
};

}  // namespace longpole::ctf
