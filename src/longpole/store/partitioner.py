"""Splits rows that come in order of time into files by process and clock."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import TypeAlias

import numpy as np

from longpole.model.arrays import Column, Columns, concatenate, take, to_table
from longpole.store.manifest import Partition
from longpole.store.parquet import Background, write_table

PARTITION_ROWS = 1 << 18
_MOST_BUFFERED_ROWS = 1 << 21

Clock: TypeAlias = tuple[int, int | None]
"""A process, and one of its devices or None for its host."""


class Partitioner:
    def __init__(
        self, folder: Path, table: str, clocks: list[Clock], background: Background
    ) -> None:
        self.partitions: list[Partition] = []
        self._folder = folder
        self._table = table
        self._clocks = clocks
        self._background = background
        self._batches: defaultdict[int, list[Columns]] = defaultdict(list)
        self._rows: Counter[int] = Counter()
        self._files: Counter[int] = Counter()

    def add(self, rows: Columns, clock_of_row: Column) -> None:
        """Rows whose clock is negative are left out."""
        for clock in np.flatnonzero(np.bincount(clock_of_row + 1)[1:]).tolist():
            chosen = np.flatnonzero(clock_of_row == clock)
            self._batches[clock].append(take(rows, chosen))
            self._rows[clock] += len(chosen)
            if self._rows[clock] >= PARTITION_ROWS:
                self._write(clock)
        while self._rows.total() > _MOST_BUFFERED_ROWS:
            self._write(self._rows.most_common(1)[0][0])

    def finish(self) -> list[Partition]:
        for clock in sorted(self._batches):
            self._write(clock)
        return self.partitions

    def _write(self, clock: int) -> None:
        rows = concatenate(self._batches.pop(clock))
        process, device = self._clocks[clock]
        stem = "host" if device is None else f"gpu{device}"
        path = f"{self._table}/process-{process}/{stem}-{self._files[clock]:06}.parquet"
        self._files[clock] += 1
        last_end = int((rows["start"] + rows.get("dur", 0)).max())
        count, first_start = self._rows.pop(clock), int(rows["start"][0])
        self.partitions.append(
            Partition(self._table, path, process, device, count, first_start, last_end)
        )
        self._background.run(lambda: write_table(self._folder / path, to_table(rows)))
