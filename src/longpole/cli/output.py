"""Prints results for people."""

import contextlib
import os
import sys
from typing import TextIO

from longpole.analyses.layout import Note, as_text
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
