#include "cuda/streams.hpp"

#include <algorithm>

#include "counters/gpus.hpp"

namespace longpole::recorder::cuda {
namespace {

constexpr size_t kMostOwnStreams = 1 << 12;

bool add_if_new(std::vector<uint32_t>& known, uint32_t id) {
  if (std::ranges::find(known, id) != known.end()) return false;
  known.push_back(id);
  return true;
}

void watch_gpu(uint32_t device) {
  char bus_id[32] = {};
  if (driver.device_bus_id &&
      driver.device_bus_id(bus_id, sizeof bus_id - 1, device) == CUDA_SUCCESS) {
    counters::watch_nvidia_gpu(device, bus_id);
  }
}

}  // namespace

int64_t stream_number(CUcontext context, CUstream stream, bool is_per_thread) {
  const Unseen unseen;
  if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    is_per_thread = stream == CU_STREAM_PER_THREAD;
    stream = nullptr;
  }
  uint32_t number = 0;
  const CUptiResult result = cupti.cuptiGetStreamIdEx(stream ? nullptr : context, stream,
                                                      !stream && is_per_thread, &number);
  return result == CUPTI_SUCCESS ? number : kUnknown;
}

TrackId Streams::add_stream(uint32_t device, uint32_t stream, bool is_legacy) {
  const std::string name = "stream " + std::to_string(stream);
  const Track track{
      .name = name, .device = device, .stream = stream, .is_default_stream = is_legacy};
  const auto [known, is_new] = tracks_.try_emplace(uint64_t{device} << 32 | stream);
  if (is_new) known->second = add_track(track);
  if (!is_new && is_legacy) redefine_track(known->second, track);
  return known->second;
}

void Streams::meet_context(CUcontext context, uint32_t context_id) {
  // A thread that serves several GPUs comes here at each change.
  if (const Locked locked(mutex_); std::ranges::count(contexts_, context_id) > 0) return;
  const int64_t legacy = stream_number(context, nullptr, false);
  uint32_t device = 0;
  char name[256] = {};
  {
    const Unseen unseen;
    if (legacy == kUnknown || cupti.cuptiGetDeviceId(context, &device) != CUPTI_SUCCESS) return;
    if (driver.device_name) driver.device_name(name, sizeof name - 1, device);
    const Locked locked(mutex_);
    if (!add_if_new(contexts_, context_id)) return;
    if (add_if_new(devices_, device)) add_device(device, name), watch_gpu(device);
    add_stream(device, legacy, true);
  }
  state_for_good({.operation = Operation::STREAM_FLAGS, .stream = legacy, .event = 0});
}

bool Streams::meet_own_stream(int64_t stream) {
  const Locked locked(mutex_);
  // To state one twice does no harm.
  if (own_streams_.size() == kMostOwnStreams) own_streams_.clear();
  return own_streams_.insert(stream).second;
}

TrackId Streams::track_of(uint32_t device, uint32_t stream) {
  const Locked locked(mutex_);
  const auto known = tracks_.find(uint64_t{device} << 32 | stream);
  return known != tracks_.end() ? known->second : add_stream(device, stream, false);
}

TrackId Streams::aside(const char* name, uint32_t device) {
  const Locked locked(mutex_);
  const auto [known, is_new] = asides_.try_emplace(name + std::to_string(device));
  if (is_new) known->second = add_track({.type = TrackType::ASIDE, .name = name, .device = device});
  return known->second;
}

void Captures::begin(int64_t stream) {
  const Locked locked(mutex_);
  streams_[stream] = stream;
  count_ = static_cast<int>(streams_.size());
}

void Captures::end(int64_t stream) {
  const Locked locked(mutex_);
  const auto is_its = [&](const auto& member) { return member.second == stream; };
  std::erase_if(streams_, is_its);
  std::erase_if(events_, is_its);
  count_ = static_cast<int>(streams_.size());
}

bool Captures::holds(int64_t stream) {
  if (!any()) return false;
  const Locked locked(mutex_);
  return streams_.contains(stream);
}

bool Captures::record(int64_t stream, int64_t event) {
  if (!any()) return false;
  const Locked locked(mutex_);
  const auto captured = streams_.find(stream);
  if (captured == streams_.end()) return events_.erase(event), false;
  events_[event] = captured->second;
  return true;
}

// A stream joins a capture by waiting for one of its events.
bool Captures::wait(int64_t stream, int64_t event) {
  if (!any()) return false;
  const Locked locked(mutex_);
  if (const auto captured = events_.find(event); captured != events_.end()) {
    streams_.try_emplace(stream, captured->second);
  }
  return streams_.contains(stream);
}

}  // namespace longpole::recorder::cuda
