#include "graph/device_use.hpp"

#include <array>

namespace longpole {
namespace {

struct Device {
  Time now, end;
  // By busy state. Where several overlap, the first counts.
  std::array<Time, 4> busy_until = {kLongAgo, kLongAgo, kLongAgo, kLongAgo};
  std::array<Time, kDeviceStates> ns = {};

  void charge(Time until, DeviceState state) {
    until = std::min(until, end);
    if (until > now) ns[static_cast<int>(state)] += until - std::exchange(now, until);
  }

  void occupy(DeviceState state, Time until) {
    Time& known = busy_until[static_cast<int>(state)];
    known = std::max(known, until);
  }

  void charge_busy(Time until) {
    for (size_t state = 0; state < busy_until.size(); ++state) {
      charge(std::min(busy_until[state], until), DeviceState(state));
    }
  }
};

// An idle stretch is explained by whatever held up the operation that ends it.
void charge_idle(const Graph& graph, const Point& point, Device& device) {
  const Binding binding = graph.bind(point);
  if (binding.is_origin) return device.charge(point.time, DeviceState::HOST_LATE);
  const EdgeKind kind = binding.edge->kind;
  const DeviceState held = kind == EdgeKind::LAUNCH   ? DeviceState::HOST_LATE
                           : kind == EdgeKind::STREAM ? DeviceState::LAUNCH_DELAY
                                                      : DeviceState::WAITING_ON_ANOTHER_STREAM;
  device.charge(point.time - binding.lag, held);
  device.charge(point.time - binding.idle,
                kind == EdgeKind::LAUNCH ? DeviceState::LAUNCH_DELAY : held);
  device.charge(point.time, point.opaque ? DeviceState::HOST_LATE : DeviceState::UNEXPLAINED);
}

}  // namespace

DeviceUse device_use(const Graph& graph, Time start, Time end,
                     const std::vector<int32_t>& device_of) {
  const int32_t count = device_of.empty() ? 0 : std::ranges::max(device_of) + 1;
  std::vector<Device> devices(count, Device{start, end});
  DeviceUse use{{}, std::vector<Time>(graph.contexts), std::vector<int64_t>(graph.contexts)};
  TapeReader reader = graph.reader();
  reader.skim();
  for (const TapeBlock& block : graph.blocks) {
    if (block.reach <= start || block.first > end) continue;
    reader.each_point(block, [&](const Point& point) {
      if (!point.is_device_start() || point.time > end) return;
      Device& device = devices.at(device_of.at(point.track));
      device.charge_busy(point.time);
      if (device.now < point.time) charge_idle(graph, point, device);
      device.occupy(point.extras->activity, point.time + point.extras->duration);
      device.occupy(DeviceState::WAITING_FOR_A_LATE_RANK, point.time + point.extras->early);
      const Time inside =
          std::min(point.time + point.extras->duration, end) - std::max(point.time, start);
      if (inside >= 0) use.time[point.context] += inside, ++use.count[point.context];
    });
  }
  for (Device& device : devices) {
    device.charge_busy(end);
    device.charge(end, DeviceState::HOST_LATE);
    use.states.insert(use.states.end(), device.ns.begin(), device.ns.end());
  }
  return use;
}

}  // namespace longpole
