"""Opens an input as plain UTF-8 or plain bytes, however it was compressed or re-saved."""

import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from longpole.model.errors import LongpoleError
from longpole.model.sink import Sink

HEAD_BYTES = 1 << 16
_PLAIN_BLOCK = 1 << 20
# A decompressor that meets damage loses the block that it was filling, so these stay small.
_PACKED_BLOCK = 1 << 16
_DAMAGE = (EOFError, OSError, lzma.LZMAError, zlib.error)
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _block_reader(file: BinaryIO) -> Callable[[], bytes]:
    magic = file.read(6)
    file.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        gz = gzip.GzipFile(fileobj=file)
        return lambda: gz.read1(_PLAIN_BLOCK)
    if magic == b"\xfd7zXZ\x00":
        xz = lzma.LZMAFile(file)  # noqa: SIM115 (it holds nothing but the caller's file)
        return lambda: xz.read1(_PLAIN_BLOCK)
    if magic.startswith(b"\x28\xb5\x2f\xfd") or magic[1:4] == b"\x2a\x4d\x18":
        zst = pa.CompressedInputStream(file, "zstd")
        return lambda: bytes(zst.read(_PACKED_BLOCK))
    return lambda: file.read(_PLAIN_BLOCK)


class InputFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:  # a flight recorder that is running removes its oldest files
            return 0

    @cached_property
    def head(self) -> bytes:
        """The start of the content, by which readers know their files."""
        head = b""
        try:
            for block in self.text_blocks():
                head += block
                if len(head) >= HEAD_BYTES:
                    break
        except LongpoleError as error:
            if not isinstance(error.__cause__, FileNotFoundError):
                raise
        return head[:HEAD_BYTES]

    def blocks(self, sink: Sink | None = None) -> Iterator[bytes]:
        """The content, decompressed. Progress and a damaged end are reported to the sink."""
        try:
            file = self.path.open("rb")
        except OSError as error:
            cause = f"cannot be opened ({error.strerror})"
            raise LongpoleError(self, cause, "Check the path and its permissions") from error
        with file:
            read, position = _block_reader(file), 0
            while True:
                try:
                    block = read()
                except _DAMAGE as error:
                    if sink:
                        sink.problems.add("cut_off", detail=f"{self.path.name}: {error}")
                    return
                if not block:
                    return
                if sink:
                    sink.advance(file.tell() - position)
                    position = file.tell()
                yield block

    def text_blocks(self, sink: Sink | None = None) -> Iterator[bytes]:
        """The content as UTF-8 with no byte order mark. Invalid bytes are left for the reader."""
        blocks = self.blocks(sink)
        first = next(blocks, b"")
        encoding = next((e for m, e in _BYTE_ORDER_MARKS.items() if first.startswith(m)), None)
        if encoding is None:
            yield first.removeprefix(codecs.BOM_UTF8)
            yield from blocks
        else:
            decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
            yield decoder.decode(first).encode()
            yield from (decoder.decode(block).encode() for block in blocks)
