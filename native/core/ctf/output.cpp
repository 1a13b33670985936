#include "ctf/output.hpp"

namespace longpole::ctf {

constexpr uint64_t kSmallNumbers = 1 << 16;

int32_t Output::find_track(const Key& key, const Cursor& event) {
  const int32_t id = track(static_cast<Place>(key.sort), key.a, key.b, key.c);
  if (facts[id].label.empty()) facts[id].label = event.fields().text(event.rule().label);
  return id;
}

int32_t Output::find_name(const Cursor& event) {
  const Rule& rule = event.rule();
  if (rule.naming == Naming::TEXT) return name(event.fields().text(rule.text));
  const uint64_t number = event[rule.number];
  if (rule.naming == Naming::ADDRESS) return name(rule.naming, event[rule.owner[0]], number);
  const int32_t id = name(rule.naming, event.name(), number);
  if (number < kSmallNumbers) {
    if (number >= numbered_.size()) numbered_.resize(number + 1, {-1, -1});
    numbered_[number] = {event.name(), id};
  }
  return id;
}

void Output::add_message(const Cursor& event, int32_t track) {
  const Rule& rule = event.rule();
  const int64_t peer = event[rule.peer], communicator = event[rule.communicator];
  const uint64_t step = event.fields()[rule.code];
  if (step > static_cast<uint64_t>(Step::COLLECTIVE_COMPLETE)) return report("unsupported_record");
  const uint64_t collective = event[rule.collective];
  const bool is_known =
      collective <= static_cast<uint64_t>(CollectiveKind::DESTROY_HANDLE_AND_DEALLOCATE);
  const auto kind = static_cast<Step>(step);
  Time time = event.time();
  // One with a duration is stamped at the end of its call, within which it belongs.
  if (rule.duration != ZERO) {
    const Time start = minus(time, event[rule.duration]);
    const bool is_at_start = kind == Step::SEND || kind == Step::ISEND ||
                             kind == Step::IRECV_REQUEST || kind == Step::COLLECTIVE_REQUEST;
    time = is_at_start ? start : std::max(start, minus(time, 1));
    if (kind == Step::COLLECTIVE_END) {
      lane.add(MessageRow{.start = start, .track = track, .step = Step::COLLECTIVE_BEGIN});
    }
  }
  lane.add(MessageRow{time, event[rule.tag], event[rule.bytes], event[rule.received],
                      event[rule.request], track, static_cast<int32_t>(peer),
                      communicator < 0 ? -1 : communicators.id({communicator}), kind,
                      is_known ? static_cast<CollectiveKind>(collective) : CollectiveKind::NONE});
}

}  // namespace longpole::ctf
