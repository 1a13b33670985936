"""How much memory this process may take, mapped pages aside. Stages size their buffers by it."""

import os
import re

from longpole.model.errors import LongpoleError

VARIABLE = "LONGPOLE_MEMORY"
LEAST_BYTES = 256 << 20
_DEFAULT_BYTES = 4 << 30
_LIBRARIES_BYTES = 128 << 20
"""Python, Arrow, and what describes a trace."""
_SIZE = re.compile(r"\s*(\d{1,15}(?:\.\d{1,9})?)\s*(?:([KMGT])i?)?B?\s*", re.IGNORECASE)
_chosen: int | None = None


def _parse(size: int | str, subject: str) -> int:
    if not (match := _SIZE.fullmatch(str(size))):
        raise LongpoleError(subject, f"{size!r} is not a size", "Write one like 1G or 512M")
    count = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))
    if count < LEAST_BYTES:
        raise LongpoleError(
            subject, f"{size} is too little to work in", f"Give at least {LEAST_BYTES >> 20}M"
        )
    return count


def choose(size: int | str | None, subject: str = "memory") -> None:
    """Sets the whole process's budget, in bytes or like `512M`. None gives the default back."""
    global _chosen
    _chosen = None if size is None else _parse(size, subject)
    budget()


def budget() -> int:
    """Ask when the work starts, not when a module is imported."""
    if _chosen is not None:
        return _chosen
    if text := os.environ.get(VARIABLE):
        return _parse(text, VARIABLE)
    return max(min(_DEFAULT_BYTES, of_the_machine() // 2), LEAST_BYTES)


def of_the_machine() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def share(part: float, most: int | None = None) -> int:
    """Bytes for a buffer that may take this part of what the libraries leave."""
    count = int((budget() - _LIBRARIES_BYTES) * part)
    return count if most is None else min(count, most)


def keep_freed_buffers() -> None:
    """glibc gives a freed buffer back to the system, which must then clear its pages anew, unless
    a larger one has been freed before. It learns so up to 32 MiB. This one is never touched."""
    bytes(share(1 / 16, 30 << 20))


def fitting(wanted: int, bytes_each: int) -> int:
    """How many threads or batches there is room for. At least one."""
    return max(1, min(wanted, share(1) // bytes_each))
