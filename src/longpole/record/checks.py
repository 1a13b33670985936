"""A finding of the doctor, and the running of a probe that may crash or hang."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from longpole.record import probes
from longpole.record.command import Command

TIMEOUT_S = 60.0  # a large machine's GPUs take many seconds to wake


@dataclass(frozen=True)
class Check:
    check: str
    status: Literal["ok", "warning", "absent", "failed"]
    detail: str
    next_step: str = ""


class ProbeError(Exception):
    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


def probe_command(probe: Callable[..., object], *arguments: str) -> Command:
    words = [sys.executable, "-P", "-m", probes.__name__, probe.__name__, *arguments]
    return Command.find(words, {})


def _last_line(text: bytes) -> str:
    return text.decode(errors="replace").strip().rpartition("\n")[2]


def run_probe(command: Command, environ: Mapping[str, str]) -> dict[str, Any]:
    # Files and not pipes, which a driver's helper process could hold open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            command.words, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environ
        )
        try:
            status = child.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise ProbeError(f"hung for {TIMEOUT_S:g} s") from None
        finally:
            child.kill()
            # Not even SIGKILL ends a process that is stuck inside a driver.
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(1)
        printed, said = (os.pread(file.fileno(), 1 << 20, 0) for file in (output, errors))
    if status < 0:
        raise ProbeError(f"crashed ({signal.strsignal(-status)})", status)
    for line in reversed(printed.splitlines() if status == 0 else []):
        with contextlib.suppress(ValueError):
            if isinstance(answer := json.loads(line), dict):
                return answer
    raise ProbeError(f"failed ({_last_line(said) or f'exit status {status}'})", status)
