"""The C++ hot loops. Tables cross as dictionaries of NumPy columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, TypeAlias, TypedDict

from numpy.typing import NDArray

from longpole._core import checkpoints as checkpoints
from longpole._core import chrome as chrome
from longpole._core import chrome_out as chrome_out
from longpole._core import cluster as cluster
from longpole._core import ctf as ctf
from longpole._core import ctf_out as ctf_out
from longpole._core import delays as delays
from longpole._core import otf2 as otf2
from longpole._core import perfetto as perfetto
from longpole._core import rocprof as rocprof
from longpole._core import sqlite as sqlite
from longpole._core import xla as xla
from longpole._core import zoom as zoom

_Column: TypeAlias = NDArray[Any]
_Columns: TypeAlias = dict[str, _Column]

def demangle(symbol: str, /) -> str: ...

class Names:
    def id(self, text: str, /) -> int: ...
    def texts(self) -> list[str]: ...

class Spill:
    def __init__(self, path: str, /) -> None: ...

class Lane:
    def flush(self) -> None: ...
    def renumber(
        self, tracks: _Column | None, names: _Column | None, communicators: _Column | None = None
    ) -> None:
        """Takes the sink's int32 number for each of the lane's own; a track may be given -1."""

class Collector:
    def __init__(self, names: Names, spill: Spill, block_rows: int, first_id: int, /) -> None: ...
    def new_lane(self) -> Lane: ...
    def next_id(self) -> int: ...
    def reserve_ids(self, count: int, /) -> int: ...
    def problems(self) -> dict[str, int]: ...
    def add_spans(self, rows: Mapping[str, _Column], /) -> None: ...
    def add_operations(self, rows: Mapping[str, _Column], /) -> None: ...
    def add_instants(self, rows: Mapping[str, _Column], /) -> None: ...
    def add_counters(self, rows: Mapping[str, _Column], /) -> None: ...
    def add_messages(self, rows: Mapping[str, _Column], /) -> None: ...
    def close(self, tracks: int, /) -> _Columns: ...
    def correct(self, start: int, length: int, gain: int, /) -> None: ...
    def place(self, tracks: _Column, communicators: _Column, shift: int, /) -> None: ...

class ColumnBuffer:
    @property
    def rows(self) -> int: ...
    @property
    def first_start(self) -> int: ...
    @property
    def last_end(self) -> int: ...
    def set_spans(self, rows: Mapping[str, _Column], /) -> None: ...
    def column(self, field: int, /) -> tuple[_Column, int, int]:
        """Gives a view that lasts until the next fill, and the least and most value."""

def range_above(floor: int, values: _Column, /) -> tuple[int, int]:
    """The least and the most of the values above `floor`; the first is greater if none is."""

def encode_deltas(bits: _Column, in_whole_bytes: bool, /) -> _Column:
    """Gives a page's body, which lasts until the thread next encodes one."""

def encode_offsets(bits: _Column, least: int, most: int, /) -> _Column:
    """The same, for a dictionary of every number from `least` to `most`."""

def encode_ranks(bits: _Column, least: int, most: int, /) -> tuple[_Column, _Column]:
    """Gives the values that occur and the body, or nothing in either if few repeat."""

class Drain:
    @staticmethod
    def of(table: str, /) -> Drain: ...
    def add(self, source: Collector, track: int, /) -> int: ...
    def fill(self, buffer: ColumnBuffer, rows: int, first_id: int, /) -> None: ...

class Totals:
    def __init__(self, track_types: _Column, /) -> None: ...
    def add(self, spans: ColumnBuffer, /) -> None:
        """Also sets their depths."""
    def end_clock(self) -> int: ...
    def crossed(self) -> int: ...
    def totals(self) -> _Columns: ...
    def by_name(self) -> _Columns: ...
    def by_track(self) -> _Columns: ...

class GroupDecoder:
    """Takes each column's plain width, dictionary and pages: their encoding, values and bytes."""

    def __init__(
        self, chunks: Sequence[tuple[int, _Column, Sequence[tuple[int, int, _Column]]]], /
    ) -> None: ...
    def read(self, rows: int, item_sizes: Sequence[int], /) -> list[_Column]:
        """The bytes of each column's next values."""

class _Stated(Protocol):
    waits: bool
    full_queues: bool
    handoffs: bool

class _Process(Protocol):
    tracks: _Column
    spans: list[Iterator[_Columns]]
    operations: list[Iterator[_Columns]]
    lookahead_rows: int
    queue_depth: int
    host_is_traced: bool
    hides_syncs: bool
    gpu_unused_until: int
    sched_end: int
    parties: _Columns
    @property
    def stated(self) -> _Stated: ...

