"""The scheduler's tracepoints, which tell who woke a thread and who took its CPU."""

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_MOUNTS = ("/sys/kernel/tracing", "/sys/kernel/debug/tracing")
_FSOPEN, _FSCONFIG, _FSMOUNT = 430, 431, 432  # the same on every architecture
_CLOSE_ON_EXEC, _CREATE, _READ_ONLY = 1, 6, 1


class Tracepoints(NamedTuple):
    """Their ids, and where their fields lie."""

    waking_id: int = 0
    woken_at: int = 0
    switch_id: int = 0
    next_name_at: int = 0
    next_tid_at: int = 0


def _mount_for_us_alone() -> int:
    """Gives a descriptor, or -1. The mount is attached nowhere, and ends as that is closed."""
    call = ctypes.CDLL(None).syscall
    system = call(_FSOPEN, b"tracefs", _CLOSE_ON_EXEC)
    if system < 0:
        return -1
    call(_FSCONFIG, system, _CREATE, None, None, 0)
    root: int = call(_FSMOUNT, system, _CLOSE_ON_EXEC, _READ_ONLY)
    os.close(system)
    return root


def _roots() -> Iterator[int]:
    for path in _MOUNTS:
        with contextlib.suppress(OSError):
            yield os.open(path, os.O_PATH)
    if (root := _mount_for_us_alone()) >= 0:
        yield root


def _layout(root: int, name: str) -> dict[str, int]:
    with os.fdopen(os.open(f"events/sched/{name}/format", os.O_RDONLY, dir_fd=root)) as file:
        text = file.read()
    pairs = re.findall(r"(\w+)(?:\[\w*\])?;\s*offset:(\d+)", text)
    return {field: int(number) for field, number in pairs + re.findall(r"(ID): (\d+)", text)}


def find_tracepoints() -> Tracepoints | None:
    for root in _roots():
        try:
            waking, switch = _layout(root, "sched_waking"), _layout(root, "sched_switch")
            return Tracepoints(
                waking["ID"], waking["pid"], switch["ID"], switch["next_comm"], switch["next_pid"]
            )
        except (OSError, KeyError):
            continue
        finally:
            os.close(root)
    return None
