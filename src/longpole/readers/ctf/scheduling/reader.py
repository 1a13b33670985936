"""Puts each thread's states and samples on a track beside it, and joins wake-ups to their cause."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from longpole.model.arrays import Column, Columns, strings_to_arrow, take, to_arrow
from longpole.model.errors import LongpoleError
from longpole.model.kinds import Kind, Operation, TimeBase, TrackType
from longpole.model.sink import Sink
from longpole.model.states import (
    BLOCKED,
    ENDED_BY_WAKE_UP,
    OUTSIDER,
    RUNNABLE,
    RUNNING,
    beside,
    thread_label,
)
from longpole.model.tracks import KnownProcess, Process, Track
from longpole.readers.ctf.layouts.layout import Record
from longpole.readers.ctf.scheduling import choice
from longpole.readers.ctf.scheduling.choice import NEVER, Survey
from longpole.readers.ctf.scheduling.files import Definitions, Other, State, intervals
from longpole.readers.inputs import InputFile
from longpole.readers.symbols.naming import CodeNames
from longpole.readers.symbols.references import REFERENCE

_VERSION = 1
_OUR_THREADS = "longpole"
_FIRST_WAKE_UP = 1 << 50  # clear of the numbers that other sources give to flows


def read_scheduling(env: Record, folder: Path, files: Sequence[InputFile], sink: Sink) -> None:
    if env.integer("scheduler") != _VERSION:
        raise LongpoleError(folder, "was recorded by a later Longpole", "Upgrade Longpole")
    boot = min(max(env.integer("boot_at_epoch_ns"), 1), NEVER // 2)
    sink.clock, sink.time_base, sink.boot_at_epoch_ns = TimeBase.EPOCH, boot, boot
    defined = Definitions()
    streams = [file for file in files if not file.path.name.startswith("definitions")]
    for file in files:
        if file not in streams:
            defined.read(file, sink)
    sink.events += defined.events
    reading = _Reading(defined, env.text("hostname"), folder, sink)
    reading.choose(streams, sink.known_processes(boot), env.integer("keep_last_ns"))
    for rows in intervals(streams, defined, sink):
        reading.add(rows)


class _Reading:
    """Times are on the boot clock, and columns are by thread."""

    def __init__(self, defined: Definitions, host: str, folder: Path, sink: Sink) -> None:
        self._defined, self._host, self._folder, self._sink = defined, host, folder, sink
        size = len(defined.threads)
        self._start, self._end = np.full(size, NEVER), np.full(size, -1)
        # A kernel trace that is opened too says all of this time, and more.
        self._told_from, self._told_until = np.full(size, NEVER), np.full(size, NEVER)
        self._is_marked = np.zeros(size, bool)
        self._tracks = np.full(size, -1)
        self._processes: dict[int, int] = {}

        code = CodeNames(folder, defined.names, sink.problems)
        names = [code.function(n) if REFERENCE.fullmatch(n) else n for n in defined.names]
        self._names, self._name_ids = names, np.full(len(names), -1)
        self._state_ids = sink.name_ids([BLOCKED, RUNNABLE, RUNNING, RUNNING])
        threads = [thread_label(each.name, each.id) for each in defined.threads]
        self._takers = strings_to_arrow([OUTSIDER, *threads[1:], *names])

    def choose(self, streams: Sequence[InputFile], known: list[KnownProcess], keep_ns: int) -> None:
        defined, run = self._defined, self._folder.resolve().parent
        marked = [each for each in known if each.recording == run]
        start = min((each.start for each in marked), default=0)
        end = max((each.end for each in marked), default=NEVER)
        survey = Survey.of(intervals(streams, defined), defined, start, end)
        images = choice.images_of(defined, [each for each in marked if each.is_on_this_host])
        images = {n: each for n, each in images.items() if survey.last[n] >= each.start}
        if marked:
            chosen = choice.with_wakers(defined, survey, images)
        else:
            chosen = choice.without_wrappers(defined, survey)
            start = max(int(survey.last.max()) - keep_ns, 0) if keep_ns > 0 else 0
        types = {(n, t.tid): t.type for n, each in images.items() for t in each.host_tracks}
        told = {t.tid: each for each in known if each.is_scheduled for t in each.host_tracks}
        for number, thread in enumerate(defined.threads):
            image, own_type = images.get(thread.owner), types.get((thread.owner, thread.id))
            is_main = thread.id == defined.processes[thread.owner].id
            is_helper = own_type is TrackType.ASIDE or thread.name.startswith(_OUR_THREADS)
            if thread.owner not in chosen or (is_helper and not is_main):
                continue
            self._is_marked[number] = own_type is TrackType.THREAD
            self._start[number], self._end[number] = (
                (image.start, image.end) if image else (start, end)
            )
            if kernel := told.get(thread.id):
                self._told_from[number], self._told_until[number] = kernel.start, kernel.end
            elif not marked and is_main:
                first, last = max(survey.first[thread.owner], start), survey.last[thread.owner]
                self._add_lifetime(number, first, last)

    def _process(self, thread: int) -> int:
        number = self._defined.threads[thread].owner
        if number not in self._processes:
            image = self._defined.processes[number]
            pid = image.id if image.id > 0 else None
            self._processes[number] = self._sink.add_process(Process(pid, image.name, self._host))
        return self._processes[number]

    def _track(self, number: int) -> Track:
        thread = self._defined.threads[number]
        return Track(self._process(number), TrackType.THREAD, thread.name, max(thread.id, 0))

    def _add_lifetime(self, thread: int, start: int, end: int) -> None:
        """The one span of a program that has none, and so what the path starts from."""
        if start < end:
            image = self._defined.processes[self._defined.threads[thread].owner]
            name = self._sink.name_ids([image.name or "program"])
            number = self._sink.add_track(self._track(thread))
            self._sink.add_rows(
                "spans", track=number, start=start, dur=end - start, name=name, kind=Kind.FUNCTION
            )

    def _tracks_of(self, threads: Column) -> Column:
        for number in np.unique(threads[self._tracks[threads] < 0]).tolist():
            track = self._track(number)
            aside = replace(track, type=TrackType.ASIDE, name=beside(track.name))
            self._tracks[number] = self._sink.add_track(aside)
        tracks: Column = self._tracks[threads]
        return tracks

    def _is_kept(self, threads: Column, times: Column) -> Column:
        is_told = (self._told_from[threads] <= times) & (times <= self._told_until[threads])
        kept: Column = (self._start[threads] <= times) & (times <= self._end[threads]) & ~is_told
        return kept

    def _add_wake_ups(self, rows: Columns) -> Column:
        """Gives whether one ends each row."""
        chosen = np.flatnonzero(choice.was_woken(rows))
        for side in ("thread", "other"):
            chosen = chosen[self._is_kept(rows[side][chosen], rows["end"][chosen])]
        woken, numbers = take(rows, chosen), np.zeros(len(rows["end"]), np.int64)
        own = (
            _FIRST_WAKE_UP + self._sink.collector.reserve_ids(len(chosen)) + np.arange(len(chosen))
        )
        numbers[chosen] = np.where(woken["other_is"] == Other.LIKELY_THREAD, -own, own)
        for side, operation in (("other", Operation.WAKE_OUT), ("thread", Operation.WAKE_IN)):
            if len(chosen):
                self._sink.add_rows(
                    "operations",
                    track=self._tracks_of(woken[side]),
                    start=woken["end"],
                    operation=operation,
                    event=numbers[chosen],
                )
        return numbers.astype(bool)

    def _clipped(self, rows: Columns) -> Columns:
        thread, is_state = rows["thread"], rows["state"] != State.SAMPLE
        start = np.maximum(rows["start"], self._start[thread])
        end = np.minimum(rows["end"], self._end[thread])
        is_before = start < self._told_from[thread]
        end = np.where(is_state & is_before, np.minimum(end, self._told_from[thread]), end)
        start = np.where(is_state & ~is_before, np.maximum(start, self._told_until[thread]), start)
        is_marked = self._is_marked[thread]
        sleeps_throughout = (start == self._start[thread]) & (end == self._end[thread])
        says_nothing = np.where(
            is_marked,
            rows["state"] == State.RUNNING,
            (rows["state"] == State.BLOCKED) & sleeps_throughout,
        )
        return take(rows | {"start": start, "end": end}, (start < end) & ~says_nothing)

    def add(self, rows: Columns) -> None:
        rows = self._clipped(rows | {"wake_up": self._add_wake_ups(rows)})
        is_sample = rows["state"] == State.SAMPLE
        rows["name"], sampled = self._state_ids[rows["state"]], rows["other"][is_sample]
        new = np.unique(sampled[self._name_ids[sampled] < 0])
        self._name_ids[new] = self._sink.name_ids(self._names[name] for name in new.tolist())
        rows["name"][is_sample] = self._name_ids[sampled]
        rows["kind"] = np.where(is_sample, Kind.FUNCTION, Kind.SCHED)

        has_taker = (rows["state"] == State.RUNNABLE) & (rows["other_is"] != Other.NONE)
        displaced = take(rows, has_taker)
        is_name = displaced["other_is"] == Other.NAME
        takers = self._takers.take(to_arrow(displaced["other"] + is_name * len(self._tracks)))
        args = pa.StructArray.from_arrays([to_arrow(displaced["cpu"]), takers], ["cpu", "taken_by"])
        self._add_spans(displaced, args)
        self._add_spans(take(rows, ~has_taker), None)

    def _add_spans(self, rows: Columns, args: pa.Array | None) -> None:
        if len(rows["start"]):
            self._sink.add_rows(
                "spans",
                args,
                track=self._tracks_of(rows["thread"]),
                start=rows["start"],
                dur=rows["end"] - rows["start"],
                name=rows["name"],
                kind=rows["kind"],
                correlation=np.where(rows["wake_up"], ENDED_BY_WAKE_UP, 0),
            )
