#pragma once

#include <unordered_map>
#include <unordered_set>

#include "core/recorder.hpp"
#include "cuda/libraries.hpp"

namespace longpole::recorder::cuda {

// CUPTI's number for the stream, which its kernels bear too. A null handle is the context's legacy
// stream, or the thread's own if the call is compiled for that.
int64_t stream_number(CUcontext context, CUstream stream, bool is_per_thread);

// The tracks of the GPUs.
class Streams {
 public:
  // Names its device and its legacy stream, the first time.
  void meet_context(CUcontext context, uint32_t context_id);
  // Gives whether this default stream of a thread is new.
  bool meet_own_stream(int64_t stream);
  TrackId track_of(uint32_t device, uint32_t stream);
  TrackId aside(const char* name, uint32_t device);

 private:
  TrackId add_stream(uint32_t device, uint32_t stream, bool is_legacy);

  std::mutex mutex_;
  std::vector<uint32_t> contexts_, devices_;
  std::unordered_set<int64_t> own_streams_;
  std::unordered_map<uint64_t, TrackId> tracks_;
  std::unordered_map<std::string, TrackId> asides_;
};

// While a stream is captured into a graph, calls on it only add nodes and edges.
class Captures {
 public:
  bool any() const { return count_ > 0; }
  void begin(int64_t stream);
  void end(int64_t stream);
  // These give whether the call was captured.
  bool holds(int64_t stream);
  bool record(int64_t stream, int64_t event);
  bool wait(int64_t stream, int64_t event);

 private:
  std::atomic<int> count_ = 0;
  std::mutex mutex_;
  // Each maps to the stream on which its capture began.
  std::unordered_map<int64_t, int64_t> streams_, events_;
};

}  // namespace longpole::recorder::cuda
