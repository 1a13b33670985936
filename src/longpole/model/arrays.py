"""Columns as NumPy arrays, and their passage to and from Arrow.

These go through buffers because `pyarrow.array` and `to_numpy` import pandas where it is
installed, which takes longer than importing a large trace.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Column: TypeAlias = NDArray[Any]
Columns: TypeAlias = dict[str, Column]


def to_arrow(column: Column) -> pa.Array:
    column = np.ascontiguousarray(column)
    kind = pa.from_numpy_dtype(column.dtype)
    return pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(column)])


def text_array(offsets: Column, text: bytes | Column) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def strings_to_arrow(strings: Sequence[str]) -> pa.Array:
    encoded = [string.encode(errors="replace") for string in strings]
    return text_array(np.cumsum([0, *map(len, encoded)], dtype=np.int64), b"".join(encoded))


def to_numpy(array: pa.Array | pa.ChunkedArray) -> Column:
    """Views a numeric array that has no nulls."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    dtype = np.dtype(str(array.type))
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def to_table(columns: Mapping[str, Column]) -> pa.Table:
    arrays = [to_arrow(column) for column in columns.values()]
    # Parquet spends time on marking nulls in any column that may have them.
    fields = [pa.field(n, a.type, nullable=False) for n, a in zip(columns, arrays, strict=True)]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def to_columns(batch: pa.RecordBatch | pa.Table) -> Columns:
    return {name: to_numpy(batch.column(name)) for name in batch.schema.names}


def take(columns: Mapping[str, Column], rows: Column | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def concatenate(batches: Sequence[Mapping[str, Column]]) -> Columns:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


class Groups:
    """Rows grouped by a key. Sums stay integers, which `numpy.bincount` would make floats."""

    def __init__(self, keys: Column) -> None:
        self._order = np.argsort(keys, kind="stable")
        ordered = keys[self._order]
        is_first = np.ones(len(keys), bool)
        is_first[1:] = ordered[1:] != ordered[:-1]
        self._starts = np.flatnonzero(is_first)
        self.keys = ordered[self._starts]

    def sum(self, values: Column) -> Column:
        return np.add.reduceat(values[self._order], self._starts)

    def min(self, values: Column) -> Column:
        return np.minimum.reduceat(values[self._order], self._starts)

    def max(self, values: Column) -> Column:
        return np.maximum.reduceat(values[self._order], self._starts)

    def argmax(self, values: Column) -> Column:
        """The row with each group's greatest value."""
        sizes = np.diff(self._starts, append=len(values))
        group_of_row = np.repeat(np.arange(len(sizes)), sizes)
        ranked = np.lexsort((values[self._order], group_of_row))
        rows: Column = self._order[ranked[self._starts + sizes - 1]]
        return rows


def sum_by(index: Column, values: Column, size: int) -> Column:
    sums = np.zeros(size, np.int64)
    np.add.at(sums, index, values)
    return sums


def median(values: Column) -> int:
    """The lower median of integers, which `numpy.median` would pass through a float."""
    middle = (len(values) - 1) // 2
    return int(np.partition(values, middle)[middle])
