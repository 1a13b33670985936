"""The little of an ELF file that names an address: its build id, segments and function symbols.

The symbols are searched as an array, since a framework's library has hundreds of thousands.
"""

import mmap
import struct
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from longpole.model.arrays import Column

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_LOAD, _NOTE, _BUILD_ID = 1, 4, 3
_SYMBOL_TABLES = (2, 11)
_FUNCTION_TYPES = (2, 10)
_SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("other", "u1"),
        ("section", "<u2"),
        ("start", "<u8"),
        ("size", "<u8"),
    ]
)


class _Segment(NamedTuple):
    type: int
    offset: int
    address: int
    size: int
    alignment: int


class _Section(NamedTuple):
    name: int
    type: int
    offset: int
    size: int
    link: int


class Elf:
    """Anything here may raise one of DAMAGE."""

    DAMAGE = (OSError, ValueError, IndexError, OverflowError, struct.error)

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise FileNotFoundError(path)
        with path.open("rb") as file:
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if self._bytes[: len(_MAGIC)] != _MAGIC:
            raise ValueError(f"{path} is not an ELF file")
        self.path = path
        segments_at, sections_at, segments, sections, self._section_names = struct.unpack_from(
            "<32xQQ8xH2xHH", self._bytes
        )
        self._segments = [
            _Segment(*struct.unpack_from("<I4xQQ8xQ8xQ", self._bytes, segments_at + 56 * index))
            for index in range(segments)
        ]
        self._sections = [
            _Section(*struct.unpack_from("<II16xQQI", self._bytes, sections_at + 64 * index))
            for index in range(sections)
        ]

    def _text(self, table: int, offset: int) -> str:
        start = self._sections[table].offset + offset
        return self._bytes[start : self._bytes.find(b"\0", start)].decode(errors="replace")

    def has_section(self, *names: str) -> bool:
        return any(self._text(self._section_names, each.name) in names for each in self._sections)

    @cached_property
    def build_id(self) -> str:
        for segment in self._segments:
            at, mask = segment.offset, 7 if segment.alignment == 8 else 3
            while segment.type == _NOTE and at + 12 <= segment.offset + segment.size:
                name_size, size, note, name = struct.unpack_from("<III4s", self._bytes, at)
                content = (at + 12 + name_size + mask) & ~mask
                if note == _BUILD_ID and name == b"GNU\0":
                    return self._bytes[content : content + size].hex()
                at = (content + size + mask) & ~mask
        return ""

    def address_at(self, offset: int) -> int:
        for segment in self._segments:
            if segment.type == _LOAD and 0 <= offset - segment.offset < segment.size:
                return offset - segment.offset + segment.address
        return offset

    @cached_property
    def _functions(self) -> list[tuple[int, Column, Column]]:
        tables = []
        for section in self._sections:
            if section.type in _SYMBOL_TABLES:
                count = section.size // _SYMBOL.itemsize
                symbols = np.frombuffer(self._bytes, _SYMBOL, count, section.offset)
                is_function = np.isin(symbols["info"] & 15, _FUNCTION_TYPES)
                symbols = symbols[is_function & (symbols["size"] > 0)]
                symbols = symbols[np.argsort(symbols["start"], kind="stable")]
                tables.append((section.link, np.ascontiguousarray(symbols["start"]), symbols))
        return tables

    def function_at(self, address: int) -> tuple[str, int] | None:
        """Its symbol, and how far into it the address lies."""
        for names, starts, symbols in self._functions:
            index = int(starts.searchsorted(np.uint64(address), "right")) - 1
            if index >= 0 and (offset := address - int(starts[index])) < symbols["size"][index]:
                return self._text(names, int(symbols["name"][index])), offset
        return None
