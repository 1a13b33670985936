#include "openmp/devices.hpp"

#include <pthread.h>

#include <cstdlib>
#include <map>

#include "cuda/source.hpp"
#include "openmp/callbacks.hpp"
#include "rocm/sdk.hpp"

namespace longpole::recorder::openmp {
namespace {

constexpr int kMostDevices = 256;
constexpr size_t kRecordBufferBytes = 64 << 10, kMostInFlight = 1 << 16;
// Clear of the GPU sources' ids and streams, should one of them serve another device.
constexpr int64_t kFirstCorrelation = 1 << 30, kFirstStream = 1 << 24;

struct Reading {
  uint64_t ticks = 0;
  Time time = 0;
};

struct Device {
  void* handle;
  abi::DeviceFunctions functions;
  Reading first;

  // Of a few readings, the one that was least disturbed.
  Reading read_clocks() const {
    Reading best;
    Time least = kNever;
    for (int tries = 0; tries < 3; ++tries) {
      const Time before = boot_time();
      const uint64_t ticks = functions.time(handle);
      const Time taken = boot_time() - before;
      if (taken < least) least = taken, best = {ticks, before + taken / 2};
    }
    return best;
  }

  // A device's clock has a rate of its own, and its records lie between the two readings.
  Time host_time(uint64_t ticks, const Reading& last) const {
    const __int128 ticks_ago = int64_t(last.ticks - ticks);
    return last.time -
           ticks_ago * (last.time - first.time) / std::max<int64_t>(last.ticks - first.ticks, 1);
  }
};

struct Expected {
  int64_t correlation;
  Place* place;
  uint32_t thread;
  bool is_kept;
};

struct Tracing {
  std::atomic<Device*> devices[kMostDevices] = {};
  std::mutex flushing;
  std::mutex mutex;  // guards the rest
  std::vector<Expected> expected = std::vector<Expected>(kMostInFlight);
  int64_t next_correlation = kFirstCorrelation;
  std::map<int64_t, TrackId> tracks;  // by stream
};
constinit std::atomic<Tracing*> tracing = nullptr;

Device* device_numbered(int number) {
  Tracing* state = tracing.load(std::memory_order_acquire);
  return state && number >= 0 && number < kMostDevices ? state->devices[number].load() : nullptr;
}

bool belongs_to_gpu_source(std::string_view type) {
  const auto says = [&](std::string_view word) { return type.find(word) != type.npos; };
  if (says("sm_") || says("NVIDIA") || says("CUDA")) return cuda::active_source != nullptr;
  return (says("gfx") || says("AMD")) && rocm::sdk_version() != 0;
}

TrackId track_of(Tracing& state, int device, uint32_t thread) {
  const int64_t stream = stream_of(device, thread);
  TrackId& track = state.tracks[stream];
  if (track == 0) {
    const std::string name =
        "device " + std::to_string(device) + " queue " + std::to_string(thread);
    track = add_track({.name = name, .device = device, .stream = stream});
  }
  return track;
}

void take_record(int number, const abi::Record& record, const Reading& clocks,
                 std::vector<LateSpan>& spans) {
  const bool is_kernel = record.type == abi::TARGET_SUBMIT || record.type == abi::TARGET_SUBMIT_EMI;
  if (!is_kernel && record.type != abi::TARGET_DATA_OP && record.type != abi::TARGET_DATA_OP_EMI)
    return;
  const int64_t id = is_kernel ? record.kernel.host_op_id : record.data_op.host_op_id;
  const uint64_t end = is_kernel ? record.kernel.end_time : record.data_op.end_time;
  const auto operation = abi::DataOp(record.data_op.operation & ~abi::kAsyncDataOp);
  const bool is_copy = operation == abi::DataOp::TO_DEVICE || operation == abi::DataOp::FROM_DEVICE;
  if ((!is_kernel && !is_copy) || record.time == 0 || end < record.time) return;

  Tracing& state = *tracing;
  const Device& device = *device_numbered(number);
  const Expected call = (Locked(state.mutex), Expected(state.expected[id % kMostInFlight]));
  if (call.correlation != id || id == 0) return count_lost(1);
  LateSpan span{.kind = is_kernel ? Kind::KERNEL : Kind::COPY,
                .name = is_kernel                             ? call.place->name(Construct::KERNEL)
                        : operation == abi::DataOp::TO_DEVICE ? name_of("Memcpy HtoD")
                                                              : name_of("Memcpy DtoH"),
                .start = device.host_time(record.time, clocks),
                .end = device.host_time(end, clocks),
                .correlation = id,
                .bytes = is_kernel ? 0 : int64_t(record.data_op.bytes)};
  if (clients::Offer& offer = is_kernel ? clients::kernels : clients::copies; offer.is_wanted()) {
    clients::add_record(offer, {span.name->text, span.start, span.end, id, span.bytes, kUnknown,
                                number, stream_of(number, call.thread)});
  }
  if (!call.is_kept || !settings().has_kind(is_kernel ? "kernel" : "copy")) return;
  const Locked locked(state.mutex);
  span.track = track_of(state, number, call.thread);
  spans.push_back(span);
}

void lend_buffer(int, void** buffer, size_t* bytes) {
  *buffer = malloc(kRecordBufferBytes);
  *bytes = *buffer ? kRecordBufferBytes : 0;
}

void take_buffer(int number, void* buffer, size_t bytes, uint64_t cursor, int is_ours) {
  if (const Device* device = bytes > 0 ? device_numbered(number) : nullptr) {
    const abi::DeviceFunctions& functions = device->functions;
    const Reading clocks = device->read_clocks();
    std::vector<LateSpan> spans;
    while (const abi::Record* record = functions.record_at(buffer, cursor)) {
      take_record(number, *record, clocks, spans);
      if (!functions.advance(device->handle, buffer, bytes, cursor, &cursor)) break;
    }
    write_late(spans);
  }
  if (is_ours) free(buffer);
}

void flush_devices() {
  Tracing* state = tracing;
  if (!state) return;
  const Locked locked(state->flushing);
  for (const Device* device : state->devices) {
    if (device) device->functions.flush_trace(device->handle);
  }
}

bool find_functions(abi::Lookup lookup, abi::DeviceFunctions& functions) {
  const auto find = [&]<class Pointer>(Pointer& function, const char* name) {
    return (function = reinterpret_cast<Pointer>(lookup(name))) != nullptr;
  };
  return lookup && find(functions.start_trace, "ompt_start_trace") &&
         find(functions.set_trace, "ompt_set_trace_ompt") &&
         find(functions.flush_trace, "ompt_flush_trace") &&
         find(functions.stop_trace, "ompt_stop_trace") &&
         find(functions.advance, "ompt_advance_buffer_cursor") &&
         find(functions.record_at, "ompt_get_record_ompt") &&
         find(functions.time, "ompt_get_device_time");
}

void start_tracing() {
  Tracing *none = nullptr, *state = new Tracing;
  if (!tracing.compare_exchange_strong(none, state)) return delete state;
  // Devices do not work in a forked child.
  pthread_atfork(nullptr, nullptr, [] { tracing = nullptr; });
  flush_regularly(flush_devices);
}

}  // namespace

bool is_traced(int device) { return device_numbered(device) != nullptr; }

int64_t stream_of(int device, uint32_t thread) {
  return kFirstStream + int64_t{thread} * kMostDevices + device;
}

int64_t expect_work(uint32_t thread, Place& place) {
  Tracing& state = *tracing;
  const bool is_kept = is_recording();
  const Locked locked(state.mutex);
  const int64_t correlation = state.next_correlation++;
  state.expected[correlation % kMostInFlight] = {correlation, &place, thread, is_kept};
  return correlation;
}

void on_device_initialize(int number, const char* type, void* handle, abi::Lookup lookup,
                          const char*) {
  abi::DeviceFunctions functions;
  if (number < 0 || number >= kMostDevices || belongs_to_gpu_source(type ? type : "") ||
      !find_functions(lookup, functions)) {
    return;
  }
  for (const auto& [type, older] : {std::pair{abi::TARGET_DATA_OP_EMI, abi::TARGET_DATA_OP},
                                    {abi::TARGET_SUBMIT_EMI, abi::TARGET_SUBMIT}}) {
    if (functions.set_trace(handle, 1, type) < abi::kSetSometimes)
      functions.set_trace(handle, 1, older);
  }
  if (!tracing) start_tracing();
  auto* device = new Device{handle, functions};
  device->first = device->read_clocks();
  if (!functions.start_trace(handle, lend_buffer, take_buffer)) {
    report("source_unavailable", "the work of OpenMP device " + std::to_string(number) +
                                     " is not recorded: its runtime refuses to trace it");
    return delete device;
  }
  add_device(number, type ? type : "OpenMP device");
  tracing.load()->devices[number] = device;
}

void on_device_finalize(int number) {
  const Device* device = device_numbered(number);
  if (!device) return;
  Tracing& state = *tracing;
  const Locked locked(state.flushing);
  device->functions.flush_trace(device->handle);
  device->functions.stop_trace(device->handle);
  state.devices[number] = nullptr;
}

}  // namespace longpole::recorder::openmp
