"""`longpole record`: runs the program, reports on it, and ends as it did."""

import argparse
import contextlib
import os
import shlex
import signal
import sys
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path

from longpole.cli.output import print_problems, print_text, say
from longpole.cli.progress import ProgressBar
from longpole.model.errors import LongpoleError
from longpole.record import environment
from longpole.record.command import Command
from longpole.record.environment import Launch
from longpole.record.folder import Folder
from longpole.record.job import current_job
from longpole.record.process import Supervisor
from longpole.record.settings import Settings
from longpole.trace import Trace, load

_BAD_INPUT = 2
_ENDINGS = {"chrome": ".json", "perfetto": ".pftrace", "ctf": "-ctf", "otf2": "-otf2"}
_NARROWING = ("sources", "kinds", "skip", "only_within", "delay", "duration", "paused")


def _words(args: argparse.Namespace) -> list[str]:
    words: list[str] = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not words:
        raise LongpoleError("record", "has no command to run", "Write `longpole record -- ./app`")
    return words


def _settings(args: argparse.Namespace) -> Settings:
    if args.layout is not None and args.to is None:
        raise LongpoleError("--layout", "has no format to apply to", "Give --to as well")
    signals = [each for each in (args.pause_on, args.resume_on, args.flush_on) if each]
    if len(set(signals)) < len(signals):
        flags = "--pause-on, --resume-on and --flush-on"
        raise LongpoleError(flags, "name the same signal twice", "Give each its own")
    return Settings(**{each.name: getattr(args, each.name) for each in fields(Settings)})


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
    return _BAD_INPUT


def _check_conversion(args: argparse.Namespace, folder: Folder) -> None:
    from longpole.writers.convert import check_request

    with contextlib.redirect_stdout(sys.stderr):
        check_request(args.to, args.layout, out := _converted_path(folder, args.to))
    if not os.access(out.parent, os.W_OK):
        raise LongpoleError(out, "cannot be written", "Give -o a place in a folder of your own")


def _load(folder: Folder, progress: ProgressBar) -> Trace:
    has_other_files = any(f.is_file() and f.name[0] != "." for f in folder.path.iterdir())
    return load(folder.traces() if has_other_files else folder.path, progress=progress)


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


def _why_nothing(args: argparse.Namespace, command: Command) -> str:
    if args.backend == "rocprofv3":
        return "rocprofv3 writes its files only if the program uses ROCm and ends normally"
    if reason := command.why_not_preloaded():
        return reason
    reason = "The program used no GPU runtime and no marker, such as `longpole.span`"
    if flags := [f"--{name.replace('_', '-')}" for name in _NARROWING if getattr(args, name)]:
        reason += f", or {' and '.join(flags)} left all of it out"
    return (
        f"{reason}; or it ran without LD_PRELOAD, as under sudo or in a container. "
        "`longpole doctor` says what can be recorded here"
    )


def _sum_up(args: argparse.Namespace, folder: Folder, supervisor: Supervisor) -> None:
    def apart(work: Callable[[], None], failure: str) -> int:
        status = supervisor.run_apart(lambda: _attempt(work, f"{failure}: "))
        if status < 0:
            say(f"{failure}: {signal.strsignal(-status)}")
        return status

    # The file comes first, and the report last, where it is read. Ctrl-C gives up both.
    status = apart(lambda: _convert(args, folder), f"no {args.to} output") if args.to else 0
    if not args.no_report and -status not in (signal.SIGINT, signal.SIGTERM):
        apart(lambda: _report(folder), "no report")


def _backend(name: str) -> Callable[[Command, Settings, Path, Mapping[str, str]], Launch]:
    if name == "rocprofv3":
        from longpole.record import rocprofv3

        return rocprofv3.launch
    return environment.launch


def record(args: argparse.Namespace, environ: Mapping[str, str]) -> int:
    inherited = environment.as_inherited(environ)
    settings = _settings(args)
    command = Command.find(_words(args), inherited)
    job = current_job(inherited)
    supervisor = Supervisor()
    folder = Folder.claim(args.output, job)
    try:
        # Apart, so that the launcher stays small and has no threads for signals to go to.
        if args.to and (
            status := supervisor.run_apart(
                lambda: _attempt(lambda: _check_conversion(args, folder))
            )
        ):
            folder.withdraw()
            return supervisor.exit_as(status)
        launch = _backend(args.backend)(command, settings, folder.path, inherited)
        if folder.is_shared_by_chance:
            say(f"joining the recording that is running in {folder.shown}")
        for warning in launch.warnings if job is None or job.rank == 0 else ():
            say(f"{warning}.")
        status = supervisor.run_program(launch.command, launch.environ)
    except LongpoleError:
        folder.withdraw()
        raise

    has_more_to_do = bool(args.to) or not args.no_report
    is_last = folder.sign_out(waits=has_more_to_do and status == 0)
    supervisor.forget_signals()
    try:
        if status < 0:
            say(f"{command.words[0]} was ended by signal {-status} ({signal.strsignal(-status)}).")
        if is_last and not folder.traces():
            say(f"nothing was recorded. {_why_nothing(args, command)}.")
            folder.discard_if_empty()
        elif is_last:
            _sum_up(args, folder, supervisor)
        is_speaker = is_last or (job is not None and job.rank == 0 and args.output is None)
        if is_speaker and (not args.no_report or args.output is None) and folder.traces():
            say(f"recorded in {folder.shown}; see `longpole report {shlex.quote(folder.shown)}`")
    except OSError as error:
        say(f"{folder.shown}: {error.strerror}.")
    return supervisor.exit_as(status)
