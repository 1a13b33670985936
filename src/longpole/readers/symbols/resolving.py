"""Finds the function, file and line of code, in binaries that are still as they were recorded."""

import contextlib
import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from longpole.model.names import demangled
from longpole.readers.symbols.elf import Elf
from longpole.readers.symbols.frameworks import is_library_source
from longpole.readers.symbols.references import Location, Reference

_TOOLS = ("addr2line", "llvm-addr2line")
_PATIENCE_S = 30
_LOOK_AHEAD = (8, 16, 24)
_DEBUG_FILES = Path("/usr/lib/debug/.build-id")
_LINE = re.compile(r"(?!\?\?)(.+):([1-9]\d*)(?: \(discriminator \d+\))?")
# What compilers make of a function: its parallel regions, and its specialised or cold parts.
_CLONE = re.compile(
    r"(?:\.(?:_omp_fn|omp_outlined\w*|constprop|isra|part|cold|lto_priv|llvm|localalias|\d+))+$"
)
_OFFLOADED = re.compile(r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_(.+)_l\d+(?:_debug__)?")
_PARAMETERS = re.compile(r"\((?:[^()]|\([^()]*\))*\)(?: const)?(?: &&?)?$")

_known: dict[str, Location] = {}
"""The ranks of a job refer to the same code."""
_MOST_KNOWN = 1 << 18


def _function_name(symbol: str) -> str:
    symbol = _CLONE.sub("", symbol.partition("@")[0]) or symbol
    if offloaded := _OFFLOADED.fullmatch(symbol):
        symbol = offloaded[1]
    return _PARAMETERS.sub("", demangled(symbol)[:2000]).replace("(anonymous namespace)::", "")


def _is_as_recorded(elf: Elf, version: str) -> bool:
    status = elf.path.stat()
    seconds, ns = divmod(status.st_mtime_ns, 10**9)
    return version in (elf.build_id, f"{status.st_size:x}-{seconds:x}-{ns:x}")


def _debug_file(elf: Elf) -> Elf:
    with contextlib.suppress(*Elf.DAMAGE):
        return Elf(_DEBUG_FILES / elf.build_id[:2] / f"{elf.build_id[2:]}.debug")
    return elf


def _source_lines(elf: Elf, addresses: Sequence[int]) -> dict[int, tuple[str, str, int]]:
    """The innermost of the functions inlined at each address that is not from a library."""
    tool = next(filter(None, map(shutil.which, _TOOLS)), None)
    if not tool or not elf.has_section(".debug_line", ".zdebug_line", ".gnu_debuglink"):
        return {}
    try:
        answer = subprocess.run(
            [tool, "-a", "-f", "-i", "-e", elf.path.absolute()],
            input="".join(f"{address:#x}\n" for address in addresses).encode(),
            capture_output=True,
            timeout=_PATIENCE_S,
            env=os.environ | {"DEBUGINFOD_URLS": "", "LC_ALL": "C", "LD_PRELOAD": ""},
            check=False,
        ).stdout
    except subprocess.TimeoutExpired as late:
        answer = late.stdout or b""
    except OSError:
        return {}
    found = {}
    pieces = re.split(r"(?m)^0x([0-9a-f]+)\n", answer.decode(errors="replace"))
    for address, text in zip(pieces[1::2], pieces[2::2], strict=True):
        lines = text.split("\n")
        frames = [
            (symbol, os.path.normpath(place[1]), int(place[2]))
            for symbol, line in zip(lines[::2], lines[1::2], strict=False)
            if (place := _LINE.fullmatch(line))
        ]
        if frames:
            own = (frame for frame in frames if not is_library_source(frame[1]))
            found[int(address, 16)] = next(own, frames[-1])
    return found


def _next_lines(elf: Elf, addresses: set[int]) -> dict[int, tuple[str, str, int]]:
    """Clang gives the launch of a target region no line, but the fallback after it has one."""

    def function_at(address: int) -> str | None:
        return found[0] if (found := elf.function_at(address)) else None

    after = {
        a: [a + n for n in _LOOK_AHEAD if function_at(a + n) == function_at(a)] for a in addresses
    }
    wanted = sorted({address for each in after.values() for address in each})
    lines = _source_lines(elf, wanted) if wanted else {}
    known = {address: [lines[a] for a in each if a in lines] for address, each in after.items()}
    return {address: each[0] for address, each in known.items() if each}


def _resolve_in(elf: Elf, references: dict[str, Reference]) -> dict[str, Location]:
    addresses = {
        text: elf.address_at(each.address) if each.is_file_offset else each.address
        for text, each in references.items()
    }
    debug = _debug_file(elf)
    # Samples, which come as offsets, are many and are told apart only by function.
    exact = {addresses[text] for text, each in references.items() if not each.is_file_offset}
    lines = _source_lines(debug, sorted(exact)) if exact else {}
    lines |= _next_lines(debug, exact - lines.keys())
    locations: dict[str, Location] = {}
    for text, address in addresses.items():
        symbol, offset = debug.function_at(address) or elf.function_at(address) or ("", address)
        inlined, file, line = lines.get(address, ("", "", 0))
        symbol = symbol if inlined in ("", "??") else inlined
        locations[text] = Location(_function_name(symbol), offset, file, line)
    return locations


def resolve(texts: Iterable[str]) -> dict[str, Location]:
    """Leaves out the references to files that are gone or have changed."""
    by_file: defaultdict[tuple[Path, str], dict[str, Reference]] = defaultdict(dict)
    for text in texts:
        reference = Reference.parse(text)
        by_file[reference.path, reference.version][text] = reference
    if len(_known) > _MOST_KNOWN:
        _known.clear()
    locations: dict[str, Location] = {}
    for (path, version), references in by_file.items():
        with contextlib.suppress(*Elf.DAMAGE):
            if _is_as_recorded(elf := Elf(path), version):
                new = {text: each for text, each in references.items() if text not in _known}
                _known.update(_resolve_in(elf, new))
                locations |= {text: _known[text] for text in references}
    return locations
