"""Takes a still copy of a process's recording, if its recorder is writing it even now."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from longpole._core import ctf
from longpole.model.sink import Sink
from longpole.readers.ctf.folders import streams_now
from longpole.readers.ctf.layouts.layout import AFTER_ALL, BEFORE_ALL, Record
from longpole.readers.ctf.plan import Plan
from longpole.readers.inputs import InputFile

_POLL_S = 0.005
_SILENCE_NS = 250_000_000
"""A recorder restamps its status every 25 ms, so one that is silent for this long has ended."""
# What is read later must explain what was read before: an interval may stand for an open span,
# and any event may use a name that was only just defined.
_COPY_ORDER = {"status": 0, "open": 1, "definitions": 3}
_STREAMS_ORDER = 2


def still_files(
    plan: Plan, folder: Path, files: Sequence[InputFile], sink: Sink
) -> list[InputFile]:
    if not _is_live(plan, folder / "status"):
        return streams_now(folder, files)
    sink.problems.add("still_recording", detail=folder.name)
    copies = []
    for file in sorted(streams_now(folder, files), key=_copy_order):
        # A flight recorder removes its oldest files.
        with suppress(FileNotFoundError):
            copies.append(InputFile(shutil.copyfile(file.path, sink.scratch / file.path.name)))
    return copies


def _copy_order(file: InputFile) -> int:
    return _COPY_ORDER.get(file.path.name.partition("-")[0], _STREAMS_ORDER)


def _is_live(plan: Plan, path: Path) -> bool:
    first = _status(plan, path)
    if first is None or first.integer("exited"):
        return False
    wait_ns = min(first.time + _SILENCE_NS - time.time_ns(), _SILENCE_NS)
    deadline = time.monotonic_ns() + wait_ns
    while time.monotonic_ns() < deadline:
        time.sleep(_POLL_S)
        if (later := _status(plan, path)) is not None and later.time != first.time:
            return not later.integer("exited")
    return False


def _status(plan: Plan, path: Path) -> Record | None:
    if not path.is_file():
        return None
    whole = ctf.Extent(os.fsencode(path), path.stat().st_size)
    events = plan.leading_definitions(ctf.Portion([whole], BEFORE_ALL, AFTER_ALL, 0))
    return events[-1][1] if events else None
