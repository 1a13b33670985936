#include "link/linker.hpp"

#include <algorithm>
#include <queue>

#include "link/process_linker.hpp"

namespace longpole {

std::vector<Time> link_tape(Scribe& scribe, int32_t tape, int64_t block_points,
                            std::vector<ProcessInput> inputs) {
  scribe.start_tape(tape, block_points);
  Pools pools;
  Flows flows;
  WakeUps wake_ups;
  SharedGpus shared_gpus;
  std::deque<ProcessLinker> processes;
  for (ProcessInput& input : inputs) {
    scribe.number_tracks(input.tracks);
    processes.emplace_back(scribe, pools, flows, wake_ups, shared_gpus, std::move(input));
  }

  using Turn = std::pair<Time, size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (size_t index = 0; index < processes.size(); ++index) turns.emplace(kLongAgo, index);
  while (!turns.empty()) {
    const size_t index = turns.top().second;
    turns.pop();
    const Time next = processes[index].run(turns.empty() ? kNever : turns.top().first);
    if (next != kNever) turns.emplace(next, index);
  }

  scribe.settle();

  std::vector<Time> lags;
  for (ProcessLinker& process : processes)
    std::ranges::copy(process.typical_lags(), std::back_inserter(lags));
  return lags;
}

}  // namespace longpole
