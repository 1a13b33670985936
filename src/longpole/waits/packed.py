"""Keeps the packed blocks of long tapes, and fetches the spans that they take their times from."""

import threading
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from pathlib import Path
from types import TracebackType

import numpy as np
import pyarrow as pa

from longpole.model import memory
from longpole.model.arrays import Column, Columns, take
from longpole.model.concurrency import WORKERS, meanwhile
from longpole.model.tracks import Clock
from longpole.store.fact_reader import read_row_groups
from longpole.store.manifest import Partition
from longpole.store.store import Store, damage
from longpole.waits.alignment import Alignment

LEAST_ROWS = 1 << 19
"""Of a clock, for its tape to be packed. Shorter tapes are small anyway, and open sooner plain."""
_MOST_CLOCKS, _FILES_A_WALKER = 16, 2
_MOST_WALKERS, _WALKER_BYTES_A_CLOCK = min(WORKERS, 4), 48 << 20
_BLOCKS_QUEUED = 4
_CHECKSUM_BYTES = 4
_COLUMNS = ("id", "start", "dur")
_RANGE = ("clock", "first", "count")
_Block = tuple[Column, list[list[Columns]]]
"""Its bytes, and the pieces of each of its row ranges."""


def long_clocks(store: Store) -> list[Clock]:
    """Those that packed blocks refer to, by number. A sweep holds some files of each."""
    rows = {clock: sum(each.rows for each in own) for clock, own in store.clocks().items()}
    longest = sorted(rows, key=lambda clock: -rows[clock])[:_MOST_CLOCKS]
    return [clock for clock in longest if rows[clock] >= LEAST_ROWS]


def _checksum(packed: bytes | memoryview) -> bytes:
    return zlib.crc32(packed).to_bytes(_CHECKSUM_BYTES, "little")


class Packer:
    """Compresses a shard's blocks on another thread. Each is its row ranges, bytes and CRC."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._pool = ThreadPoolExecutor(1)
        self._queued: deque[Future[int]] = deque()
        self._sizes: list[int] = []

    def __enter__(self) -> "Packer":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._file.close()

    def keep(self, sections: Sequence[bytes], ranges: Columns) -> None:
        self._queued.append(self._pool.submit(self._write, sections, ranges))
        if len(self._queued) > _BLOCKS_QUEUED:
            self._sizes.append(self._queued.popleft().result())

    def place(self, blocks: Columns) -> None:
        """Fills in where the packed ones lie."""
        sizes = np.array(self._sizes + [each.result() for each in self._queued], np.int64)
        is_packed = blocks["packed_bytes"] != 0
        blocks["packed_bytes"][is_packed] = sizes
        blocks["offset"][is_packed] = np.cumsum(sizes) - sizes

    def _write(self, sections: Sequence[bytes], ranges: Columns) -> int:
        head = np.concatenate([[len(ranges["clock"])], *(ranges[name] for name in _RANGE)])
        codec = pa.Codec("zstd", 1)
        packed = b"".join([head.astype(np.int64).tobytes(), *map(codec.compress, sections)])
        return self._file.write(packed) + self._file.write(_checksum(packed))


class _ClockRows:
    """One clock's spans by number, for any thread."""

    def __init__(
        self,
        store: Store,
        partitions: Sequence[Partition],
        alignment: Alignment,
        shift: int,
        most_held: int,
    ) -> None:
        self._store, self._partitions = store, partitions
        self._alignment, self._shift, self._most_held = alignment, shift, most_held
        self._firsts = [0, *accumulate(partition.rows for partition in partitions)]
        self._held: dict[int, tuple[threading.Lock, list[Columns]]] = {}
        self._lock = threading.Lock()

    def rows(self, first: int, count: int) -> list[Columns]:
        files = range(
            bisect_right(self._firsts, first) - 1, bisect_right(self._firsts, first + count - 1)
        )
        pieces = []
        for file in files:
            at = first - self._firsts[file]
            for group in self._file(file):
                if -count < at < len(group["id"]):
                    pieces.append(take(group, slice(max(at, 0), at + count)))
                at -= len(group["id"])
        return pieces

    def _file(self, file: int) -> list[Columns]:
        with self._lock:
            reading, groups = self._held[file] = self._held.pop(file, (threading.Lock(), []))
            while len(self._held) > self._most_held:
                del self._held[next(iter(self._held))]
        with reading:
            if not groups:
                partition = self._partitions[file]
                stored = read_row_groups(self._store.folder / partition.path, _COLUMNS)
                align = partial(self._alignment.of_rows, partition.process, self._shift)
                groups += list(map(align, stored))
        return groups


class Unpacker:
    def __init__(
        self,
        store: Store,
        clocks: Sequence[Clock],
        alignment: Alignment,
        shifts: Mapping[Clock, int],
    ) -> None:
        partitions = store.clocks() if clocks else {}
        self.walkers = memory.fitting(_MOST_WALKERS, _WALKER_BYTES_A_CLOCK * max(len(clocks), 1))
        """Threads that may share the walk of a long tape."""
        held = _FILES_A_WALKER * max(self.walkers, 2)
        self._clocks = [
            _ClockRows(store, partitions[c], alignment, shifts.get(c, 0), held) for c in clocks
        ]

    def fetch(self, path: Path, offset: int, packed_bytes: int, size: int) -> Future[_Block]:
        return meanwhile(lambda: self._unpack(path, offset, packed_bytes, size))

    def _unpack(self, path: Path, offset: int, packed_bytes: int, size: int) -> _Block:
        try:
            with path.open("rb") as file:
                file.seek(offset)
                whole = memoryview(file.read(packed_bytes))
            packed = whole[:-_CHECKSUM_BYTES]
            # Decoding trusts these bytes, slots and all.
            if _checksum(packed) != whole[-_CHECKSUM_BYTES:]:
                raise ValueError("a block is not as it was written")
            head = np.frombuffer(
                packed, np.int64, 1 + len(_RANGE) * int.from_bytes(packed[:8], "little")
            )
            content = pa.Codec("zstd").decompress(packed[head.nbytes :], size)
            ranges = head[1:].reshape(len(_RANGE), -1).T.tolist()
            rows = [self._clocks[clock].rows(first, count) for clock, first, count in ranges]
        except (OSError, ValueError, LookupError, OverflowError) as error:
            raise damage(path, error) from error
        return np.frombuffer(content, np.uint8), rows
