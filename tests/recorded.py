"""Helpers for tests that build small programs and record them."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import ROOT

INCLUDE = ROOT / "src" / "longpole" / "include"


@functools.cache
def _build_folder():
    folder = Path(tempfile.mkdtemp(prefix="longpole-programs-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@functools.cache
def compiled(source, *flags, suffix=".c"):
    """Builds a C or C++ program against longpole.h, once, and gives its path.

    `source` is a Path, or the text itself, whose language `suffix` gives. With the flags
    `-shared` and `-fPIC` the result is a library.
    """
    folder = Path(tempfile.mkdtemp(dir=_build_folder()))
    if not isinstance(source, Path):
        text, source = source, folder / f"program{suffix}"
        source.write_text(text)
    compiler = ["cc"] if source.suffix == ".c" else ["c++", "-std=c++20"]
    output = folder / (f"lib{source.stem}.so" if "-shared" in flags else source.stem)
    command = [*compiler, f"-I{INCLUDE}", "-pthread", "-o", output, source, *flags, "-ldl"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return output


def record_command(folder, *command, options=(), report=False, sched=False):
    """The command line that records `command`, for tests that start it themselves.

    The scheduler's events differ from run to run, and so are left out unless `sched`.
    """
    launcher = [sys.executable, "-m", "longpole", "record", "-o", folder]
    quiet = ["--no-report"] * (not report) + ["--no-sched"] * (not sched)
    return [str(word) for word in (*launcher, *quiet, *options, "--", *command)]


def record(
    parent, *command, options=(), env=None, report=False, sched=False, timeout=60, **keywords
):
    """Records into a new folder under `parent`; gives the finished process and that folder.

    `options` are those of `longpole record`, and `env` is added to the environment.
    """
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=parent))
    done = subprocess.run(
        record_command(folder, *command, options=options, report=report, sched=sched),
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        errors="replace",
        timeout=timeout,
        **keywords,
    )
    return done, folder
