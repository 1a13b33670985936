"""Prints results and messages."""

import contextlib
import os
import sys
from typing import TextIO

from longpole.analyses.layout import Note, as_text, printable
from longpole.analyses.result import DEFAULT_ROWS, Result

_USUAL_WIDTH, _NARROWEST, _WIDEST = 100, 40, 160


def _width(stream: TextIO) -> int:
    given = os.environ.get("COLUMNS", "")
    columns = int(given) if given.isdecimal() and len(given) < 10 else 0
    with contextlib.suppress(OSError, ValueError):
        columns = columns or os.get_terminal_size(stream.fileno()).columns
    return max(min(columns or _USUAL_WIDTH, _WIDEST), _NARROWEST)


def print_text(
    result: Result, stream: TextIO, rows: int = DEFAULT_ROWS, is_cut: bool = True
) -> None:
    bold = stream.isatty() and not os.environ.get("NO_COLOR")
    print(result.to_text(rows, _width(stream) if is_cut else 10_000, bold), file=stream)


def print_problems(result: Result) -> None:
    for problem in result.problems:
        note = Note(str(problem["message"]), "warning: ")
        print(as_text([note], _width(sys.stderr)), file=sys.stderr)


def say(message: str) -> None:
    """One line of our own. A standard error that is closed or full is no reason to fail."""
    with contextlib.suppress(OSError):
        if sys.stderr:
            line = f"longpole: {printable(message)}\n"
            try:
                # Unbuffered, since Python exits with 120 if it is left with text to flush.
                os.write(sys.stderr.fileno(), line.encode(sys.stderr.encoding, "backslashreplace"))
            except ValueError:
                sys.stderr.write(line)
