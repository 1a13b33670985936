"""Keeps the names of a recording's code in it, so that it needs its binaries no more."""

import contextlib
from collections.abc import Iterable
from pathlib import Path


def _texts_with_code(trace: Path) -> list[str]:
    texts = []
    for file in trace.glob("definitions*"):
        with contextlib.suppress(OSError):
            if b"{{code " in (content := file.read_bytes()):
                texts.append(content.decode("latin-1"))
    return texts


def keep_names(traces: Iterable[Path]) -> None:
    """What cannot be written is left to the reader, which tries the binaries itself."""
    for trace in traces:
        if texts := _texts_with_code(trace):
            # Late: it brings NumPy, and most recordings refer to no code.
            from longpole.readers.symbols.references import references_in, write_kept
            from longpole.readers.symbols.resolving import resolve

            with contextlib.suppress(OSError):
                write_kept(trace, resolve(references_in(texts)))


def refers_to_code(traces: Iterable[Path]) -> bool:
    return any(map(_texts_with_code, traces))
