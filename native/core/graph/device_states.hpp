#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace longpole {

constexpr int kDeviceStates = static_cast<int>(DeviceState::UNEXPLAINED) + 1;

// Splits the time from `start` to `end` on each device among its states: by device, then state.
// `device_of` numbers the device of each GPU track from 0.
std::vector<Time> device_states(const Graph& graph, Time start, Time end,
                                const std::vector<int32_t>& device_of);

}  // namespace longpole
