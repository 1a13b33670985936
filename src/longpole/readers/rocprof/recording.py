"""One run's records on their way to the sink."""

from enum import IntEnum

import numpy as np

from longpole import _core
from longpole.model.arrays import text_array
from longpole.model.kinds import TimeBase, TrackType
from longpole.model.sink import Sink
from longpole.model.tables import UNKNOWN
from longpole.model.tracks import Process, Scope, Track

_SORT_BUFFER_ROWS = 1 << 19


class _Place(IntEnum):
    """As in native/core/rocprof/run.hpp."""

    THREAD = 0
    STREAM = 1
    QUEUE = 2
    COPIES = 3
    RANGES = 4
    BARRIERS = 5
    TRACER = 6
    COUNTER = 7


class Recording:
    def __init__(self, sink: Sink, numbered_streams: bool, pid: int | None = None) -> None:
        """`pid` is for records that state none."""
        self.kept = 0
        self.lost_times = 0
        self.untimed = 0
        self._sink = sink
        self._pid = pid
        spill = str(sink.scratch / "rocprof.records")
        self._run = _core.rocprof.Run(sink.collector, spill, _SORT_BUFFER_ROWS, numbered_streams)

    def add(self, records: _core.rocprof.Records, where: str) -> None:
        self.kept += records.kept
        self.lost_times += records.lost_times
        self.untimed += records.problems.get("untimed_record", 0)
        self._sink.problems.add_counts(records.problems, where)
        first_id, (offsets, args) = self._run.add(records)
        self._sink.add_args(first_id + np.arange(len(offsets) - 1), text_array(offsets, args))

    def finish(self, first_track: int = 0) -> tuple[int, set[int]]:
        """Gives the number of tracks added, and the pids."""
        sink = self._sink
        sink.clock = TimeBase.BOOT
        keys = self._run.finish(first_track)
        processes = {
            pid: sink.add_process(Process(self._pid if pid == UNKNOWN else pid))
            for pid in sorted({pid for _, pid, _, _, _ in keys})
        }
        with_streams = {pid for place, pid, _, _, _ in keys if place == _Place.STREAM}
        for place, pid, device, number, name in keys:
            track = _track(processes[pid], _Place(place), device, number, name)
            if place == _Place.QUEUE and pid in with_streams:
                track.stream = None  # the number would be taken for a stream's
            sink.add_track(track)
        return len(keys), set(processes)


def _track(process: int, place: _Place, device: int, number: int, name: bytes) -> Track:
    if place is _Place.THREAD:
        if number == UNKNOWN:
            return Track(process, TrackType.THREAD, "thread")
        return Track(process, TrackType.THREAD, f"thread {number}", tid=number)
    if place is _Place.RANGES:
        return Track(process, TrackType.ASIDE, "process ranges")
    if place is _Place.TRACER:
        return Track(process, TrackType.ASIDE, "tracer")
    device = max(device, 0)
    if place is _Place.BARRIERS:
        return Track(process, TrackType.ASIDE, f"GPU {device} barriers", device=device)
    if place is _Place.COUNTER:
        # rocm-smi numbers the GPUs in its own way.
        gpu, reading = f"SMI gpu {device}", name.decode(errors="replace")
        return Track(
            process, TrackType.COUNTER, f"{gpu} {reading}", scope=Scope.DEVICE, scope_id=gpu
        )
    if number == UNKNOWN:
        work = "copies" if place is _Place.COPIES else "kernels"
        return Track(process, TrackType.STREAM, f"GPU {device} {work}", device=device)
    label = f"GPU {device} {place.name.lower()} {number}"
    is_null = place is _Place.STREAM and number == 0
    return Track(process, TrackType.STREAM, label, None, device, number, is_null)
