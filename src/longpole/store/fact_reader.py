"""Reads the Parquet that `fact_file` writes, faster than Arrow does. Arrow reads any other."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from longpole import _core
from longpole.model.arrays import Column, Columns, to_columns
from longpole.store import thrift
from longpole.store.store import damage, read_batches

# The numbers are those of parquet.thrift.
_MAGIC, _WRITER = b"PAR1", b"longpole version"
_DTYPES: dict[tuple[int, int | None], np.dtype[Any]] = {
    (1, 11): np.dtype("uint8"),
    (1, None): np.dtype("int32"),
    (2, None): np.dtype("int64"),
    (5, None): np.dtype("float64"),
}
_ZSTD, _DICTIONARY_PAGE = 6, 2
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, MemoryError)


class _Group(NamedTuple):
    rows: int
    chunks: list[Any]
    """The footer's description of each chosen column."""


class _File:
    def __init__(self, path: Path, columns: Sequence[str] | None) -> None:
        """`is_ours` says whether it can be read here. It is open only while a method runs."""
        self._path = path
        with path.open("rb", buffering=0) as file:
            file.seek(-8, 2)
            tail = file.read(8)
            file.seek(-8 - int.from_bytes(tail[:4], "little"), 2)
            content = file.read()
        self.is_ours = tail[4:] == _MAGIC and _WRITER in content
        if not self.is_ours:
            return
        footer, _ = thrift.decode(content)
        types = {leaf[4].decode(): (leaf.get(1), leaf.get(6)) for leaf in footer[2][1:]}
        names = list(types if columns is None else columns)
        self.is_ours = footer[6].startswith(_WRITER) and set(types.values()) <= _DTYPES.keys()
        self.is_ours &= bool(names) and set(names) <= types.keys()
        if not self.is_ours:
            return
        self._dtypes = {name: _DTYPES[types[name]] for name in names}
        places = [list(types).index(name) for name in self._dtypes]
        self.groups = [_Group(each[3], [each[1][at][3] for at in places]) for each in footer[4]]

    def batches(self, group: _Group, batch_rows: int) -> Iterator[Columns]:
        with self._path.open("rb", buffering=0) as file:
            chunks = []
            for chunk, dtype in zip(group.chunks, self._dtypes.values(), strict=True):
                file.seek(chunk.get(11, chunk[9]))
                pages = _pages(file.read(chunk[7]), chunk[4] == _ZSTD)
                chunks.append((max(dtype.itemsize, 4), *pages))
        decoder = _core.GroupDecoder(chunks)
        sizes = [dtype.itemsize for dtype in self._dtypes.values()]
        for first in range(0, group.rows, batch_rows):
            columns = decoder.read(min(batch_rows, group.rows - first), sizes)
            pairs = zip(self._dtypes.items(), columns, strict=True)
            yield {name: column.view(dtype) for (name, dtype), column in pairs}


def _pages(chunk: bytes, is_compressed: bool) -> tuple[Column, list[tuple[int, int, Column]]]:
    """A chunk's dictionary, and the encoding, number of values and bytes of each other page."""
    dictionary, pages, at = np.empty(0, np.uint8), [], 0
    while at < len(chunk):
        header, at = thrift.decode(chunk, at)
        if header[3] < 0:
            raise ValueError("a page has a negative size")
        body, at = np.frombuffer(chunk, np.uint8, header[3], at), at + header[3]
        if is_compressed:
            body = np.frombuffer(pa.Codec("zstd").decompress(body, header[2]), np.uint8)
        if header[1] == _DICTIONARY_PAGE:
            dictionary = body
        else:
            pages.append((header[5][2], header[5][1], body))
    return dictionary, pages


def read_facts(
    path: Path, columns: Sequence[str] | None, batch_rows: int, holds_no_file: bool = False
) -> Iterator[Columns]:
    """A batch may be short where a row group ends."""
    try:
        if (file := _File(path, columns)).is_ours:
            for group in file.groups:
                yield from file.batches(group, batch_rows)
        else:
            yield from map(to_columns, read_batches(path, columns, batch_rows, holds_no_file))
    except _DAMAGE as error:
        raise damage(path, error) from error


def read_row_groups(
    path: Path, columns: Sequence[str], only: int | None = None
) -> Iterator[Columns]:
    """Each row group whole, or `only` that one."""
    try:
        if (file := _File(path, columns)).is_ours:
            for group in file.groups if only is None else [file.groups[only]]:
                yield from file.batches(group, group.rows)
            return
        import pyarrow.parquet as pq

        with pq.ParquetFile(path, pre_buffer=False) as other:
            for number in range(other.num_row_groups) if only is None else [only]:
                yield to_columns(other.read_row_group(number, columns, use_threads=False))
    except (*_DAMAGE, pa.ArrowException) as error:
        raise damage(path, error) from error
