#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace longpole {

constexpr int kDeviceStates = static_cast<int>(DeviceState::UNEXPLAINED) + 1;

struct DeviceUse {
  std::vector<Time> states;    // by device, then state; each device's sum to the stretch of time
  std::vector<Time> time;      // by context
  std::vector<int64_t> count;  // likewise
};

// What the GPUs did from `start` to `end`. `device_of` numbers each GPU track's device from 0.
DeviceUse device_use(const Graph& graph, Time start, Time end,
                     const std::vector<int32_t>& device_of);

}  // namespace longpole
