"""Reads a trace's stretches of time in parallel, each into a lane of its own."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import compress
from operator import not_
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from longpole._core import Lane, ctf
from longpole._core.checkpoints import restore, saved
from longpole._core.ctf import Naming, Type
from longpole.model import memory
from longpole.model.arrays import Column, text_array, to_arrow
from longpole.model.concurrency import WORKERS
from longpole.model.sink import Piece, Sink
from longpole.readers.ctf.layouts.layout import AFTER_ALL, BEFORE_ALL, Layout, TrackKey
from longpole.readers.ctf.named_arguments import store_named_arguments
from longpole.readers.ctf.plan import Plan
from longpole.readers.ctf.streams import Stream, slices, uncache

LEAST_SLICE_BYTES = 4 << 20
SLICE_BYTES = 128 << 20
"""A second or so of work, which is all that a worker loses when an import is stopped."""
_STREAM_BYTES, _BYTES_A_REPEATED_BYTE = 64 << 10, 16
_IDS_A_BYTE = 16  # an event takes at least a bit, and needs at most two ids
_DTYPES = {
    Type.INT32: np.int32,
    Type.UINT32: np.uint32,
    Type.INT64: np.int64,
    Type.UINT64: np.uint64,
    Type.FLOAT64: np.float64,
}


def read_events(layout: Layout, plan: Plan, streams: Sequence[Stream], pool: Executor) -> None:
    layout.stream_names = [stream.name for stream in streams]
    reading = _Reading(layout, plan, sum(stream.size for stream in streams), pool)
    if layout.has_state:
        is_state = [plan.native.has_leading_event(stream.portion()) for stream in streams]
        reading.read_state(list(compress(streams, is_state)))
        streams = list(compress(streams, map(not_, is_state)))
    reading.read(streams)
    _renumber(reading.finish(), plan, layout, layout.sink)


class _Outcome(NamedTuple):
    """What is still needed of a job that is done."""

    lane: Lane
    tracks: list[Any]
    names: list[Any]
    communicators: list[int]
    definitions: list[tuple[int, bytes, int]]


@dataclass
class _Slice:
    job: ctf.Job
    lane: Lane
    add_args: Callable[[Column, pa.Array], None]
    extents: list[ctf.Extent]
    shared: set[int] = field(default_factory=set)
    """The numbers of the named arguments that its events have."""


def _slice_count(streams: Sequence[Stream], size: int) -> int:
    # Each cut has an extent of every stream decoded twice.
    repeated = sum(max([_STREAM_BYTES, *(e.size for e in stream.extents)]) for stream in streams)
    rounds = -(-size // (WORKERS * max(SLICE_BYTES, _BYTES_A_REPEATED_BYTE * repeated)))
    return min(WORKERS * rounds, size // LEAST_SLICE_BYTES)


class _Reading:
    def __init__(self, layout: Layout, plan: Plan, size: int, pool: Executor) -> None:
        self._layout, self._sink, self._plan = layout, layout.sink, plan
        self._size, self._pool = size, pool
        self._first: _Slice | None = None
        """It takes over what each of the later ones leaves open."""
        self._later: list[_Outcome] = []
        self._knows_names = False
        self._progress, self._stop = threading.Lock(), threading.Event()

    def read_state(self, streams: Sequence[Stream]) -> None:
        self._run(state := self._new_slice(streams, BEFORE_ALL, AFTER_ALL, None))
        self._define(state.job.take_definitions())
        self._knows_names = True

    def read(self, streams: Sequence[Stream]) -> None:
        count = _slice_count(streams, self._size) if self._plan.is_divisible else 1
        times = slices(streams, count)
        try:
            # All are made before any is absorbed, which changes what a new one would follow.
            pieces = [self._sink.new_piece() if len(times) > 1 else None for _ in times]
            made = deque(
                self._new_slice(streams, *each, piece)
                for each, piece in zip(times, pieces, strict=True)
            )
            running = [self._pool.submit(self._read, *e) for e in zip(made, pieces, strict=True)]
            for future in running:
                future.result()
                self._absorb(made.popleft())
        finally:
            self._stop.set()

    def finish(self) -> list[_Outcome]:
        first = self._first
        assert first
        first.job.limit_open_spans(self._layout.keep_from(), self._layout.recorded_until())
        first.job.finish()
        first.add_args = self._sink.add_args
        self._store_arguments(first, everything=True)
        first.lane.flush()
        outcomes = [self._outcome(first), *self._later]
        for outcome in outcomes:
            self._define(outcome.definitions)
        return outcomes

    def _new_slice(
        self, streams: Sequence[Stream], start: int, until: int, piece: Piece | None
    ) -> _Slice:
        collector, plan, first = self._sink.collector, self._plan, self._first
        extents = [extent for each in streams for extent in each.between(start, until)]
        own_bytes = sum(extent.size for extent in extents)
        first_id = collector.reserve_ids(_IDS_A_BYTE * (own_bytes if first else self._size))
        lane = piece.lane if piece else collector.new_lane()
        portions = [stream.portion(start, until) for stream in streams]
        job = ctf.Job(plan.native, portions, lane, first_id, not first, plan.in_order)
        if first and self._layout.has_state:
            job.follow(first.job, self._layout.keep_from())
        made = _Slice(job, lane, (piece or self._sink).add_args, extents)
        self._first = first or made
        return made

    def _read(self, own: _Slice, piece: Piece | None) -> None:
        if piece and piece.kept:
            job, shared, bytes_read = piece.kept
            restore(own.job, job)
            # Looking them up is how the layout learns of stacks, and of what is missing.
            for number in shared:
                self._layout.shared_arguments(number)
            self._advance(bytes_read)
        elif self._run(own) and piece:
            piece.finish(lambda: (saved(own.job), sorted(own.shared), own.job.bytes_read))

    def _run(self, own: _Slice) -> bool:
        """False if it was stopped."""
        reported, has_more = 0, True
        while has_more and not self._stop.is_set():
            has_more = own.job.advance()
            self._store_arguments(own, everything=not has_more)
            self._advance(own.job.bytes_read - reported)
            reported = own.job.bytes_read
        own.lane.flush()
        # So large a trace would push the spill out of the system's cache before it is read back.
        if 3 * self._size > memory.of_the_machine():
            uncache(own.extents)
        return not has_more

    def _advance(self, input_bytes: int) -> None:
        with self._progress:
            self._sink.advance(input_bytes)

    def _absorb(self, later: _Slice) -> None:
        if self._first and later is not self._first:
            self._first.job.absorb(later.job)
            self._later.append(self._outcome(later))

    def _outcome(self, own: _Slice) -> _Outcome:
        job = own.job
        self._sink.events += job.events
        numbered = job.tracks(), job.names(), job.communicators()
        return _Outcome(own.lane, *numbered, job.take_definitions())

    def _define(self, definitions: list[tuple[int, bytes, int]]) -> None:
        for name, record in self._plan.named(definitions):
            self._layout.define(name, record)

    def _store_arguments(self, own: _Slice, everything: bool) -> None:
        for ids, columns, objects in own.job.take_arguments(everything):
            if columns:
                arrays = [_column(value_type, data) for _, value_type, data in columns]
                names = [name for name, _, _ in columns]
                own.add_args(ids, pa.StructArray.from_arrays(arrays, names))
            else:
                own.add_args(ids, text_array(*objects))
        if self._knows_names:
            named = own.job.take_named_arguments()
            own.shared.update(store_named_arguments(self._layout, own.add_args, *named))


def _column(value_type: Type, data: Any) -> pa.Array:
    return (
        text_array(*data) if value_type == Type.TEXT else to_arrow(data.view(_DTYPES[value_type]))
    )


def _renumber(jobs: list[_Outcome], plan: Plan, layout: Layout, sink: Sink) -> None:
    """Numbers tracks in the order of their keys, so that the slicing makes no difference."""
    keys: dict[tuple[int, ...], TrackKey] = {}
    keys_of_jobs: list[list[tuple[int, ...]]] = []
    for job in jobs:
        keys_of_jobs.append([])
        for place, a, b, c, pid, label in job.tracks:
            keys_of_jobs[-1].append(order := (place.value, a, b, c))
            keys.setdefault(order, TrackKey(place, a, b, c, pid, label.decode(errors="replace")))
    ordered = sorted(keys)
    tracks = dict(zip(ordered, layout.add_tracks([keys[key] for key in ordered]), strict=True))

    def name(naming: Naming, scope: int, number: int, text: bytes) -> str:
        if naming == Naming.TEXT:
            return text.decode(errors="replace")
        if naming == Naming.ADDRESS:
            return layout.address_name(scope, number % 2**64)
        fixed = plan.names[scope]
        return fixed if naming == Naming.FIXED else layout.numbered_name(fixed, number)

    for job, own in zip(jobs, keys_of_jobs, strict=True):
        job.lane.renumber(
            np.array([tracks[key] for key in own], np.int32),
            sink.name_ids(name(*key) for key in job.names),
            np.array([layout.communicator(number) for number in job.communicators], np.int32),
        )
