#pragma once

#include <vector>

#include "link/feed.hpp"
#include "link/ports.hpp"
#include "link/scribe.hpp"

namespace longpole {

struct ProcessInput {
  std::vector<int32_t> tracks;
  std::vector<Feed<SpanRow>> spans;
  std::vector<Feed<OperationRow>> operations;
  size_t lookahead_rows;
  int64_t queue_depth;
  bool host_is_traced;
  bool hides_syncs;
  Time gpu_unused_until;  // a sync that ends sooner had nothing to wait for
  Time sched_end;
  Stated stated;
  Ports ports;
};

// Writes one tape. Its processes go in one order of time, so that wake-ups between them run
// forwards too. Gives their typical lags.
std::vector<Time> link_tape(Scribe& scribe, int32_t tape, int64_t block_points,
                            std::vector<ProcessInput> inputs);

}  // namespace longpole
