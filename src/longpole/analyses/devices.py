"""How busy each GPU was in a window, and why it was idle."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from longpole.model.arrays import Column
from longpole.model.kinds import DeviceState
from longpole.waits.graph import Graph, Window

_BUSY = slice(DeviceState.HOST_LATE)


@dataclass(frozen=True)
class DeviceUse:
    rows: list[dict[str, Any]]
    states: Column
    """The mean time of a device in each state."""
    time: Column
    """GPU time by context, summed over devices."""
    count: Column

    @classmethod
    def of(cls, graph: Graph, window: Window) -> "DeviceUse":
        store = graph.store
        devices = [(each["process"], each["device"]) for each in graph.totals.summary["devices"]]
        index = {device: number for number, device in enumerate(devices)}
        device_of = np.array([index.get((t.process, t.device), -1) for t in store.tracks], np.int32)
        flat, time, count = graph.native.device_use(window.start, window.end, device_of)
        states = flat.reshape(-1, len(DeviceState))
        rows = [
            {
                "rank": store.processes[process].rank,
                "device": device,
                "name": store.processes[process].device_names.get(device, ""),
                "busy_ns": int(own[_BUSY].sum()),
                **{f"{state.name.lower()}_ns": int(own[state]) for state in DeviceState},
            }
            for (process, device), own in zip(devices, states, strict=True)
        ]
        return cls(rows, states.sum(axis=0) // max(len(devices), 1), time, count)
