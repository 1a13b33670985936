"""How a recording refers to code, and what the launcher keeps beside it of where that code is."""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

# An address is as the file's symbols count it, or after `@` an offset into the file.
REFERENCE = re.compile(r"\{\{code (@?)([0-9a-f]{1,16}) ([0-9a-f-]{1,128}) ([!-z|~]{1,12288})\}\}")
_KEPT = ".symbols.json"


class Reference(NamedTuple):
    is_file_offset: bool
    address: int
    version: str
    """The file's build id, or its size and time."""
    path: Path

    @classmethod
    def parse(cls, text: str) -> "Reference":
        if not (match := REFERENCE.fullmatch(text)):
            raise ValueError(f"{text} does not refer to code")
        path = Path(unquote(match[4], errors="surrogateescape"))
        return cls(bool(match[1]), int(match[2], 16), match[3], path)


class Location(NamedTuple):
    function: str
    """Empty if it is not known; the offset is then into the file."""
    offset: int
    file: str = ""
    line: int = 0


def references_in(texts: Iterable[str]) -> set[str]:
    return {match[0] for text in texts if "{{code " in text for match in REFERENCE.finditer(text)}


def read_kept(trace: Path) -> dict[str, Location]:
    types = [str, int, str, int]
    with contextlib.suppress(OSError, ValueError, AttributeError, TypeError, RecursionError):
        kept = json.loads((trace / _KEPT).read_bytes()).items()
        return {text: Location(*at) for text, at in kept if list(map(type, at)) == types}
    return {}


def write_kept(trace: Path, locations: dict[str, Location]) -> None:
    draft = trace / f"{_KEPT}-{os.getpid()}"
    try:
        draft.write_text(json.dumps(locations))
        draft.replace(trace / _KEPT)
    finally:
        draft.unlink(missing_ok=True)
