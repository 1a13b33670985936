"""Links processes onto tapes, each by itself and several at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from longpole import _core
from longpole.model.arrays import Column, Columns, take
from longpole.model.concurrency import WORKERS, read_ahead, threads
from longpole.model.kinds import Kind, Operation, TrackType
from longpole.model.progress import Progress
from longpole.model.tracks import Clock
from longpole.store.manifest import Partition
from longpole.store.store import Store
from longpole.waits import packed
from longpole.waits.alignment import Alignment
from longpole.waits.roles import queue_depth
from longpole.waits.rules import Rules
from longpole.waits.stated import FIRST_STATEMENT, Stated, operations_used, stated_by

if TYPE_CHECKING:
    from longpole._core import _Linked

LOOKAHEAD_ROWS = 1 << 17
"""How far past a call its GPU work is looked for, in spans of its process."""
_TAPE_LOOKAHEAD_ROWS = 1 << 21
_LEAST_LOOKAHEAD_ROWS = 1 << 12
_MOST_BATCH_ROWS = 1 << 15
# A replay holds a block of every tape.
_POINTS_HELD, _LEAST_BLOCK_POINTS = 1 << 19, 256
_WAKE_UPS = {Operation.WAKE_IN, Operation.WAKE_OUT}
_SHARD_BYTES = 96 << 20
_FLOWS = {Operation.FLOW_IN, Operation.FLOW_OUT}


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
    stated: Stated
    parties: Columns


@dataclass
class Linked:
    shards: list["_Linked"]
    """Shard N's tapes are in the files `tape-N` and `packed-N`."""
    tape_of: Column
    """By process, or -1."""
    typical_lags: dict[int, Column]
    context_counts: dict[int, tuple[int, int]]
    """By a tape's first process: its shard, and the call paths that the shard had after it."""
    long_clocks: list[Clock]


def _by_process(process_of_row: Column, processes: int) -> list[Column]:
    order = np.argsort(process_of_row, kind="stable")
    return np.split(order, np.searchsorted(process_of_row[order], np.arange(1, processes)))


