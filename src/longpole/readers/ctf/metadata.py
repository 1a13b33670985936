"""Reads a CTF trace's `metadata` file: version 1.8 or 2, as text or in packets."""

import codecs
import re
import struct
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from longpole.model.errors import LongpoleError
from longpole.readers.inputs import InputFile

if TYPE_CHECKING:
    from longpole.readers.ctf.classes import TraceClass

_PACKET_MAGIC = {b"\x57\x1d\xd1\x75": "<", b"\x75\xd1\x1d\x57": ">"}
_HEADER_BYTES = 37
_CTF2_HEADER_BYTES = 44
_SHORT_TEXT = 1 << 16
_RECORD_SEPARATOR = "\x1e"
_TEXT_START = rb'\s*(/\*\s*CTF\s+1|\x1e\s*\{[^\x1e]*"preamble")'
_NEXT_STEP = "Copy the trace again, or see whether babeltrace2 reads it"


def is_metadata(head: bytes) -> bool:
    """Whether a file that starts so is CTF metadata."""
    return head[:4] in _PACKET_MAGIC or re.match(_TEXT_START, head) is not None


def read_metadata(path: Path) -> "TraceClass":
    # Every import of any trace calls `is_metadata`, and should not pay for the parsers.
    from longpole.readers.ctf.metadata_rules import MAX_BYTES, MetadataError

    content = bytearray()
    for block in InputFile(path).text_blocks():
        content += block
        if len(content) > MAX_BYTES:
            cause = f"is larger than the {MAX_BYTES >> 20} MiB that CTF metadata may take"
            raise LongpoleError(path, cause, "Record with fewer kinds of events enabled")
    data, cut_off = bytes(content), False
    if data[:4] in _PACKET_MAGIC:
        data, cut_off = _unpack(path, data)
    # A crash leaves zeros where the end of the file was never written.
    text = data.rstrip(b"\0").removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    parse = _parse_short if len(text) < _SHORT_TEXT else _parse
    try:
        trace = parse(text, cut_off)
    except MetadataError as error:
        raise LongpoleError(path, f"is not valid CTF metadata: {error}", _NEXT_STEP) from None
    return replace(trace, cut_off=True) if cut_off else trace


def _parse(text: str, cut_off: bool) -> "TraceClass":
    from longpole.readers.ctf import ctf2, tsdl

    parse = ctf2.parse if text.lstrip(" \t\r\n").startswith(_RECORD_SEPARATOR) else tsdl.parse
    return parse(text, cut_off)


_parse_short = lru_cache(maxsize=4)(_parse)
"""The processes that were recorded on one host all have the same metadata."""


def _unpack(path: Path, data: bytes) -> tuple[bytes, bool]:
    """The text in the packets, and whether some of it is missing."""
    magic = data[:4]
    header = struct.Struct(_PACKET_MAGIC[magic] + "24xIIBBxBx")
    parts: list[bytes] = []
    at = 0
    while len(data) - at >= _HEADER_BYTES and data.startswith(magic, at):
        content_bits, total_bits, compression, encryption, major = header.unpack_from(data, at)
        if compression or encryption:
            cause = "has compressed or encrypted packets, for which CTF defines no method"
            raise LongpoleError(path, cause, _NEXT_STEP)
        text_at = _CTF2_HEADER_BYTES if major == 2 else _HEADER_BYTES
        if content_bits % 8 or total_bits % 8 or not text_at * 8 <= content_bits <= total_bits:
            return b"".join(parts), True
        parts.append(data[at + text_at : at + content_bits // 8])
        if at + content_bits // 8 > len(data):
            return b"".join(parts), True
        at += total_bits // 8
    rest = data[at:]
    stray = len(rest) < len(magic) and not (rest and magic.startswith(rest))
    return b"".join(parts), not stray
