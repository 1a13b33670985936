"""The report and the conversion that follow a recording.

Each runs in a child of the launcher, where no failure can change the program's exit status.
"""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from longpole.cli.messages import BAD_INPUT, say
from longpole.cli.output import print_problems, print_text
from longpole.cli.progress import ProgressBar
from longpole.model.errors import LongpoleError
from longpole.record.folder import Folder
from longpole.record.process import Supervisor
from longpole.trace import Trace, load

_ENDINGS = {"chrome": ".json", "perfetto": ".pftrace", "ctf": "-ctf", "otf2": "-otf2"}


def _converted_path(folder: Folder, to: str) -> Path:
    """Beside the recording, where it cannot be taken for a part of it."""
    return Path(f"{folder.path}{_ENDINGS.get(to, '.' + to.replace('/', '-'))}")


def _attempt(work: Callable[[], object], failure: str = "") -> int:
    try:
        work()
    except LongpoleError as error:
        say(f"{failure}{error}")
    except Exception as error:
        say(f"{failure}{error!r}")
    else:
        return 0
    return BAD_INPUT


def _check_conversion(args: argparse.Namespace, folder: Folder) -> None:
    from longpole.writers.convert import check_request

    with contextlib.redirect_stdout(sys.stderr):
        check_request(args.to, args.layout, out := _converted_path(folder, args.to))
    if not os.access(out.parent, os.W_OK):
        raise LongpoleError(out, "cannot be written", "Give -o a place in a folder of your own")


def _load(folder: Folder, progress: ProgressBar) -> Trace:
    has_other_files = any(f.is_file() and f.name[0] != "." for f in folder.path.iterdir())
    recorded = [each for each in folder.traces() if (each / "metadata").is_file()]
    traces = recorded or folder.traces()
    return load(traces if has_other_files else folder.path, progress=progress)


def _convert(args: argparse.Namespace, folder: Folder) -> None:
    with contextlib.closing(ProgressBar()) as progress:
        out = _converted_path(folder, args.to)
        result = _load(folder, progress).convert(out, to=args.to, layout=args.layout)
    if args.no_report:
        print_problems(result)
    say(f"wrote {out}, as {args.to}")


def _report(folder: Folder) -> None:
    with contextlib.closing(ProgressBar()) as progress:
        result = _load(folder, progress).report()
    print_text(result, sys.stderr)
    print_problems(result)


def check_request(args: argparse.Namespace, folder: Folder, supervisor: Supervisor) -> int:
    """Gives the status to exit with if `--to` cannot be met, having said why, and else 0."""
    return supervisor.run_apart(lambda: _attempt(lambda: _check_conversion(args, folder)))


def sum_up(args: argparse.Namespace, folder: Folder, supervisor: Supervisor) -> None:
    def apart(work: Callable[[], None], failure: str) -> int:
        status = supervisor.run_apart(lambda: _attempt(work, f"{failure}: "))
        if status < 0:
            say(f"{failure}: {signal.strsignal(-status)}")
        return status

    # The file comes first, and the report last, where it is read. Ctrl-C gives up both.
    status = apart(lambda: _convert(args, folder), f"no {args.to} output") if args.to else 0
    if not args.no_report and -status not in (signal.SIGINT, signal.SIGTERM):
        apart(lambda: _report(folder), "no report")