class _Linked(TypedDict):
    blocks: _Columns
    contexts: _Columns
    refuted: _Column
    last_spans: _Column
    slots: int
    problems: dict[str, int]

PAGE_POINTS: int
"""Blocks of more points are packed."""

class Scribe:
    """Writes a shard: a file of tapes."""

    def __init__(
        self,
        path: str,
        rules: dict[str, object],
        clock_of_track: _Column,
        keep_packed: Callable[[list[bytes], _Columns], None],
        /,
    ) -> None: ...
    def link(self, tape: int, block_points: int, processes: Sequence[_Process], /) -> _Column:
        """Gives each process's typical lags."""
    def count_contexts(self) -> int: ...
    def finish(self) -> _Linked: ...

def encode_thrift(struct: Mapping[int, object], /) -> bytes: ...
def decode_thrift(content: bytes, at: int, /) -> tuple[dict[int, Any], int]: ...
def merge_contexts(shards: list[_Columns], /) -> tuple[_Columns, list[_Column]]:
    """Gives one tree, and the numbers in it of each shard's contexts."""

def gather_parties(
    process: int, calls: _Columns, follows: _Column, steps: _Columns, mpi_calls: _Column, /
) -> _Columns: ...

class _Roster(Protocol):
    @property
    def rank_of(self) -> _Column: ...
    @property
    def began(self) -> _Column: ...
    @property
    def members(self) -> list[_Column]: ...

class PartyFile:
    def __init__(self, path: str, /) -> None: ...
    def append(self, parties: _Columns, /) -> None: ...
    def read(self, first: int, count: int, /) -> _Columns: ...
    def change(self, rows: _Column, columns: _Columns, /) -> None: ...
    def match(self, roster: _Roster, is_cut: bool, /) -> tuple[int, int, int, int]:
        """Counts numbers given, unmatched messages and collectives, and backward matches."""
    def settle(self, roster: _Roster, /) -> dict[str, int]: ...

class _Changes(Protocol):
    class_of: _Column
    first_class_of: _Column
    factors: _Column
    released: _Column
    balanced: _Column
    edited: _Column

class _Window(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def last_spans(self) -> _Column: ...

_Fetch: TypeAlias = Callable[[int, int, int], Future[tuple[_Column, list[list[_Columns]]]]]

class Graph:
    def __init__(
        self,
        shards: Sequence[tuple[str, _Fetch, _Column, _Column, int]],
        blocks: _Columns,
        process_of_track: _Column,
        tape_of_process: _Column,
        typical_lags: _Column,
        slots: int,
        contexts: int,
        blocks_ahead: int,
        walkers: int,
        /,
    ) -> None: ...
    def points_read(self) -> int:
        """By all sweeps so far."""
    def points_in(self, start: int, end: int, /) -> int:
        """In the blocks that touch a stretch of time."""
    def has_inferred(self, start: int, end: int, /) -> bool:
        """Whether any edge in those blocks is."""
    def walk(self, window: _Window, side: int, most_legs: int, /) -> tuple[_Columns, _Columns, int]:
        """Gives the path's charges, its legs, and its time that rests on inferred edges."""
    def list_path(self, window: _Window, take: Callable[[_Columns], None], /) -> None:
        """Hands over the path's pieces a batch at a time, latest first."""
    def walk_replayed(self, replay: Replay, /) -> _Columns:
        """Gives the charges of its first scenario's path."""
    def thread_waits(self, start: int, end: int, /) -> _Columns: ...
    def blocked_time(self, start: int, end: int, reach: int, /) -> _Columns:
        """Gives the time for which each context waited for the GPU, by what it waited for."""
    def device_use(
        self, start: int, end: int, device_of_track: _Column, /
    ) -> tuple[_Column, _Column, _Column]:
        """Gives the time by device and state, and the GPU time and count by context."""

class Replay:
    def __init__(
        self,
        graph: Graph,
        window: _Window,
        scenarios: int,
        with_inferred: bool,
        phases: _Columns,
        keeps_path: bool,
        /,
    ) -> None: ...
    def advance(self, until: int, changes: _Changes, /) -> None: ...
    def end_shifts(self) -> _Column: ...

class SlackSweep:
    def __init__(self, graph: Graph, window: _Window, /) -> None: ...
    def next(self) -> _Columns: ...

class EdgeSweep:
    def __init__(self, graph: Graph, /) -> None: ...
    def next(self) -> _Columns: ...
