#include "core/messages.hpp"

#include "core/gate.hpp"
#include "core/recording.hpp"

namespace longpole::recorder {
namespace {

// A longer pause between two polls is the program's own work.
constexpr Time kLongestPollGap = 2000, kLongestPolls = Time{1} << 31;

template <class... Fields>
void write_definition(EventId id, const Fields&... fields) {
  Recording* recording = Recording::get();
  if (!recording) return;
  const StructureLock locked;
  recording->definitions.add(id, fields...);
}

}  // namespace

inline Time ThreadLog::end_call(Owner owner, int64_t bytes) {
  const bool is_latest = !frames_.empty() && frames_.back().owner == owner;
  const Time start = is_latest && !is_busy_ && too_deep_ == 0 ? frames_.back().start : 0;
  end(owner, bytes);
  return gate.is_open() ? start : 0;
}

inline void ThreadLog::add_message(Time call_start, const Message& m) {
  if (is_busy_) return;
  const Busy busy(*this);
  const Time time = latest_, duration = time - call_start;
  const auto write = [&](EventId id, auto... fields) {
    stream_.write(id, time, m.step, fields...);
  };
  const auto communicator = static_cast<uint16_t>(m.communicator);
  const auto bytes = static_cast<uint32_t>(m.bytes), request = static_cast<uint32_t>(m.request);
  const bool has_request = m.request != kUnknown, is_addressed = m.communicator != kUnknown;
  const bool is_transfer = m.collective == CollectiveKind::NONE;
  const bool is_narrow =
      (duration | m.bytes | m.received | (has_request ? m.request : 0)) >> 32 == 0 &&
      m.communicator <= UINT16_MAX;
  if (is_narrow && is_addressed && is_transfer && has_request) {
    write(EventId::REQUESTED_TRANSFER, uint32_t(duration), communicator, m.peer, m.tag, bytes,
          request);
  } else if (is_narrow && is_addressed && is_transfer) {
    write(EventId::TRANSFER, uint32_t(duration), communicator, m.peer, m.tag, bytes);
  } else if (is_narrow && is_addressed && !has_request) {
    write(EventId::COLLECTIVE, uint32_t(duration), m.collective, communicator, m.peer, bytes,
          uint32_t(m.received));
  } else if (is_narrow && !is_addressed && is_transfer && has_request && m.bytes == 0) {
    write(EventId::REQUEST, uint32_t(duration), request);
  } else {
    write(EventId::WIDE_MESSAGE, duration, m.collective, m.communicator, m.peer, m.tag, m.bytes,
          m.received, m.request);
  }
}

inline void ThreadLog::end_poll(Owner owner) {
  const Frame* frame = is_busy_ || too_deep_ > 0 || frames_.empty() ? nullptr : &frames_.back();
  if (!frame || frame->owner != owner || frame->fate != Fate::KEPT || frame->name->opens_gate ||
      frame->depth > UINT8_MAX || !gate.is_open() || stamp() - frame->start >= kLongestPolls)
      [[unlikely]] {
    return void(end(owner, 0));
  }
  const Busy busy(*this);
  const Time start = frame->start, time = latest_;
  const uint32_t name_id = frame->name->id;
  frames_.pop_back();
  open_.show(--depth_);
  if (polls_.depth == depth_ && start - stream_.last_time() <= kLongestPollGap &&
      time - polls_.start < kLongestPolls && stream_.may_prolong(polls_.event, time)) {
    ++polls_.calls, polls_.inside += time - start;
    return stream_.prolong(polls_.event, time, time - polls_.start, polls_.calls, polls_.inside);
  }
  polls_ = {{}, start, depth_, 1, uint32_t(time - start)};
  polls_.event = stream_.write_prolongable(EventId::POLLS, time, polls_.inside, polls_.calls,
                                           polls_.inside, uint8_t(depth_), name_id);
}

Time end_call(Owner owner, int64_t bytes) {
  ThreadLog* log = ThreadLog::if_attached();
  return log ? log->end_call(owner, bytes) : 0;
}

void add_message(Time call_start, const Message& message) {
  if (ThreadLog* log = ThreadLog::if_attached()) log->add_message(call_start, message);
}

void end_poll(Owner owner) {
  if (ThreadLog* log = ThreadLog::if_attached()) log->end_poll(owner);
}

void define_communicator(int32_t id, std::string_view name, std::string_view key,
                         std::string_view runs) {
  write_definition(EventId::COMMUNICATOR, id, Text(name), Text(key), Text(runs));
}

void define_rank(int64_t rank, int64_t world_size) {
  Recording* recording = Recording::get();
  if (!recording) return;
  const StructureLock locked;
  recording->definitions.define_process(rank, world_size);
}

void add_clock_offset(const ClockOffset& measured) {
  write_definition(EventId::CLOCK_OFFSET, measured.offset, measured.uncertainty,
                   measured.reference);
}

}  // namespace longpole::recorder
