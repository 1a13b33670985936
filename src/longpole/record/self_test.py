"""Records small programs as `longpole record` would, and counts what can be read back."""

import signal
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from longpole.record import probes
from longpole.record.checks import Check, ProbeError, probe_command, run_probe
from longpole.record.environment import launch
from longpole.record.settings import Settings


@dataclass(frozen=True)
class SelfTest:
    name: str
    probe: Callable[[], object]
    expected: Mapping[str, int]  # how many spans of each range's name, or of each other kind
    proves: str
    next_step: str
    is_killed: bool = False


MARKERS = SelfTest(
    "self-test: markers",
    probes.ranges,
    {probes.RANGE: probes.RANGES},
    f"all {probes.RANGES:,} ranges were read back",
    "Install Longpole again, or record to another disk",
)
KILLED = SelfTest(
    "self-test: SIGKILL",
    probes.ranges_and_die,
    {probes.RANGE: probes.RANGES, probes.OPEN_RANGE: 1},
    f"a killed program kept its {probes.RANGES:,} finished ranges and its open one",
    "Record to a local disk",
    is_killed=True,
)
CUDA = SelfTest(
    "self-test: CUDA",
    probes.fill_and_copy,
    {"fill": 1, "copy": 1},
    "a fill and a copy on GPU 0 were read back",
    "Set LONGPOLE_CUPTI to a library that fits the driver, and stop other profilers",
)


def _fault(test: SelfTest, scratch: Path, environ: Mapping[str, str]) -> str | None:
    folder = scratch / "run"
    folder.mkdir()
    program = launch(probe_command(test.probe), Settings(), folder, environ)
    try:
        run_probe(program.command, program.environ)
    except ProbeError as error:
        if not (test.is_killed and error.status == -signal.SIGKILL):
            return f"the program {error}"
    if not any(entry.is_dir() for entry in folder.iterdir()):
        return "nothing was recorded"
    try:
        reading = {**environ, "LONGPOLE_CACHE": str(scratch / "cache")}
        answer = run_probe(probe_command(probes.count, str(folder)), reading)
    except ProbeError as error:
        return f"reading the recording {error}"
    found: Counter[str] = Counter()
    for row in answer["rows"]:
        found[row["name"] if row["kind"] == "range" else row["kind"]] += row["count"]
    faults = [
        f"`{name}` was read back {found[name]:,} times, not {count:,}"
        for name, count in test.expected.items()
        if found[name] != count
    ]
    problems = [problem["message"].removesuffix(".") for problem in answer["problems"]]
    return "; ".join([*faults, *problems]) if faults else None


def run(test: SelfTest, place: Path | None, environ: Mapping[str, str]) -> Check:
    """Records under `place`, or else among the temporary files."""
    try:
        with tempfile.TemporaryDirectory(prefix=".longpole-doctor-", dir=place) as scratch:
            fault = _fault(test, Path(scratch).absolute(), environ)
    except OSError as error:
        fault = f"{error.filename or 'a probe'}: {error.strerror}"
    if fault:
        return Check(test.name, "failed", fault, test.next_step)
    return Check(test.name, "ok", test.proves)
