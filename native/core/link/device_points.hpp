#pragma once

#include <array>

#include "link/handoffs.hpp"
#include "link/streams.hpp"

namespace longpole {

class DevicePoints;

// The work that ended last on each GPU on which processes take turns, and whose it was.
using LastTurn = std::pair<WorkRef, const DevicePoints*>;
using SharedGpus = FlatMap<LastTurn>;

// Writes the starts and ends of one process's GPU work.
class DevicePoints {
 public:
  DevicePoints(Scribe& scribe, Streams& streams, Ports& ports, SharedGpus& shared_gpus,
               bool host_is_traced, Stated stated)
      : scribe_(scribe),
        streams_(streams),
        ports_(ports),
        shared_gpus_(shared_gpus),
        host_is_traced_(host_is_traced),
        stated_(stated),
        shares_a_gpu_(std::ranges::any_of(streams.with_work(), [&](const Stream* stream) {
          return scribe.rules.sharers[stream->track] >= 0;
        })) {}

  // `early_caller` is the thread whose call for this work has not handed it over yet, if any.
  [[gnu::noinline]] void start(const WorkRef& work, const Thread* early_caller);
  // What that comes to where it soon follows a simple launch or its stream's last work, and waits
  // for nothing else. False, with nothing done, for any other.
  bool start_simply(const WorkRef& work);
  void end(WorkRef work);

  const WorkRef& last_ended() const { return last_ended_; }
  int64_t running() const { return running_; }
  std::array<Time, kEdgeKinds> typical_lags();

 private:
  [[gnu::noinline]] Time meet_ranks(Work& work);
  [[gnu::noinline]] void follow_sources(const WorkRef& work);
  void follow_stream(const WorkRef& work);
  [[gnu::noinline]] void follow_unpassed(const WorkRef& work);
  [[gnu::noinline]] void follow_stated_order(const WorkRef& work, const Dependencies& after);
  LastTurn* shared_gpu(const Work& work);
  void take_turn(const Work& work);
  void explain_late_start(const Work& work);
  Time notable_delay() const;
  bool wants_lags(EdgeKind kind) const;
  [[gnu::noinline]] void sample_lag(std::span<const Edge> edges);
  int32_t enter(Work& work);
  DeviceState activity_of(const SpanRow& work) const;
  [[gnu::noinline]] void write_waiting_end(Work& work);

  Scribe& scribe_;
  Streams& streams_;
  Ports& ports_;
  SharedGpus& shared_gpus_;
  bool host_is_traced_;
  Stated stated_;
  bool shares_a_gpu_;
  std::vector<Edge> edges_;
  std::vector<Export> exports_;
  WorkRef last_ended_;
  int64_t running_ = 0;
  std::array<std::vector<Time>, kEdgeKinds> lags_;
};

}  // namespace longpole
