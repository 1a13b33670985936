"""Builds the wait graph from a store's facts."""

import json
import resource
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from longpole import _core
from longpole.model.arrays import Column, Columns, Groups, take, to_table
from longpole.model.concurrency import read_ahead
from longpole.model.kinds import Kind, Role
from longpole.model.problems import Problems
from longpole.model.progress import Progress
from longpole.model.states import BLOCKED, RUNNABLE
from longpole.model.tables import UNKNOWN
from longpole.model.tracks import Clock
from longpole.model.units import duration
from longpole.store.manifest import Partition
from longpole.store.parquet import write_table
from longpole.store.store import Store
from longpole.store.totals import Totals
from longpole.waits import collectives, device_clocks
from longpole.waits.cpu_states import state_name, watched_threads, without_states
from longpole.waits.roles import (
    fold_numbered,
    gpu_unused_until,
    hides_syncs,
    queue_depth,
    roles_of,
    submitted_kinds,
)
from longpole.waits.stated import FIRST_STATEMENT, Stated, operations_used, stated_by
from longpole.waits.threads import scheduled_tracks, standings_of, thread_calls_of

LOOKAHEAD_ROWS = 1 << 17
"""How far past a call its GPU work is looked for, in spans of its process."""
_ALL_LOOKAHEAD_ROWS = 1 << 21
_LEAST_LOOKAHEAD_ROWS = 1 << 12
_LONG_AGO = -(2**60)
_SPARE_FILES = 256


@dataclass
class _Process:
    tracks: Column
    spans: list[Iterator[Columns]]
    operations: list[Iterator[Columns]]
    lookahead_rows: int
    queue_depth: int
    host_is_traced: bool
    hides_syncs: bool
    gpu_unused_until: int
    sched_end: int
    """When the scheduler's events stop."""
    stated: Stated


