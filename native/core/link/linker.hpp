#pragma once

#include <algorithm>
#include <queue>

#include "link/process_linker.hpp"

namespace longpole {

// Links all processes in one order of time, so that edges between them run forwards too.
class Linker {
 public:
  Linker(const std::string& tape_path, LinkRules rules) : scribe(tape_path, std::move(rules)) {}

  void add_process(ProcessInput input) {
    processes_.push_back(
        std::make_unique<ProcessLinker>(scribe, collectives_, flows_, wake_ups_, std::move(input)));
  }

  // Kernels with the same number are one collective.
  void add_collectives(const std::vector<int64_t>& spans, const std::vector<int64_t>& numbers,
                       const std::vector<Time>& starts) {
    FlatMap<std::shared_ptr<Collective>> by_number;
    for (size_t i = 0; i < spans.size(); ++i) {
      std::shared_ptr<Collective>& collective = by_number[numbers.at(i)];
      if (!collective) collective = std::make_shared<Collective>();
      ++collective->absent;
      collective->last_start = std::max(collective->last_start, starts.at(i));
      collectives_[spans[i]] = collective;
    }
  }

  void run() {
    using Turn = std::pair<Time, size_t>;
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
    for (size_t index = 0; index < processes_.size(); ++index) turns.emplace(kLongAgo, index);
    while (!turns.empty()) {
      const size_t index = turns.top().second;
      turns.pop();
      const Time next = processes_[index]->run(turns.empty() ? kNever : turns.top().first);
      if (next != kNever) turns.emplace(next, index);
    }
  }

  std::vector<Time> typical_lags() {
    std::vector<Time> lags;
    for (const auto& process : processes_) {
      std::ranges::copy(process->typical_lags(), std::back_inserter(lags));
    }
    return lags;
  }

  // First, so that it outlives the anchors that hold its slots.
  Scribe scribe;

 private:
  Collectives collectives_;
  Flows flows_;
  WakeUps wake_ups_;
  std::vector<std::unique_ptr<ProcessLinker>> processes_;
};

}  // namespace longpole
