#pragma once

#include "core/recorder.hpp"
#include "core/stream.hpp"

namespace longpole::recorder {

// What ids stand for, and what holds for the whole process. All of it needs the structure lock.
class Definitions {
 public:
  explicit Definitions(Recording& recording)
      : stream_(recording, "definitions", {.counts_loss = false}) {}

  void add_process(std::string_view host);
  void define_process(int64_t rank, int64_t world_size);
  void add_new_names();
  void add_device(int64_t device, std::string_view name);
  TrackId add_track(const Track& track);
  void redefine_track(TrackId id, const Track& track);
  void add_note(std::string_view code, std::string_view text);
  void add_statement(TrackId track, const Statement& statement);
  template <class... Fields>
  void add(EventId id, const Fields&... fields) {
    stream_.write(id, stamp(), fields...);
  }
  void close() { stream_.close(); }

 private:
  Time stamp() const { return std::max(now(), stream_.last_time()); }

  Stream stream_;
  std::string host_;
  TrackId tracks_ = 0;
  Name last_name_ = nullptr;
};

inline void write_wide_statement(Stream& stream, Time time, TrackId track, const Statement& s) {
  stream.write(EventId::WIDE_OPERATION, time, track, s.operation, s.correlation, s.stream, s.event,
               s.awaited_stream, s.awaited_correlation);
}

}  // namespace longpole::recorder