class Linking:
    def __init__(
        self,
        store: Store,
        rules: Rules,
        alignment: Alignment,
        parties_of: Callable[[int], Columns],
        progress: Progress,
    ) -> None:
        self._store, self._rules, self._alignment = store, rules, alignment
        self._parties_of, self._progress = parties_of, progress
        self._partitions = {table: store.clocks(table) for table in ("spans", "operations")}
        self._clocks: dict[int, list[Clock]] = {}
        for clock in self._partitions["spans"]:
            self._clocks.setdefault(clock[0], []).append(clock)
        self._used: dict[int, dict[Clock, set[int]]] = {}
        for clock, codes in operations_used(store).items():
            self._used.setdefault(clock[0], {})[clock] = codes
        process_of = np.array([track.process for track in store.tracks], np.int32)
        self._tracks = _by_process(process_of, len(store.processes))
        self._sum_rows = _by_process(process_of[rules.sums["track"]], len(store.processes))
        self._stated = {
            process: stated_by(
                self._operations_of(process),
                self._sums_of(process),
                rules.roles,
                rules.thread_calls,
            )
            for process in self._clocks
        }
        self._sizes: Counter[int] = Counter()
        for (process, _), partitions in self._partitions["spans"].items():
            self._sizes[process] += sum(partition.rows for partition in partitions)
        self._done, self._all, self._is_stopped = 0, self._sizes.total(), False
        self._reading: ThreadPoolExecutor | None = None

    def run(self, folder: Path) -> Linked:
        """Links the processes whose spans are in the store."""
        tapes = self._tapes()
        linked = Linked(
            [],
            np.full(len(self._store.processes), -1, np.int32),
            {},
            {},
            packed.long_clocks(self._store),
        )
        for number, processes in enumerate(tapes):
            linked.tape_of[processes] = number
        with_handoffs = {process for process, stated in self._stated.items() if stated.handoffs}
        rules = self._rules.for_linker(self._store, with_handoffs)
        block_points = max(_POINTS_HELD // max(len(tapes), 1), _LEAST_BLOCK_POINTS)
        plain_points = min(block_points, _core.PAGE_POINTS)
        long = {clock: number for number, clock in enumerate(linked.long_clocks)}
        clock_of = np.array([long.get(track.clock, -1) for track in self._store.tracks], np.int32)
        packed_tapes = {linked.tape_of[process] for process, _ in long}
        first, *others = self._shares(tapes)

        def write_shard(shard: int, numbers: Sequence[int]) -> "_Linked":
            with packed.Packer(folder / f"packed-{shard}") as packer:
                scribe = _core.Scribe(str(folder / f"tape-{shard}"), rules, clock_of, packer.keep)
                for number in numbers:
                    own = tapes[number]
                    inputs = [self._input(process, len(own)) for process in own]
                    points = block_points if number in packed_tapes else plain_points
                    lags = scribe.link(number, points, inputs)
                    linked.typical_lags.update(zip(own, lags.reshape(len(own), -1), strict=True))
                    linked.context_counts[own[0]] = shard, scribe.count_contexts()
                finished = scribe.finish()
                packer.place(finished["blocks"])
            return finished

        with ThreadPoolExecutor(threads(_SHARD_BYTES)) as pool:
            self._reading = None if others else pool
            try:
                rest = [pool.submit(write_shard, n, own) for n, own in enumerate(others, 1)]
                linked.shards = [write_shard(0, first), *(each.result() for each in rest)]
            finally:
                self._is_stopped = True
        return linked

    def _sums_of(self, process: int) -> Columns:
        return take(self._rules.sums, self._sum_rows[process])

    def _operations_of(self, process: int) -> set[int]:
        return set().union(*self._used.get(process, {}).values())

    def _tapes(self) -> list[list[int]]:
        """Processes share one if wake-ups on a host, flows in a file, or a GPU may tie them."""
        firsts = {process: process for process in self._clocks}
        tied: dict[object, int] = {}

        def first(process: int) -> int:
            while firsts[process] != process:
                process = firsts[process]
            return process

        for process in sorted(self._clocks):
            own, operations = self._store.processes[process], self._operations_of(process)
            has_flows = bool(operations & _FLOWS) and not self._stated[process].handoffs
            gpus = (self._rules.shared_gpus.get(clock) for clock in self._clocks[process])
            ties: list[object] = [gpu for gpu in gpus if gpu is not None]
            ties += [("host", own.host)] * bool(operations & _WAKE_UPS)
            ties += [("file", own.source)] * has_flows
            for tie in ties:
                earlier, later = sorted((first(process), first(tied.setdefault(tie, process))))
                firsts[later] = earlier
        tapes: dict[int, list[int]] = {}
        for process in sorted(self._clocks):
            tapes.setdefault(first(process), []).append(process)
        return list(tapes.values())

    def _shares(self, tapes: list[list[int]]) -> list[list[int]]:
        """Runs of tapes of about equal size, so that call paths are numbered as by one worker."""
        sizes = np.array([sum(self._sizes[p] for p in tape) for tape in tapes], np.int64)
        workers = (np.cumsum(sizes) - sizes // 2) * WORKERS // (self._all + 1)
        runs = np.split(np.arange(len(tapes)), np.flatnonzero(np.diff(workers)) + 1)
        return [run.tolist() for run in runs]

    def _input(self, process: int, on_its_tape: int) -> _Process:
        share = min(max(_TAPE_LOOKAHEAD_ROWS // on_its_tape, _LEAST_LOOKAHEAD_ROWS), LOOKAHEAD_ROWS)
        batch_rows = max(min(share // 4, _MOST_BATCH_ROWS), 1)
        tracks = self._tracks[process]
        # A lone thread has nothing to look ahead for, and its rows then stay in the cache.
        if sum(self._store.tracks[t].type is not TrackType.COUNTER for t in tracks.tolist()) == 1:
            share = min(share, _LEAST_LOOKAHEAD_ROWS // 4)
        sums, rules = self._sums_of(process), self._rules
        calls = sums["kind"] == Kind.API
        times = np.array([rules.gpu_unused_until, rules.sched_end], np.int64)
        gpu_unused_until, sched_end = self._alignment.apply(process, times).tolist()
        return _Process(
            tracks.astype(np.int32),
            [self._feed("spans", clock, batch_rows) for clock in self._clocks[process]],
            [
                self._feed("operations", clock, batch_rows)
                for clock, codes in self._used.get(process, {}).items()
                if clock[1] is None or max(codes) >= FIRST_STATEMENT
            ],
            share,
            queue_depth([self._store.names[name] for name in sums["name"][calls].tolist()]),
            bool(calls.any()),
            rules.hides_syncs,
            gpu_unused_until,
            sched_end,
            self._stated[process],
            self._parties_of(process),
        )

    def _feed(self, table: str, clock: Clock, batch_rows: int) -> Iterator[Columns]:
        partitions: list[Partition] = self._partitions[table][clock]
        batches = self._store.scan(partitions, batch_rows=batch_rows, holds_no_file=True)
        shift = self._rules.device_shifts.get(clock, 0)
        for batch in read_ahead(batches, self._reading) if self._reading else batches:
            if self._is_stopped:
                raise InterruptedError
            self._done += len(batch.get("id", ()))
            self._progress("Linking", self._done, self._all)
            if table == "operations" and clock[1] is not None:
                batch = take(batch, batch["operation"] >= FIRST_STATEMENT)
            yield self._alignment.of_rows(clock[0], shift, batch)
