"""Reads a trace's stretches of time in parallel, each into a lane of its own."""

import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import compress
from operator import not_
from typing import Any

import numpy as np
import pyarrow as pa

from longpole._core import Lane, ctf
from longpole._core.ctf import Naming, Type
from longpole.model.arrays import text_array, to_arrow
from longpole.model.concurrency import WORKERS
from longpole.model.sink import Sink
from longpole.readers.ctf.layouts.layout import Layout, TrackKey
from longpole.readers.ctf.named_arguments import store_named_arguments
from longpole.readers.ctf.plan import Plan
from longpole.readers.ctf.streams import Stream, slices

LEAST_SLICE_BYTES = 4 << 20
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
    reading.finish()
    _renumber(reading.jobs, plan, layout, layout.sink)


class _Reading:
    def __init__(self, layout: Layout, plan: Plan, size: int, pool: Executor) -> None:
        self.jobs: list[tuple[ctf.Job, Lane]] = []
        self._layout, self._sink, self._plan = layout, layout.sink, plan
        self._size, self._pool = size, pool
        self._knows_names = False
        self._progress, self._stop = threading.Lock(), threading.Event()

    def read_state(self, streams: Sequence[Stream]) -> None:
        job, lane = self._new_job([stream.portion() for stream in streams])
        self._run(job, lane)
        self._define(job)
        self._knows_names = True

    def read(self, streams: Sequence[Stream]) -> None:
        count = min(WORKERS, self._size // LEAST_SLICE_BYTES) if self._plan.is_divisible else 1
        jobs = [self._new_job(portions) for portions in slices(streams, count)]
        for job, _ in jobs if self._layout.has_state else ():
            job.follow(self.jobs[0][0], self._layout.keep_from())
        try:
            for running in [self._pool.submit(self._run, *each) for each in jobs]:
                running.result()
        finally:
            self._stop.set()

    def finish(self) -> None:
        (first, lane), *later = self.jobs
        for job, _ in later:
            first.absorb(job)
        first.limit_open_spans(self._layout.keep_from(), self._layout.recorded_until())
        first.finish()
        self._store_arguments(first, everything=True)
        lane.flush()
        for job, _ in self.jobs:
            self._sink.events += job.events
            self._define(job)

    def _new_job(self, portions: list[ctf.Portion]) -> tuple[ctf.Job, Lane]:
        collector, plan = self._sink.collector, self._plan
        lane, first_id = collector.new_lane(), collector.reserve_ids(_IDS_A_BYTE * self._size)
        job = ctf.Job(plan.native, portions, lane, first_id, not self.jobs, plan.in_order)
        self.jobs.append((job, lane))
        return job, lane

    def _run(self, job: ctf.Job, lane: Lane) -> None:
        reported, has_more = 0, True
        while has_more and not self._stop.is_set():
            has_more = job.advance()
            self._store_arguments(job, everything=not has_more)
            with self._progress:
                self._sink.advance(job.bytes_read - reported)
            reported = job.bytes_read
        lane.flush()

    def _define(self, job: ctf.Job) -> None:
        for name, record in self._plan.named(job.take_definitions()):
            self._layout.define(name, record)

    def _store_arguments(self, job: ctf.Job, everything: bool) -> None:
        for ids, columns, objects in job.take_arguments(everything):
            if columns:
                arrays = [_column(value_type, data) for _, value_type, data in columns]
                names = [name for name, _, _ in columns]
                self._sink.add_args(ids, pa.StructArray.from_arrays(arrays, names))
            else:
                self._sink.add_args(ids, text_array(*objects))
        if self._knows_names:
            store_named_arguments(self._layout, *job.take_named_arguments())


def _column(value_type: Type, data: Any) -> pa.Array:
    return (
        text_array(*data) if value_type == Type.TEXT else to_arrow(data.view(_DTYPES[value_type]))
    )


def _renumber(jobs: list[tuple[ctf.Job, Lane]], plan: Plan, layout: Layout, sink: Sink) -> None:
    """Numbers tracks in the order of their keys, so that the slicing makes no difference."""
    keys: dict[tuple[int, ...], TrackKey] = {}
    keys_of_jobs: list[list[tuple[int, ...]]] = []
    for job, _ in jobs:
        keys_of_jobs.append([])
        for place, a, b, c, pid, label in job.tracks():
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

    for (job, lane), own in zip(jobs, keys_of_jobs, strict=True):
        lane.renumber(
            np.array([tracks[key] for key in own], np.int32),
            sink.name_ids(name(*key) for key in job.names()),
            np.array([layout.communicator(number) for number in job.communicators()], np.int32),
        )
