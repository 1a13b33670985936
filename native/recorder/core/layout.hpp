#pragma once

// The bytes of a recording. layout.cpp declares the same in CTF's words.

#include <bit>
#include <string>

#include "core/clock.hpp"
#include "model/kinds.hpp"

namespace longpole::recorder {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kPacketMagic = 0xC1FC1FC1;
constexpr int32_t kNoTrack = -1;

// Streams of events, which only grow.

struct PacketHeader {
  uint32_t magic = kPacketMagic, stream_class = 0;
  uint32_t packet_bits = 0, content_bits = 8 * sizeof(PacketHeader);
  int32_t track = kNoTrack;
};

constexpr uint8_t kExtendedHeader = 255;
constexpr size_t kCompactHeaderBytes = 5, kExtendedHeaderBytes = 13;

// An interval takes the first form that holds it. The last four name their track.
enum class Form : uint8_t { PLAIN, CALL, NUMBERED, WIDE, WORK, NODE, TRANSFER, PLACED };

enum class EventId : uint8_t {
  INSTANT = 128,
  OPERATION,
  WIDE_OPERATION,
  PROCESS,
  DEVICE,
  TRACK,
  NAME,
  NOTE,
  COUNTER,
  POLLS = 192,
  ACCESS,
  REQUEST,
  TRANSFER,
  REQUESTED_TRANSFER,
  COLLECTIVE,
  WIDE_MESSAGE,
  COMMUNICATOR,
  CLOCK_OFFSET
};

constexpr EventId event_id(Form form, Kind kind) {
  return static_cast<EventId>(16 * static_cast<int>(form) + static_cast<int>(kind));
}

// Metadata is read once for each process, so it declares only what sources write.
constexpr bool is_declared(Form form, Kind kind) {
  const bool is_work = kind <= Kind::FILL;
  switch (form) {
    case Form::PLAIN:
    case Form::CALL:
    case Form::NUMBERED:
    case Form::WIDE:
      return !is_work;
    case Form::WORK:
    case Form::NODE:
      return kind == Kind::KERNEL || (kind == Kind::RANGE && form == Form::WORK);
    case Form::TRANSFER:
      return is_work && kind != Kind::KERNEL;
    default:
      return true;
  }
}

// Streams of state, which are rewritten in place.

struct StateHeader {
  uint32_t magic = kPacketMagic, stream_class = 1;
  uint32_t packet_bits = 0, content_bits = 8 * sizeof(StateHeader);
  int64_t track = kNoTrack;
  uint64_t events_discarded = 0;
};

enum class StateId : uint16_t { UNUSED, OPEN_ON_THREAD, OPEN_RANGE, ALIVE };

struct OpenEvent {
  Time timestamp;
  StateId id;
  Kind kind;
  uint8_t depth;
  uint32_t name_id;
  int64_t correlation_or_start;
  Time duration;
};

struct AliveEvent {
  Time timestamp;
  StateId id = StateId::ALIVE;
  uint8_t exited = 0, failed = 0;
  uint32_t pauses = 0;
  Time closed_at = 0;   // while recording is off, since when
  Time last_event = 0;  // in a flight recording
  uint32_t files = 0;   // of events, so that a copy that lacks one is noticed
  uint32_t never_on = 0;
};

std::string metadata_text(Time boot_at_epoch, Time keep_last);

}  // namespace longpole::recorder
