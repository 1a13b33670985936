"""Describes processes and tracks to Perfetto, and in full to Longpole's own reader."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from enum import IntEnum
from itertools import count
from typing import Any

import numpy as np

from longpole import _core
from longpole.model.arrays import Column
from longpole.model.kinds import TrackType
from longpole.model.tracks import Process
from longpole.writers.counter_names import distinguished_names
from longpole.writers.export import Export

_NO_PARENT = -1
_PAST_LINUX_IDS = 1 << 22


class _Type(IntEnum):
    """As in native/core/perfetto/writer.hpp."""

    PROCESS = 0
    THREAD = 1
    PLAIN = 2
    COUNTER = 3
    PATH = 4


_TYPES = {
    TrackType.THREAD: _Type.THREAD,
    TrackType.COUNTER: _Type.COUNTER,
    TrackType.PATH: _Type.PATH,
}


class _Ids:
    """Perfetto takes equal pids or tids for one process or thread, whatever their hosts."""

    def __init__(self, real: Iterable[int | None]) -> None:
        reserved = set(real)
        self._spare: Iterator[int] = (id for id in count(_PAST_LINUX_IDS) if id not in reserved)
        self._taken: set[int] = set()

    def take(self, real: int | None) -> int:
        if real is None or not 0 < real < 2**31 or real in self._taken:
            return next(self._spare)
        self._taken.add(real)
        return real


def _description(what: str, facts: dict[str, Any]) -> str:
    return json.dumps({"longpole": what} | facts, separators=(",", ":"))


def _title(process: Process) -> str:
    host = f" on {process.host}" if process.host else ""
    return f"rank {process.rank} {process.name}".strip() + host


def describe(writer: _core.perfetto.Writer, export: Export, shift: int) -> Column:
    """Gives the writer's number for each track."""

    def add(
        type: _Type, parent: int, name: str, facts: str, unit: str = "", pid: int = 0, tid: int = 0
    ) -> int:
        name, unit = (text.encode(errors="replace").decode() for text in (name, unit))
        return writer.describe(type, parent, name, facts, unit, pid, tid)

    # These tracks have no events, so viewers do not show them.
    facts = _description("trace", {"clock": export.clock.name, "shift_ns": shift})
    root = add(_Type.PLAIN, _NO_PARENT, "Longpole", facts)
    for communicator in export.communicators:
        add(_Type.PLAIN, root, "communicator", _description("communicator", asdict(communicator)))

    ids = _Ids([*(p.pid for p in export.processes), *(track.tid for track in export.tracks)])
    pids = [ids.take(process.pid) for process in export.processes]
    parents = []
    for number, process in enumerate(export.processes):
        facts = _description("process", {"number": number} | asdict(process))
        parents.append(add(_Type.PROCESS, _NO_PARENT, _title(process), facts, pid=pids[number]))
    names = distinguished_names(export.tracks)
    numbers, has_main = np.empty(len(export.tracks), np.int32), set()
    for number, track in enumerate(export.tracks):
        pid, tid = pids[track.process], 0
        if track.type is TrackType.THREAD:
            is_main = track.tid is not None and track.tid == export.processes[track.process].pid
            tid = pid if is_main and pid not in has_main else ids.take(track.tid)
            has_main.add(tid)
        facts = _description(
            "track", {"number": number} | asdict(track) | {"type": track.type.name}
        )
        own_type, parent = _TYPES.get(track.type, _Type.PLAIN), parents[track.process]
        numbers[number] = add(own_type, parent, names[number], facts, track.unit, pid, tid)
    return numbers
