"""Puts a trace's files together as streams, and cuts those up by time."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from longpole._core import ctf
from longpole.model.sink import Sink
from longpole.readers.ctf.layouts.layout import AFTER_ALL, BEFORE_ALL
from longpole.readers.inputs import InputFile

EXTENT_BYTES = 1 << 20
_ABSENT = (1 << 64) - 1
_COMPRESSED = (b"\x1f\x8b\x08", b"\xfd7zXZ\x00", b"\x28\xb5\x2f\xfd")


class Stream(NamedTuple):
    number: int
    name: str
    extents: list[ctf.Extent]
    times: list[int]

    @property
    def size(self) -> int:
        return sum(extent.size for extent in self.extents)

    def between(self, start: int, until: int) -> list[ctf.Extent]:
        first, last = (max(bisect_left(self.times, time) - 1, 0) for time in (start, until))
        return self.extents[first : last + 1]

    def portion(self, start: int = BEFORE_ALL, until: int = AFTER_ALL) -> ctf.Portion:
        return ctf.Portion(self.between(start, until), start, until, self.number)


def uncache(extents: Sequence[ctf.Extent]) -> None:
    """Advises the system that these, which follow each other, will not be read again."""
    for path, of_a_file in groupby(extents, lambda extent: extent.path):
        own = list(of_a_file)
        # Some systems take no advice.
        with suppress(OSError, AttributeError), Path(os.fsdecode(path)).open("rb") as file:
            size = sum(extent.size for extent in own)
            os.posix_fadvise(file.fileno(), own[0].begin, size, os.POSIX_FADV_DONTNEED)


def _plain(file: InputFile, copy: str, sink: Sink) -> ctf.Extent:
    path = file.path
    with path.open("rb") as raw:
        is_compressed = raw.read(6).startswith(_COMPRESSED)
    if is_compressed:
        with (path := sink.scratch / copy).open("wb") as unpacked:
            unpacked.writelines(file.blocks(sink))
    return ctf.Extent(os.fsencode(path), path.stat().st_size)


def _natural_order(file: InputFile) -> list[str]:
    return [part.zfill(20) for part in re.split(r"(\d+)", str(file.path))]


def find_streams(
    plan: ctf.Plan, files: Sequence[InputFile], sink: Sink, pool: Executor
) -> list[Stream]:
    by_stream: dict[Hashable, list[tuple[tuple[int, ...], str, ctf.Extent]]] = defaultdict(list)
    for index, file in enumerate(sorted(files, key=_natural_order)):
        whole = _plain(file, f"stream-{index}", sink)
        if start := plan.file_start(whole):
            stream_class, stream_id, clock, sequence = start
            # With no time or number, nothing tells the order of a stream's files.
            stands_alone = stream_id == _ABSENT or (sequence == _ABSENT and not clock)
            key = index if stands_alone else (stream_class, stream_id)
            by_stream[key].append(((sequence, clock, -whole.size), file.path.name, whole))
        elif whole.size:
            sink.problems.add("unreadable_file", detail=f"{file.path.name} has no sound CTF packet")
    ordered = [sorted(parts, key=lambda part: part[0]) for parts in by_stream.values()]
    indexes = pool.map(lambda parts: plan.index([p[2] for p in parts], EXTENT_BYTES), ordered)
    streams = []
    for number, (parts, (extents, times, problems)) in enumerate(
        zip(ordered, indexes, strict=True)
    ):
        sink.problems.add_counts(problems, name := parts[0][1])
        streams.append(Stream(number, name, extents, list(accumulate(times, max))))
    return streams


def slices(streams: Sequence[Stream], count: int) -> list[tuple[int, int]]:
    """At most `count` stretches of time, with about as many bytes each."""
    starts = sorted((t, e.size) for s in streams for t, e in zip(s.times, s.extents, strict=True))
    sums = list(accumulate(size for _, size in starts))
    cuts = {starts[bisect_left(sums, sums[-1] * n // count)][0] for n in range(1, count) if starts}
    return list(pairwise([BEFORE_ALL, *sorted(cuts), AFTER_ALL]))