class _Linking:
    def __init__(self, totals: Totals, progress: Progress) -> None:
        self.store: Store = totals.store
        self.sums = without_states(self.store, totals.sums)
        self.roles = roles_of(totals.full_names, self.sums)
        self.problems = Problems()
        self.clocks = self.store.clocks()
        self.shifts = dict.fromkeys(self.clocks, 0)
        self.launching: set[int] = set()
        self._process_of = np.array([track.process for track in self.store.tracks], np.int32)
        self._operations = self.store.clocks("operations")
        self._operations_used = operations_used(self.store)
        self.thread_calls = thread_calls_of(self.store.names, self.sums)
        self._hides_syncs = hides_syncs(self.store.names)
        self._sched_end = int(self.sums["last_end"][self.sums["kind"] == Kind.SCHED].max(initial=0))
        self._gpu_unused_until = gpu_unused_until(self.store.names, self.roles, self.sums)
        self.pool = ThreadPoolExecutor(1)
        self._progress = progress
        self._spans, self._done = int(totals.sums["count"].sum()), 0

    def align_devices(self) -> None:
        for process in range(len(self.store.processes)):
            devices = [
                clock for clock in self.clocks if clock[0] == process and clock[1] is not None
            ]
            if not devices or (process, None) not in self.clocks:
                continue
            host = device_clocks.first_rows(self.store, self.clocks[process, None])
            for clock in devices:
                device = device_clocks.first_rows(self.store, self.clocks[clock])
                survey = device_clocks.survey(host, device, self.roles, self.store.tracks)
                self.launching |= survey.launching_tracks
                self.shifts[clock] = survey.shift
                detail = f"GPU {clock[1]} by {duration(survey.shift)}"
                self.problems.add("device_clock_shifted", survey.shift != 0, detail)

    def align_ranks(self) -> Columns:
        """Gives the matched collectives, on the aligned clocks."""
        kernels = collectives.find_collectives(self.store, self.roles, self.shifts)
        for process, shift in collectives.align_ranks(kernels).items():
            for column in ("start", "end"):
                kernels[column][kernels["process"] == process] += shift
            for clock in self.shifts:
                self.shifts[clock] += shift * (clock[0] == process)
            detail = f"rank {self.store.processes[process].rank} by {duration(shift)}"
            self.problems.add("rank_clock_shifted", detail=detail)
        world = max((process.world_size or 0 for process in self.store.processes), default=0)
        if (self.roles == Role.COLLECTIVE).any():
            present = len({process.rank for process in self.store.processes})
            self.problems.add("missing_ranks", max(world - present, 0))
        return collectives.match_collectives(kernels, self.store, self.problems)

    def check_ranks_overlap(self) -> None:
        tracks = self.sums["track"]
        shifts = np.array(self.track_shifts(), np.int64)[tracks]
        ranks = Groups(
            np.array([self.store.rank_of(t) for t in range(len(self.store.tracks))])[tracks]
        )
        starts, ends = (
            ranks.min(self.sums["first_start"] + shifts),
            ranks.max(self.sums["last_end"] + shifts),
        )
        self.problems.add(
            "disjoint_ranks", int((starts > ends.min(initial=np.iinfo(np.int64).max)).sum())
        )

    def process(self, process: int) -> _Process:
        share = _ALL_LOOKAHEAD_ROWS // len(self.store.processes)
        rows = min(max(share, _LEAST_LOOKAHEAD_ROWS), LOOKAHEAD_ROWS)
        sums = take(self.sums, self._process_of[self.sums["track"]] == process)
        calls = sums["kind"] == Kind.API
        host = (process, None)
        used = {
            clock: codes for clock, codes in self._operations_used.items() if clock[0] == process
        }
        return _Process(
            np.flatnonzero(self._process_of == process).astype(np.int32),
            [
                self._feed(partitions, self.shifts[clock], rows)
                for clock, partitions in self.clocks.items()
                if clock[0] == process
            ],
            [
                self._feed_operations(clock, rows)
                for clock in used
                if clock == host or max(used[clock]) >= FIRST_STATEMENT
            ],
            rows,
            queue_depth([self.store.names[name] for name in sums["name"][calls].tolist()]),
            bool(calls.any()),
            self._hides_syncs,
            (self._gpu_unused_until or _LONG_AGO) + self.shifts.get(host, 0),
            self._sched_end + self.shifts.get(host, 0),
            stated_by(set().union(*used.values()), sums, self.roles, self.thread_calls),
        )

    def _feed_operations(self, clock: Clock, lookahead: int) -> Iterator[Columns]:
        shift = self.shifts.get(clock, self.shifts.get((clock[0], None), 0))
        for batch in self._feed(self._operations[clock], shift, lookahead):
            yield batch if clock[1] is None else take(batch, batch["operation"] >= FIRST_STATEMENT)

    def _feed(self, partitions: list[Partition], shift: int, lookahead: int) -> Iterator[Columns]:
        batches = self.store.scan(partitions, batch_rows=max(lookahead // 4, 1))
        for batch in read_ahead(batches, self.pool):
            self._done += len(batch.get("id", ()))
            self._progress("Linking", self._done, self._spans)
            yield batch | {"start": batch["start"] + shift} if shift else batch

    def track_shifts(self) -> list[int]:
        return [
            self.shifts.get((t.process, t.device), self.shifts.get((t.process, None), 0))
            for t in self.store.tracks
        ]


def _allow_open_files(count: int) -> None:
    """All ranks are read side by side, and the usual soft limit is only 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + _SPARE_FILES
    if soft != resource.RLIM_INFINITY and soft < wanted:
        most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def write_graph(totals: Totals, folder: Path, progress: Progress) -> None:
    linking = _Linking(totals, progress)
    store, sums = linking.store, linking.sums
    linking.align_devices()
    matched = linking.align_ranks()
    linking.check_ranks_overlap()
    path_names, folded_names = fold_numbered(store.names, sums)
    tracks = store.tracks
    processes = [linking.process(process) for process in range(len(store.processes))]
    with_handoffs = {number for number, each in enumerate(processes) if each.stated.handoffs}
    rules = {
        "roles": linking.roles,
        "path_names": path_names,
        "submits": submitted_kinds(store.names, linking.roles),
        "thread_calls": linking.thread_calls,
        "types": np.array([track.type for track in tracks], np.uint8),
        "standings": standings_of(store, sums, linking.roles, linking.launching, with_handoffs),
        "devices": np.array([track.device or 0 for track in tracks], np.int32),
        "streams": np.array([UNKNOWN if t.stream is None else t.stream for t in tracks], np.int64),
        "default_streams": np.array([track.default_stream for track in tracks], np.uint8),
        "scheduled": scheduled_tracks(store, sums).astype(np.uint8),
        "watched": watched_threads(store, totals.sums),
        "blocked_name": state_name(store, totals.sums, BLOCKED),
        "runnable_name": state_name(store, totals.sums, RUNNABLE),
    }
    _allow_open_files(sum(len(each.spans) + len(each.operations) for each in processes))
    with linking.pool:
        linked = _core.link(str(folder / "tape"), rules, processes, matched)
    linking.problems.add_counts(linked["problems"])

    write_table(folder / "blocks.parquet", to_table(linked["blocks"]))
    write_table(folder / "contexts.parquet", to_table(linked["contexts"]))
    write_table(folder / "collectives.parquet", to_table(matched))
    write_table(folder / "names.parquet", to_table({"role": linking.roles, "path": path_names}))
    description = {
        "slots": linked["slots"],
        "refuted": linked["refuted"].tolist(),
        "last_spans": linked["last_spans"].tolist(),
        "typical_lags": linked["typical_lags"].tolist(),
        "track_shifts": linking.track_shifts(),
        "folded_names": folded_names,
    }
    (folder / "graph.json").write_text(json.dumps(description))
    problems = [asdict(problem) for problem in linking.problems.to_list()]
    # A bare `[]` would pass for an empty Chrome trace, should the store lose its manifest.
    (folder / "problems.json").write_text(json.dumps({"problems": problems}))
