"""The sink that a reader fills with one source."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from longpole import _core
from longpole.model.arrays import Column, to_arrow
from longpole.model.problems import Problems
from longpole.model.tables import SCHEMAS
from longpole.model.tracks import Process, Track
from longpole.store.parquet import Background, open_writer

ARGS_SCHEMA = pa.schema([("id", pa.int64()), ("args", pa.large_string())])
SORT_BUFFER_BYTES = 128 << 20
_ARGS_GROUP_BYTES = 8 << 20


class Intake:
    def __init__(
        self,
        names: _core.Names,
        first_id: int,
        scratch: Path,
        background: Background,
        advance: Callable[[int], None],
    ) -> None:
        self.problems = Problems()
        self.scratch = scratch
        self.collector = _core.Collector(names, str(scratch), SORT_BUFFER_BYTES, first_id)
        self.events = 0
        self.time_base = 0
        self.processes: list[Process] = []
        self.tracks: list[Track] = []
        self._names = names
        self._background = background
        self._advance = advance
        self._args: list[pa.RecordBatch] = []
        self._args_bytes = 0
        self._args_writer: pq.ParquetWriter | None = None

    def add_process(self, process: Process) -> int:
        self.processes.append(process)
        return len(self.processes) - 1

    def add_track(self, track: Track) -> int:
        self.tracks.append(track)
        return len(self.tracks) - 1

    def name_ids(self, names: Iterable[str]) -> Column:
        texts = (name.encode(errors="replace").decode() for name in names)
        return np.fromiter(map(self._names.id, texts), np.int32)

    def add_rows(self, table: str, args: pa.Array | None = None, **columns: ArrayLike) -> None:
        schema = SCHEMAS[table]
        shaped = np.broadcast_arrays(*(np.atleast_1d(column) for column in columns.values()))
        rows = {
            name: np.ascontiguousarray(column, schema[name])
            for name, column in zip(columns, shaped, strict=True)
        }
        if "id" in schema:
            first = self.collector.reserve_ids(len(shaped[0]))
            rows["id"] = np.arange(first, first + len(shaped[0]))
        getattr(self.collector, f"add_{table}")(rows)
        if args is not None:
            self.add_args(rows["id"], args.cast(pa.large_string()))

    def add_args(self, ids: Column, args: pa.Array) -> None:
        if len(ids):
            self._args.append(pa.RecordBatch.from_arrays([to_arrow(ids), args], schema=ARGS_SCHEMA))
            self._args_bytes += args.get_total_buffer_size()
        if self._args_bytes >= _ARGS_GROUP_BYTES:
            self._flush_args()

    def advance(self, input_bytes: int) -> None:
        self._advance(input_bytes)

    def finish_args(self) -> Path | None:
        """Gives the finished file of arguments, in the scratch folder, if there were any."""
        self._flush_args()
        self._background.wait()
        if self._args_writer is None:
            return None
        self._args_writer.close()
        return self.scratch / "args.parquet"

    def _flush_args(self) -> None:
        if not self._args:
            return
        if self._args_writer is None:
            self._args_writer = open_writer(self.scratch / "args.parquet", ARGS_SCHEMA)
        writer, table = self._args_writer, pa.Table.from_batches(self._args)
        self._background.run(lambda: writer.write_table(table))
        self._args, self._args_bytes = [], 0
