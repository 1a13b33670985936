"""Thrift's compact protocol, as far as Parquet's headers and footers need it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, Union

from longpole import _core


class Int64(int):
    """A plain `int` is written as 32 bits wide."""


Value: TypeAlias = Union[int, bytes, Sequence["Value"], "Struct"]
Struct: TypeAlias = Mapping[int, "Value | None"]
"""Fields by number, rising by at most 15 from one to the next; None leaves one out."""


def encode(struct: Struct) -> bytes:
    return _core.encode_thrift(struct)


def decode(content: bytes, at: int = 0) -> tuple[dict[int, Any], int]:
    """Reads what `encode` wrote, and says where it ends."""
    return _core.decode_thrift(content, at)
