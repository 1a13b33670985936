"""The bytes of the trace, as native/recorder/sched/trace.hpp writes them."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from longpole.model.arrays import Columns, take
from longpole.model.problems import Problems
from longpole.model.sink import Sink
from longpole.readers.inputs import InputFile

_PACKET = struct.Struct("<IIIII")
_MAGIC = 0xC1FC1FC1
_LARGEST_PACKET = 1 << 24
_LATEST = 1 << 60
_DEFINITION = struct.Struct("<qBIIq")
_PROCESS, _THREAD, _NAME, _LOSS, _FAILURE = range(16, 21)
_INTERVAL = np.dtype(
    [
        ("time", "<i8"),
        ("state", "u1"),
        ("other_is", "u1"),
        ("cpu", "<u2"),
        ("thread", "<u4"),
        ("other", "<u4"),
        ("ago", "<u4"),
        ("duration", "<i8"),
    ]
)


class State(IntEnum):
    BLOCKED = 0
    RUNNABLE = 1
    RUNNING = 2
    SAMPLE = 3


class Other(IntEnum):
    """Who woke the thread, who had its CPU, or what it ran."""

    NONE = 0
    THREAD = 1
    LIKELY_THREAD = 2
    NAME = 3
    OUTSIDER = 4


@dataclass
class Task:
    """A process image or a thread."""

    owner: int
    """A process's parent or earlier image; a thread's process."""
    id: int = 0
    name: str = ""
    born: int = 0


@dataclass
class Definitions:
    """Each list is by number, and its first entry stands for none."""

    processes: list[Task] = field(default_factory=lambda: [Task(0)])
    threads: list[Task] = field(default_factory=lambda: [Task(0)])
    names: list[str] = field(default_factory=lambda: [""])
    events: int = 0

    def read(self, file: InputFile, sink: Sink) -> None:
        for content in _contents(file, sink):
            at = 0
            while (end := content.find(b"\0", at + _DEFINITION.size)) >= 0:
                text = content[at + _DEFINITION.size : end].decode(errors="replace")
                self._add(_DEFINITION.unpack_from(content, at), text, sink.problems)
                at, self.events = end + 1, self.events + 1

    def _add(self, fields: tuple[int, ...], text: str, problems: Problems) -> None:
        time, what, number, owner, value = fields
        if what == _PROCESS and owner < number == len(self.processes):
            self.processes.append(Task(owner, value, text, time))
        elif what == _THREAD and number == len(self.threads) and owner < len(self.processes):
            self.threads.append(Task(owner, value, text, time))
        elif what == _THREAD and 0 < number < len(self.threads):
            self.threads[number].name = text
        elif what == _NAME and number == len(self.names):
            self.names.append(text)
        elif what == _LOSS:
            problems.add("discarded_events", max(value, 0), "of the scheduler")
        elif what == _FAILURE:
            problems.add("recording_stopped", detail="the scheduler's")
        else:
            problems.add("unreadable_record", detail="of the scheduler")


def _contents(file: InputFile, sink: Sink | None) -> Iterator[bytes]:
    """Of each packet. Damage is reported to the sink, if there is one."""
    if not file.size:
        return
    pending = bytearray()
    for block in file.blocks(sink):
        pending += block
        while len(pending) >= _PACKET.size:
            magic, _, packet_bits, content_bits, _ = _PACKET.unpack_from(pending)
            size, used = packet_bits // 8, content_bits // 8
            if magic != _MAGIC or not _PACKET.size <= used <= size <= _LARGEST_PACKET:
                return sink.problems.add("damaged_block", detail=file.path.name) if sink else None
            if size > len(pending):
                break
            yield bytes(pending[_PACKET.size : used])
            del pending[:size]
    if pending and sink:
        sink.problems.add("cut_off", detail=file.path.name)
    if len(pending) >= _PACKET.size:
        yield bytes(pending[_PACKET.size : _PACKET.unpack_from(pending)[3] // 8])


def intervals(
    files: Sequence[InputFile], defined: Definitions, sink: Sink | None = None
) -> Iterator[Columns]:
    """The sound ones, in batches. A sink is told of progress, events and damage."""
    for content in (content for file in files for content in _contents(file, sink)):
        raw = np.frombuffer(content, _INTERVAL, len(content) // _INTERVAL.itemsize)
        rows = {name: raw[name].astype(np.int64) for name in _INTERVAL.names or ()}
        rows["end"] = rows["time"] - rows["ago"]
        rows["start"] = rows["end"] - rows["duration"]
        others = np.where(rows["other_is"] == Other.NAME, len(defined.names), len(defined.threads))
        is_sound = (
            (rows["state"] < len(State))
            & (rows["other_is"] < len(Other))
            & ((rows["state"] != State.SAMPLE) | (rows["other_is"] == Other.NAME))
            & (rows["thread"] < len(defined.threads))
            & (rows["other"] < others)
            & (rows["duration"] >= 0)
            & (rows["duration"] <= rows["end"])
            & (rows["time"] >= 0)
            & (rows["time"] < _LATEST)
        )
        if sink:
            sink.events += len(raw)
            sink.problems.add("unreadable_record", int((~is_sound).sum()), "of the scheduler")
        yield take(rows, is_sound)
