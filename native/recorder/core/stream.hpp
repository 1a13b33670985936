#pragma once

#include <cstring>
#include <deque>
#include <string>

#include "core/files.hpp"
#include "core/layout.hpp"
#include "core/system.hpp"

namespace longpole::recorder {

class Recording;

// A string field.
struct Text {
  explicit Text(std::string_view text) : view(text.substr(0, text.find('\0'))) {}
  std::string_view view;
};

// Passes a mapping from one thread to another, with no lock.
class Handover {
 public:
  bool is_full() const { return is_full_; }
  // Only while it is not full.
  void give(const Mapping& mapping) { mapping_ = mapping, is_full_ = true; }
  Mapping take() {
    if (!is_full_) return {};
    const Mapping mapping = mapping_;
    is_full_ = false;
    return mapping;
  }

 private:
  Mapping mapping_;
  std::atomic<bool> is_full_ = false;
};

// Events in order of time, written straight into a mapped file by one thread at a time. The helper
// thread maps the next buffer once this one has reached its watermark. A stream is never freed.
class Stream {
 public:
  struct Policy {
    bool may_drop = false;  // rather than wait for a buffer
    bool counts_loss = true;
    bool may_forget = false;  // what a flight recording no longer needs
    bool is_sampled = false;  // it goes on while the program hangs
  };
  Stream(Recording& recording, std::string name, Policy policy);

  // `time` must not be before `last_time`. An event that finds no room is counted as lost.
  template <class... Fields>
  [[gnu::always_inline]] void write(EventId id, Time time, const Fields&... fields) {
    const size_t size = (size_of(fields) + ...);
    uint8_t* at = cursor_;
    if (static_cast<ptrdiff_t>(kCompactHeaderBytes + size) <= limit_ - at && time < deadline_)
        [[likely]] {
      put(at, id), put(at, static_cast<uint32_t>(time));
    } else if (at = start_event_slowly(id, time, size); !at) {
      return;
    }
    (put(at, fields), ...);
    cursor_ = at;
    last_time_.store(time, std::memory_order_relaxed);
    commit(packet_->content_bits, 8 * (at - reinterpret_cast<uint8_t*>(packet_)));
  }

  // An interval whose end can move for as long as it is the last event. Its duration comes first.
  struct Written {
    uint8_t *header = nullptr, *end = nullptr;
    Time time = 0;
  };
  template <class... Fields>
  Written write_prolongable(EventId id, Time time, uint32_t duration, const Fields&... fields) {
    uint8_t* const header = cursor_;
    const size_t size = kCompactHeaderBytes + sizeof duration + (size_of(fields) + ...);
    const bool is_compact = static_cast<ptrdiff_t>(size) <= limit_ - header && time < deadline_;
    write(id, time, duration, fields...);
    return is_compact ? Written{header, cursor_, time} : Written{};
  }
  bool may_prolong(const Written& event, Time time) const {
    return event.header && event.end == cursor_ && event.time == last_time() && time < deadline_;
  }
  // Its time and duration lie side by side, and so change in one store.
  template <class... Fields>
  void prolong(Written& event, Time time, uint32_t duration, const Fields&... fields) {
    uint8_t* at = event.header + sizeof(EventId);
    put(at, uint64_t{duration} << 32 | static_cast<uint32_t>(time));
    (put(at, fields), ...);
    last_time_.store(event.time = time, std::memory_order_relaxed);
  }

  Time last_time() const { return last_time_.load(std::memory_order_relaxed); }
  // Later events are in packets of this track.
  void set_track(int32_t track);
  // Cuts the file to its content. A later event starts another.
  void close();

  // For any thread.
  void sync();
  // When the program last did something that is in this stream.
  Time last_activity() const { return policy_.may_forget && !policy_.is_sampled ? last_time() : 0; }
  // For the helper: maps the next buffer, and frees what is no longer needed.
  void serve();
  Stream* next_to_serve = nullptr;

 private:
  template <class Field>
  static constexpr size_t size_of(const Field&) {
    return sizeof(Field);
  }
  static size_t size_of(const Text& text) { return text.view.size() + 1; }
  template <class Field>
  static void put(uint8_t*& at, const Field& field) {
    memcpy(at, &field, sizeof field);
    at += sizeof field;
  }
  static void put(uint8_t*& at, const Text& text) {
    at += text.view.copy(reinterpret_cast<char*>(at), text.view.size());
    *at++ = 0;
  }

  uint8_t* end() const { return buffer_.bytes + buffer_.size; }
  [[gnu::noinline]] uint8_t* start_event_slowly(EventId id, Time time, size_t size);
  bool take_next_buffer(size_t least);
  Mapping extend(size_t least);
  PacketHeader* split_packet();
  void ask_helper();

  uint8_t* cursor_ = nullptr;
  uint8_t* limit_ = nullptr;  // the watermark, and then the buffer's end
  PacketHeader* packet_ = nullptr;
  Time deadline_ = 0;  // from which an event needs its whole time, or a new file
  std::atomic<Time> last_time_ = 0;
  Time next_file_at_ = kNever;
  Mapping buffer_;
  int32_t track_ = kNoTrack;

  Recording& recording_;
  const std::string name_;
  const Policy policy_;
  Handover spare_, spent_;
  std::atomic<bool> wants_spare_ = false, is_queued_ = false;

  std::mutex file_mutex_;
  std::string path_;
  uint64_t file_size_ = 0, files_ = 0;
  std::deque<std::pair<std::string, Time>> closed_files_;  // with their last times
};

}  // namespace longpole::recorder
