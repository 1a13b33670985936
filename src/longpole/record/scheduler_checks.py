"""Tries what the kernel lets this user see of the scheduler."""

import os
import tempfile
from pathlib import Path

from longpole.record import scheduler
from longpole.record.checks import Check
from longpole.record.tracepoints import find_tracepoints

_SWITCHES, _WAKE_UPS = "scheduler", "wake-ups"
_SYS_ADMIN, _PERFMON = 1 << 21, 1 << 38


def _may_read_tracepoints() -> bool:
    with Path("/proc/self/status").open(errors="replace") as status:
        held = next((int(line[7:], 16) for line in status if line.startswith("CapEff:")), 0)
    return scheduler.paranoia() < 0 or bool(held & (_SYS_ADMIN | _PERFMON))


def _wake_ups() -> Check:
    step = "Record as root, or set kernel.perf_event_paranoid to -1 and let this user read tracefs"
    if not _may_read_tracepoints():
        return Check(_WAKE_UPS, "absent", "tracepoints are not permitted to this user", step)
    if not find_tracepoints():
        return Check(_WAKE_UPS, "absent", "/sys/kernel/tracing cannot be read", step)
    return Check(_WAKE_UPS, "ok", "the scheduler's tracepoints are permitted")


def check_scheduler() -> list[Check]:
    with tempfile.TemporaryDirectory() as folder:
        # The events would start at this process's next exec, and so record nothing.
        request = scheduler.Request(output=os.fsencode(folder), pid=os.getpid(), has_switches=1)
        with scheduler.watched(request) as code:
            if code:
                return [Check(_SWITCHES, "absent", *scheduler.refusal(code))]
    return [Check(_SWITCHES, "ok", "context switches, and CPU samples with --sample"), _wake_ups()]
