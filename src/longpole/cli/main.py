"""Runs a command: results to standard output, progress and problems to standard error."""

import argparse
import contextlib
import gc
import io
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from longpole.analyses.layout import Note, as_text, printable
from longpole.analyses.result import Result
from longpole.cli.arguments import build_parser
from longpole.cli.progress import ProgressBar
from longpole.model.errors import LongpoleError
from longpole.model.progress import Progress
from longpole.trace import import_trace, load

_BAD_INPUT = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def _convert(args: argparse.Namespace, progress: Progress) -> Result:
    from longpole.writers.convert import check_request

    check_request(args.to, args.layout, Path(args.output).expanduser())
    return load(args.traces, progress=progress).convert(
        args.output,
        to=args.to,
        layout=args.layout,
        within=args.within,
        since_ns=args.since,
        until_ns=args.until,
        ranks=args.rank,
        kinds=args.kind,
        names=args.name,
        critical_path=not args.no_path,
    )


def _answer(args: argparse.Namespace, progress: Progress) -> Result:
    if args.command == "convert":
        return _convert(args, progress)
    if args.command == "import":
        return import_trace(args.traces, store=args.output, progress=progress).stats(by="kind")
    trace = load(args.traces, progress=progress)
    window = {key: getattr(args, key) for key in ("within", "include_gpu") if key in args}
    match args.command:
        case "report":
            return trace.report(
                **window, untraced_ns=args.untraced, untraced_step_ns=args.untraced_step
            )
        case "stats":
            return trace.stats(by=args.by, kind=args.kind, full_names=args.full_names)
        case "path":
            return trace.slack(**window) if args.slack else trace.path(**window)
        case "whatif":
            return trace.whatif(
                args.scale, no_wait=args.no_wait, untraced_ns=args.untraced, **window
            )
        case "why":
            return trace.why(args.span)
        case _:
            return trace.sql(args.query)


def _show(result: Result, args: argparse.Namespace) -> None:
    width = min(shutil.get_terminal_size((100, 0)).columns, 160)
    if args.json:
        print(result.to_json())
    elif args.csv:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # CSV is for programs, which would take an escaped letter for part of the name.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        sys.stdout.write(result.to_csv())
    else:
        bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        table_width = 10_000 if getattr(args, "full_names", False) else max(width, 40)
        print(result.to_text(args.top, table_width, bold))
    sys.stdout.flush()
    for problem in result.problems:
        note = Note(str(problem["message"]), "warning: ")
        print(as_text([note], max(width, 40)), file=sys.stderr)
    if args.command == "import":
        print(f"Wrote the store {printable(args.output)}", file=sys.stderr)


def run() -> NoReturn:
    """The program's entry. Its settings are for a whole process, so `main` leaves them alone."""
    # Nothing here multiplies matrices, and starting those threads takes as long as a small import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most objects are the libraries' own, made while they load; searching them for cycles is waste.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = build_parser().parse_args(argv)
        if args.command == "record":
            from longpole.cli.record import record

            return record(args)
        with contextlib.closing(ProgressBar()) as progress:
            result = _answer(args, progress)
        _show(result, args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except LongpoleError as error:
        print(f"longpole: {printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    except OSError as error:
        subject = error.filename or ", ".join(args.traces)
        hint = "Check the path and its permissions; if a store's derived/ is damaged, remove it"
        print(f"longpole: {printable(f'{subject}: {error.strerror}. {hint}.')}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        print("longpole: interrupted; nothing unfinished was kept.", file=sys.stderr)
        return _INTERRUPTED
    return 0
