#pragma once

// What a source of events needs. Any thread may call any of it at any time, also with no recording
// under way, before `main` and after `exit`.

#include <span>
#include <string_view>

#include "core/clock.hpp"
#include "core/names.hpp"
#include "core/settings.hpp"
#include "core/system.hpp"
#include "model/kinds.hpp"

#define LONGPOLE_EXPORT extern "C" __attribute__((visibility("default")))

namespace longpole::recorder {

using TrackId = uint32_t;
constexpr int64_t kUnknown = -1;

// Whether an event that began now would be kept.
bool is_recording();
bool has_recorded();
void pause();
void resume();
// Collects what the GPU runtimes hold, and waits for the disk.
void flush();

// Events of the calling thread. These take no lock.

// Whose span it is. `end` closes its owner's latest, so that separate stacks may interleave.
using Owner = const void*;
// Gives whether the span is kept. It must be ended either way.
bool begin(Kind kind, Name name, Owner owner, int64_t correlation = 0);
// Gives the span just begun its arguments, as a JSON object.
void describe(std::string_view args);
// The same for the owner's latest span, which others may have crossed since.
void describe(std::string_view args, Owner owner);
// Gives false if the owner has no span open on this thread.
bool end(Owner owner, int64_t bytes = 0);
// A span that is known only once it has ended, and holds no other. Gives its end as written, which
// is not before this thread's last event, or 0 if it was not kept.
Time add_span(Kind kind, Name name, Time start, Time end);
void mark(Name name, std::string_view args = {});
// A counter's value, now.
void add_sample_on_thread(TrackId counter, double value);
void name_thread(std::string_view name);
TrackId thread_track();
// Marks the thread as no part of the program.
void set_thread_aside(std::string_view name);

struct Statement {
  Operation operation = Operation::CALL;
  int64_t correlation = 0;
  int64_t stream = kUnknown;
  int64_t event = kUnknown;
  int64_t awaited_stream = kUnknown;
  int64_t awaited_correlation = 0;
};
// An operation of this thread, now, or at a time that is not before its last event. It is written
// even while paused, for a call that was kept.
void state(const Statement& statement, Time time = 0);

// The rest takes locks.

// An operation that holds from now on, which not even a flight recording forgets.
void state_for_good(const Statement& statement);

// A range that belongs to no thread. Its id is never 0.
uint64_t start_range(Name name, std::string_view args = {});
void stop_range(uint64_t id);

struct Track {
  TrackType type = TrackType::STREAM;
  std::string_view name;
  int64_t tid = kUnknown, device = kUnknown, stream = kUnknown;
  bool is_default_stream = false;
  std::string_view unit, counter_type, scope, scope_id;  // of a counter; see model/tracks.py
};
TrackId add_track(const Track& track);
void redefine_track(TrackId id, const Track& track);
void add_device(int64_t device, std::string_view name);
// The recording's folder, for files that a source keeps in a folder below it. Empty if none.
std::string_view folder();

// An interval that a runtime reports after it has ended.
struct LateSpan {
  TrackId track = 0;
  Kind kind = Kind::KERNEL;
  Name name = nullptr;
  Time start = 0, end = 0;
  int64_t correlation = 0, bytes = 0;
  Name shared_args = nullptr;  // JSON that many spans have in common, such as a launch's shape
  uint32_t node = 0;           // of a graph
  std::string_view args;
};
// Sorts the batch and writes all of it, paused or not: core/launch_filter.hpp says what to keep.
void write_late(std::span<LateSpan> batch);
// A counter's value, now or at a time that is not before the last such sample.
void add_sample(TrackId counter, double value, Time time = 0);
void count_lost(uint64_t events);

// Has a thread of ours call this often, and on demand. A forked child starts with none.
void flush_regularly(void (*deliver)());
// Tells the user now, and whoever reads the recording. The code is in model/problems.py.
void report(std::string_view code, std::string_view text);

}  // namespace longpole::recorder
