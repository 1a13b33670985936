"""Tells a signal that was sent to the launcher alone from one that reached its program too.

A terminal, `timeout`, mpirun and Slurm signal a whole group or job, and the kernel does not say so
to a receiver. An idle process beside the program, with every signal blocked, keeps the evidence.
"""

import os
import re
import shutil
import signal
import time
from pathlib import Path

# Slurm and systemd signal a job's processes one after another.
_GRACE_S = 0.02
_PENDING = re.compile(r"^ShdPnd:\s*([0-9a-f]+)$", re.MULTILINE)


def _start(lifeline: int) -> int | None:
    # Not a copy of this process, which `pkill longpole` would signal as well.
    if not (cat := shutil.which("cat", path=os.defpath) or shutil.which("cat")):
        return None
    quiet = [(os.POSIX_SPAWN_OPEN, each, os.devnull, os.O_WRONLY, 0) for each in (1, 2)]
    try:
        return os.posix_spawn(
            cat, ["cat"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, lifeline, 0), *quiet]
        )
    except OSError:
        return None


def _pending(pid: int | None) -> set[int]:
    try:
        match = _PENDING.search(Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return set()
    mask = int(match[1], 16) if match else 0
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def _end(pid: int | None) -> None:
    if pid is not None:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


class Witness:
    """It inherits the caller's signal mask, and ends when the caller does."""

    def __init__(self) -> None:
        self._lifeline = os.pipe()
        self._pid = _start(self._lifeline[0])
        self._seen: set[int] = set()

    def saw(self, number: int) -> bool:
        if number not in self._seen | _pending(self._pid):
            time.sleep(_GRACE_S)
        if _pending(self._pid):
            # Only a new process has no signals pending.
            used, self._pid = self._pid, _start(self._lifeline[0])
            self._seen |= _pending(used)
            _end(used)
        was_seen = number in self._seen
        self._seen &= signal.sigpending()
        return was_seen

    def close(self) -> None:
        _end(self._pid)
        for end in self._lifeline:
            os.close(end)
