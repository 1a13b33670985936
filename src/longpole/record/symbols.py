"""Keeps the names of a recording's code in it, so that it needs its binaries no more."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from longpole.record.process import Supervisor


def _texts_with_code(trace: Path) -> list[str]:
    texts = []
    for file in trace.glob("definitions*"):
        with contextlib.suppress(OSError):
            if b"{{code " in (content := file.read_bytes()):
                texts.append(content.decode("latin-1"))
    return texts


def keep_names(traces: Sequence[Path], supervisor: Supervisor) -> None:
    """What cannot be written is left to the reader, which tries the binaries itself."""

    def keep() -> int:
        # Late: it brings NumPy, and most recordings refer to no code.
        from longpole.readers.symbols.references import references_in, write_kept
        from longpole.readers.symbols.resolving import resolve

        for trace in traces:
            if texts := _texts_with_code(trace):
                with contextlib.suppress(OSError):
                    write_kept(trace, resolve(references_in(texts)))
        return 0

    if any(map(_texts_with_code, traces)):
        supervisor.run_apart(keep)
