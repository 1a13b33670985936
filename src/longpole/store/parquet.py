"""Writes Parquet with an encoding chosen for each column, on a thread of its own."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_ROWS = 1 << 17
# Durations stay plain: DuckDB 1.3 cannot read integers that are split by byte.
_RISING = ("id", "start", "correlation")
_REPETITIVE = ("track", "depth", "name", "kind", "bytes", "operation", "stream")


def open_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    path.parent.mkdir(parents=True, exist_ok=True)
    encodings = {name: "DELTA_BINARY_PACKED" for name in _RISING if name in schema.names}
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=[name for name in _REPETITIVE if name in schema.names],
        column_encoding=encodings,
        write_statistics=[name for name in ("id", "start") if name in schema.names],
    )


def write_table(path: Path, table: pa.Table) -> None:
    with open_writer(path, table.schema) as writer:
        writer.write_table(table, ROW_GROUP_ROWS)


class Background:
    """Runs jobs in order, holding the caller back so that few wait in memory."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._waiting: deque[Future[None]] = deque()

    def run(self, job: Callable[[], None]) -> None:
        self._waiting.append(self._pool.submit(job))
        while len(self._waiting) > 2:
            self._waiting.popleft().result()

    def wait(self) -> None:
        while self._waiting:
            self._waiting.popleft().result()

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)
