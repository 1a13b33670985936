"""What a reader writes to. One sink takes one source, in batches and in any order of time."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import pyarrow as pa
from numpy.typing import ArrayLike

from longpole._core import Collector
from longpole.model.arrays import Column
from longpole.model.problems import Problems
from longpole.model.tracks import Process, Track


class Sink(Protocol):
    problems: Problems
    scratch: Path
    """A folder for temporary files, removed after the import."""
    collector: Collector
    """Where native readers put their rows."""
    events: int
    """Records in the source; the reader counts them."""
    time_base: int
    """Added to every time; it may be set last."""

    def add_process(self, process: Process) -> int: ...

    def add_track(self, track: Track) -> int:
        """Numbers tracks from 0. A native reader adds them last, in the order of its numbers."""

    def name_ids(self, names: Iterable[str]) -> Column: ...

    def add_rows(self, table: str, args: pa.Array | None = None, **columns: ArrayLike) -> None:
        """Appends to a table of `model.tables`, all but its `id` and `depth`.

        A scalar stands for a whole column. Columns left out are 0, or UNKNOWN for the streams
        and events of operations. `args` holds a JSON object, or null, for each span or instant.
        Spans with no time or an impossible duration are dropped and reported here.
        """

    def add_args(self, ids: Column, args: pa.Array) -> None:
        """Stores the arguments of rows that went straight to the collector."""

    def advance(self, input_bytes: int) -> None:
        """Reports progress, in bytes of the source's files as they lie on disk."""
