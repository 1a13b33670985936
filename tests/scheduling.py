"""Helpers for tests of what is recorded of the scheduler."""

import ctypes
import functools
import os
from pathlib import Path

import pytest
import recorded

import longpole
from longpole.record.scheduler_checks import check_scheduler

record = functools.partial(recorded.record, sched=True)
_DROP_FROM_BOUNDING_SET = 24
_IPC_LOCK, _SYS_ADMIN, _PERFMON = 14, 21, 38


@functools.cache
def _permitted():
    return {check.check for check in check_scheduler() if check.status == "ok"}


def need(feature):
    if feature not in _permitted():
        pytest.skip(f"this kernel does not let this user record {feature}")


def without_privileges():
    """For `preexec_fn`. The kernel asks for capabilities, so root is then a user like any other."""
    for capability in (_IPC_LOCK, _SYS_ADMIN, _PERFMON) if os.getuid() == 0 else ():
        ctypes.CDLL(None).prctl(_DROP_FROM_BOUNDING_SET, capability, 0, 0, 0)


def scenes():
    return recorded.compiled(Path(__file__).parent / "programs" / "scheduling.c", "-O1", "-g")


def recorded_scene(parent, scene, **choices):
    need("scheduler")
    done, folder = record(parent, scenes(), scene, **choices)
    assert (done.returncode, done.stderr) == (0, "")
    return longpole.load(folder), done, folder


def on_path(trace, **choices):
    """By name."""
    return {row["name"]: row["ns"] for row in trace.path(**choices).rows}


def blocked_on_path(trace, **choices):
    rows = trace.path(**choices).rows
    return sum(row["ns"] if row["name"] == "blocked" else row.get("blocked_ns", 0) for row in rows)


def finding(trace, kind):
    return next(each for each in trace.report().rows if each["kind"] == kind)
