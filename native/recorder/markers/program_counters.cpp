// Nothing here calls malloc, so that a signal handler may use counters as it may markers.

#include "markers/program_counters.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/gate.hpp"
#include "core/recording.hpp"
#include "counters/series.hpp"

// It lasts for ever, and through a fork.
struct longpole_counter {
  std::atomic<longpole::recorder::Name> name;  // set last
  longpole::recorder::Name unit;
  int type, scope, device;
  uint32_t number;
  mutable std::atomic<const void*> recording;  // in which `track` is defined
  mutable longpole::recorder::TrackId track;
};

namespace longpole::recorder {
namespace {

constexpr uint32_t kMostCounters = 1 << 14, kCounterSlots = 2 * kMostCounters;
constexpr std::string_view kCounterTypes[] = {counters::kLevel, counters::kTotal, counters::kDelta};
constinit longpole_counter counter_slots[kCounterSlots] = {};
constinit uint32_t counters_defined = 0;

// A thread's tracks, by their counter's number. Pages that are not used take no memory.
struct ThreadTrack {
  const void* recording;
  TrackId track;
};
constexpr size_t kThreadTracksBytes = kMostCounters * sizeof(ThreadTrack);
LONGPOLE_THREAD_LOCAL ThreadTrack* thread_tracks = nullptr;

// Needs the structure lock.
TrackId define_track(Recording& recording, const longpole_counter& counter) {
  const bool is_of_thread = counter.scope == LONGPOLE_THREAD;
  return recording.definitions.add_track(
      {.type = TrackType::COUNTER,
       .name = counter.name.load()->view(),
       .tid = is_of_thread ? gettid() : kUnknown,
       .device = counter.device,
       .unit = counter.unit->view(),
       .counter_type = kCounterTypes[counter.type],
       .scope = is_of_thread ? counters::kThread : counters::kProcess});
}

[[gnu::noinline]] void define_for_process(Recording& recording, const longpole_counter& counter) {
  const StructureLock locked;
  if (counter.recording == &recording) return;
  counter.track = define_track(recording, counter);
  counter.recording = &recording;
}

[[gnu::noinline]] bool define_for_thread(Recording& recording, const longpole_counter& counter) {
  const StructureLock locked;
  if (!thread_tracks) {
    static constinit pthread_key_t key = PTHREAD_KEYS_MAX;
    const auto release = [](void*) {
      munmap(std::exchange(thread_tracks, nullptr), kThreadTracksBytes);
    };
    if (key == PTHREAD_KEYS_MAX) pthread_key_create(&key, release);
    thread_tracks = static_cast<ThreadTrack*>(map_memory(kThreadTracksBytes));
    if (!thread_tracks) return false;
    pthread_setspecific(key, thread_tracks);
  }
  ThreadTrack& own = thread_tracks[counter.number];
  if (own.recording != &recording) own = {&recording, define_track(recording, counter)};
  return true;
}

void refuse_more_counters() {
  static constinit std::atomic<bool> has_said = false;
  if (has_said.exchange(true)) return;
  report("source_unavailable",
         "the program's counters after the first 16,384 are left out. Keep numbers out of their "
         "names");
}

}  // namespace

const longpole_counter* define_counter(const char* name_text, const char* unit_text, int type,
                                       int scope, int device) {
  const Name name = name_of(name_text), unit = name_of(unit_text ? unit_text : "");
  if (name->is_skipped) return nullptr;
  if (type < LONGPOLE_LEVEL || type > LONGPOLE_DELTA) type = LONGPOLE_LEVEL;
  if (scope != LONGPOLE_THREAD) scope = LONGPOLE_PROCESS;
  device = std::max(device, LONGPOLE_NO_DEVICE);
  for (size_t place = name->hash + device;; ++place) {
    longpole_counter& slot = counter_slots[place % kCounterSlots];
    if (!slot.name.load(std::memory_order_acquire)) {
      notice_fork();
      const StructureLock locked;
      if (!slot.name && counters_defined < kMostCounters) {
        slot.unit = unit, slot.type = type, slot.scope = scope, slot.device = device;
        slot.number = counters_defined++;
        slot.name = name;
      }
    }
    if (!slot.name) return refuse_more_counters(), nullptr;
    if (slot.name == name && slot.unit == unit && slot.type == type && slot.scope == scope &&
        slot.device == device) {
      return &slot;
    }
  }
}

void sample_counter(const longpole_counter* counter, double value) {
  Recording* const recording = counter && !is_inside_recorder() ? Recording::get() : nullptr;
  if (!recording) return;
  if (!gate.is_open()) return gate.loses() ? count_lost(1) : void();
  if (counter->scope == LONGPOLE_PROCESS) {
    if (counter->recording.load(std::memory_order_acquire) != recording) [[unlikely]] {
      define_for_process(*recording, *counter);
    }
    return add_sample_on_thread(counter->track, value);
  }
  if (!thread_tracks || thread_tracks[counter->number].recording != recording) [[unlikely]] {
    if (!define_for_thread(*recording, *counter)) return count_lost(1);
  }
  add_sample_on_thread(thread_tracks[counter->number].track, value);
}

}  // namespace longpole::recorder
