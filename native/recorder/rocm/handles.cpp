#include "rocm/handles.hpp"

#include <deque>
#include <map>
#include <unordered_map>

#include "core/recorder.hpp"
#include "rocm/abi.hpp"
#include "rocm/process.hpp"

namespace longpole::recorder::rocm {
namespace {

constexpr int64_t kNeverRecorded = 1;
// A call that has looked an event's number up may not have written it yet.
constexpr size_t kRestingEventNumbers = 256;

struct HipStream {
  int64_t number;
  int64_t capture = 0;
};
struct HipEvent {
  int64_t number = kNeverRecorded;
  int64_t capture = 0;
};

LONGPOLE_THREAD_LOCAL uint32_t thread_device = 0;
LONGPOLE_THREAD_LOCAL uint64_t thread_serial = 0;

struct Handles {
  std::mutex mutex;
  std::unordered_map<uint64_t, HipStream> streams;
  std::unordered_map<uint64_t, HipEvent> events;
  std::map<int64_t, StreamFacts> facts;
  std::deque<int64_t> free_events;
  std::atomic<uint64_t> stream_changes = 0;
  int64_t last_stream = 0, last_event = kNeverRecorded, last_capture = 0, captures = 0;

  HipStream new_stream() { return {last_stream + 1 < kCapturingStream ? ++last_stream : kUnknown}; }

  // The special handles mean another stream on each device, and one of them in each thread.
  static uint64_t key_of(uint64_t handle) {
    static constinit std::atomic<uint64_t> threads = 0;
    if (handle > abi::kPerThreadStream) return handle;
    const bool is_own = handle == abi::kPerThreadStream;
    if (is_own && thread_serial == 0) thread_serial = ++threads;
    return 1ULL << 63 | (is_own ? thread_serial << 16 : 0) | (thread_device & 0xFFFF);
  }

  HipStream& stream(uint64_t handle) {
    const uint64_t key = key_of(handle);
    if (const auto found = streams.find(key); found != streams.end()) return found->second;
    const bool is_legacy = handle <= abi::kLegacyStream;
    HipStream& made = streams[key] = is_legacy && thread_device == 0 ? HipStream{0} : new_stream();
    if (is_legacy) facts[made.number].is_legacy = true;
    if (handle <= abi::kPerThreadStream) state_flags(made, !is_legacy);
    return made;
  }

  // Flags also tell a reader that the calls state all waits, so that it guesses none.
  static void state_flags(const HipStream& stream, bool is_blocking) {
    const bool has_calls = settings().has_source("hip") && settings().has_kind("api");
    if (stream.number == kUnknown || !has_calls) return;
    state_for_good({Operation::STREAM_FLAGS, 0, stream.number, is_blocking});
  }

  int64_t new_event_number() {
    if (free_events.size() < kRestingEventNumbers) return ++last_event;
    const int64_t number = free_events.front();
    free_events.pop_front();
    return number;
  }

  void release(HipEvent& event) {
    if (event.number != kNeverRecorded) free_events.push_back(event.number);
    event = {};
  }
};

// So that a launch takes no lock, while its thread keeps to one stream.
struct LastStream {
  const Handles* handles;
  uint64_t changes, key;
  int64_t number;
};
LONGPOLE_THREAD_LOCAL LastStream thread_stream{};

template <class Use>
auto with_handles(Use use) {
  // Stream flags are stated on this thread's track, which cannot be made under a lock.
  thread_track();
  Handles& handles = of_this_process<Handles>();
  const Locked locked(handles.mutex);
  return use(handles);
}

}  // namespace

void set_device(int32_t ordinal) { thread_device = ordinal; }

int64_t stream_number(uint64_t handle) {
  const LastStream& last = thread_stream;
  const uint64_t key = Handles::key_of(handle);
  if (last.handles == &of_this_process<Handles>() && last.key == key &&
      last.changes == last.handles->stream_changes.load(std::memory_order_acquire)) {
    return last.number;
  }
  return with_handles([&](Handles& handles) {
    const HipStream& stream = handles.stream(handle);
    const int64_t number = stream.capture ? kCapturingStream : stream.number;
    thread_stream = {&handles, handles.stream_changes, key, number};
    return number;
  });
}

void create_stream(uint64_t handle, bool is_blocking) {
  if (handle <= abi::kPerThreadStream) return;
  with_handles([&](Handles& handles) {
    Handles::state_flags(handles.streams[handle] = handles.new_stream(), is_blocking);
    ++handles.stream_changes;
  });
}

void destroy_stream(uint64_t handle) {
  with_handles([&](Handles& handles) { handles.stream_changes += handles.streams.erase(handle); });
}

void name_stream(uint64_t handle, const char* name) {
  with_handles([&](Handles& handles) { handles.facts[handles.stream(handle).number].name = name; });
}

void begin_capture(uint64_t handle) {
  with_handles([&](Handles& handles) {
    if (handles.last_capture == 0) Handles::state_flags({kCapturingStream}, false);
    handles.stream(handle).capture = ++handles.last_capture;
    ++handles.captures, ++handles.stream_changes;
  });
}

void end_capture(uint64_t handle) {
  with_handles([&](Handles& handles) {
    const int64_t capture = handles.stream(handle).capture;
    if (capture == 0) return;
    --handles.captures, ++handles.stream_changes;
    for (auto& [key, stream] : handles.streams) stream.capture *= stream.capture != capture;
    for (auto& [key, event] : handles.events) event.capture *= event.capture != capture;
  });
}

StreamFacts facts_of_stream(int64_t number) {
  Handles& handles = of_this_process<Handles>();
  const Locked locked(handles.mutex);
  const auto found = handles.facts.find(number);
  return found == handles.facts.end() ? StreamFacts{} : found->second;
}

int64_t record_event(uint64_t event_handle, uint64_t stream, bool is_kept) {
  return with_handles([&](Handles& handles) {
    HipEvent& event = handles.events[event_handle];
    const int64_t capture = handles.stream(stream).capture;
    if (capture || !is_kept) {
      handles.release(event);
      event.capture = capture;
      return kUnknown;
    }
    event = {event.number == kNeverRecorded ? handles.new_event_number() : event.number};
    return event.number;
  });
}

int64_t event_number(uint64_t event) {
  return with_handles([&](Handles& handles) {
    const auto found = handles.events.find(event);
    return found == handles.events.end() ? kNeverRecorded : found->second.number;
  });
}

void join_capture(uint64_t stream, uint64_t event) {
  with_handles([&](Handles& handles) {
    const auto found = handles.captures ? handles.events.find(event) : handles.events.end();
    if (found == handles.events.end() || found->second.capture == 0) return;
    handles.stream(stream).capture = found->second.capture;
    ++handles.stream_changes;
  });
}

void destroy_event(uint64_t event) {
  with_handles([&](Handles& handles) {
    if (auto found = handles.events.extract(event)) handles.release(found.mapped());
  });
}

}  // namespace longpole::recorder::rocm
