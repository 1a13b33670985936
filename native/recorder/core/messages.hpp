#pragma once

// What a source needs to record messages between ranks, beside core/call_span.hpp.

#include "core/recorder.hpp"

namespace longpole::recorder {

// One that has no communicator has only its step and request.
struct Message {
  Step step = Step::SEND;
  CollectiveKind collective = CollectiveKind::NONE;
  int32_t communicator = kUnknown, peer = kUnknown, tag = kUnknown;
  int64_t bytes = 0, received = 0, request = kUnknown;
};

// These take locks.

// `runs` has "first:count:stride" for each run of its members' ranks, with spaces between.
void define_communicator(int32_t id, std::string_view name, std::string_view key,
                         std::string_view runs);
void define_rank(int64_t rank, int64_t world_size);

// What must now be added to this host's times to give those of another, known by its boot time.
struct ClockOffset {
  Time offset = 0, uncertainty = 0, reference = 0;
};
void add_clock_offset(const ClockOffset& measured);

}  // namespace longpole::recorder
