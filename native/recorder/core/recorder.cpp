// The calls of recorder.hpp that concern the whole process.

#include "clients/markers.hpp"
#include "clients/member.hpp"
#include "core/gate.hpp"
#include "core/recording.hpp"

namespace longpole::recorder {
namespace {

template <class Define>
void define(Define with) {
  Recording* recording = Recording::get();
  if (!recording) return;
  const StructureLock locked;
  with(recording->definitions);
}

}  // namespace

bool is_recording() { return Recording::get() && gate.is_open(); }

bool has_recorded() { return is_recording() || gate.closed_at() != 0; }

void pause() {
  if (Recording::get()) gate.set(Gate::PAUSED, true);
}

void resume() {
  if (Recording::get()) gate.set(Gate::PAUSED, false);
}

void flush() {
  // The callback may be part of a flush.
  if (clients::is_in_callback()) return;
  if (Recording* recording = Recording::if_started()) recording->flush();
}

void state_for_good(const Statement& statement) {
  const TrackId track = thread_track();
  define([&](Definitions& definitions) { definitions.add_statement(track, statement); });
}

uint64_t start_range(Name name, std::string_view args) {
  Recording* recording = Recording::get();
  const uint64_t id = recording ? recording->free_ranges.start(name, args) : UINT64_MAX;
  if (clients::free_ranges.is_wanted()) clients::start_free_range(id, name);
  return id;
}

void stop_range(uint64_t id) {
  if (Recording* recording = Recording::if_started()) recording->free_ranges.stop(id);
  if (clients::free_ranges.is_heard()) clients::stop_free_range(id);
}

TrackId add_track(const Track& track) {
  TrackId id = 0;
  define([&](Definitions& definitions) { id = definitions.add_track(track); });
  return id;
}

void redefine_track(TrackId id, const Track& track) {
  define([&](Definitions& definitions) { definitions.redefine_track(id, track); });
}

void add_device(int64_t device, std::string_view name) {
  define([&](Definitions& definitions) { definitions.add_device(device, name); });
}

std::string_view folder() {
  const Recording* recording = Recording::get();
  return recording ? recording->folder : std::string_view();
}

void write_late(std::span<LateSpan> batch) {
  Recording* recording = Recording::get();
  if (!recording) return;
  // After a failure, the names of these spans may not have been written.
  if (recording->status.has_failed()) return recording->status.count_lost(batch.size());
  recording->late_spans.write(batch);
}

void add_sample(TrackId counter, double value, Time time) {
  if (is_recording()) Recording::get()->samples.add(counter, value, time ? time : now());
}

void count_lost(uint64_t events) {
  if (Recording* recording = Recording::get()) recording->status.count_lost(events);
}

void flush_regularly(void (*deliver)()) {
  if (Recording* recording = Recording::get()) recording->helper.add_delivery(deliver);
}

void report(std::string_view code, std::string_view text) {
  say(text);
  define([&](Definitions& definitions) { definitions.add_note(code, text); });
}

}  // namespace longpole::recorder
