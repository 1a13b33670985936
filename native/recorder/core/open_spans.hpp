#pragma once

#include <string>

#include "core/files.hpp"
#include "core/layout.hpp"

namespace longpole::recorder {

class Recording;

// A file that shows the spans now open, so that a killed or hung program shows where it was.
class OpenSpans {
 public:
  OpenSpans(Recording& recording, std::string name, size_t bytes)
      : recording_(recording), name_(std::move(name)), bytes_(bytes) {}

  // Null beyond the file's room.
  OpenEvent* slot(size_t index) {
    return index < room_ || (!mapping_ && create() && index < room_) ? slots() + index : nullptr;
  }
  // Makes the first so many slots the file's content.
  void show(size_t count) {
    if (count > room_ || !mapping_) return;
    commit(header()->content_bits, 8 * (sizeof(StateHeader) + count * sizeof(OpenEvent)));
  }
  bool has_slot(size_t index) const { return index < room_; }
  // Only for a slot that it has. Field by field, as copying a new struct stalls the processor.
  void push(size_t index, Time start, Kind kind, uint32_t name_id) {
    OpenEvent& slot = slots()[index];
    slot.timestamp = start, slot.id = StateId::OPEN_ON_THREAD, slot.kind = kind;
    slot.depth = static_cast<uint8_t>(index), slot.name_id = name_id;
    slot.correlation_or_start = slot.duration = 0;
    commit(header()->content_bits, 8 * (sizeof(StateHeader) + (index + 1) * sizeof(OpenEvent)));
  }
  void set_duration(size_t index, Time duration) {
    if (has_slot(index)) commit(slots()[index].duration, duration);
  }
  void set_track(int64_t track);
  void remove();

 private:
  StateHeader* header() { return reinterpret_cast<StateHeader*>(mapping_.bytes); }
  OpenEvent* slots() { return reinterpret_cast<OpenEvent*>(header() + 1); }
  std::string path() const;
  bool create();

  Mapping mapping_;
  size_t room_ = 0;
  int64_t track_ = kNoTrack;
  Recording& recording_;
  const std::string name_;
  const size_t bytes_;
};

}  // namespace longpole::recorder
