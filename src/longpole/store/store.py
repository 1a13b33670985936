"""Reads a store's facts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from longpole.model.errors import LongpoleError
from longpole.store.manifest import MANIFEST, UNFINISHED, Manifest, Partition

if TYPE_CHECKING:
    import pyarrow as pa

    from longpole.model.arrays import Columns

_BATCH_ROWS = 1 << 16


def is_store(path: Path) -> bool:
    if (path / UNFINISHED).exists():
        cause = "is a store whose import is still running or was cut short"
        raise LongpoleError(path, cause, "Import the trace again")
    return (path / MANIFEST).exists()


def read_batches(
    path: Path, columns: Sequence[str] | None = None, batch_rows: int = _BATCH_ROWS
) -> Iterator["pa.RecordBatch"]:
    # Late, so that an answer that is already derived needs no Arrow.
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield from file.iter_batches(batch_rows, columns=columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        cause = f"is missing or damaged ({error})"
        raise LongpoleError(path, cause, "Import the trace again") from error


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = Manifest.read(folder)
        self.processes = self.manifest.processes
        self.tracks = self.manifest.tracks

    @cached_property
    def names(self) -> list[str]:
        batches = read_batches(self.folder / "names.parquet", ["text"])
        return [text for batch in batches for text in batch.column(0).to_pylist()]

    def rank_of(self, track: int) -> int:
        return self.processes[self.tracks[track].process].rank or 0

    def clocks(self, table: str = "spans") -> dict[tuple[int, int | None], list[Partition]]:
        """A table's partitions in order of time, by process and device (None for the host)."""
        clocks: dict[tuple[int, int | None], list[Partition]] = {}
        for partition in self.manifest.partitions:
            if partition.table == table:
                clocks.setdefault((partition.process, partition.device), []).append(partition)
        return clocks

    def scan(
        self,
        partitions: Iterable[Partition],
        columns: Sequence[str] | None = None,
        batch_rows: int = _BATCH_ROWS,
    ) -> Iterator["Columns"]:
        from longpole.model.arrays import to_columns

        for partition in partitions:
            yield from map(
                to_columns, read_batches(self.folder / partition.path, columns, batch_rows)
            )
