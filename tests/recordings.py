"""Builds the core's test programs, and counts what they recorded, also by babeltrace2."""

import functools
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from recorded import compiled
from support import ROOT, problem_codes, tuples

import longpole

PROGRAMS = ROOT / "tests" / "recorder"
RECORDER = ROOT / "native" / "recorder"
_EVENT = re.compile(r"\] (\w+): .*?name_id = (\d+)(?:, text = \"(.*)\")?")


def program(name):
    return compiled(PROGRAMS / f"{name}.c", "-O1", "-rdynamic")


@functools.cache
def sanitized_sources():
    """The command for sources.cpp, with the whole core compiled in under the thread sanitizer."""
    with tempfile.TemporaryDirectory() as generated:
        kinds = ROOT / "src" / "longpole" / "model" / "kinds.py"
        header = Path(generated, "model", "kinds.hpp")
        subprocess.run(
            [sys.executable, ROOT / "native/generate_kinds.py", kinds, header], check=True
        )
        files = [*sorted(RECORDER.glob("core/*.cpp")), *sorted(RECORDER.glob("clients/*.cpp"))]
        files += sorted(RECORDER.glob("stacks/*.cpp"))
        files.append(PROGRAMS / "sources.cpp")
        unit = "".join(f'#include "{file}"\n' for file in files)
        flags = ("-fsanitize=thread", "-fno-exceptions", "-g1", f"-I{RECORDER}", f"-I{generated}")
        built = compiled(unit, *flags, suffix=".cpp")
    # The sanitizer cannot place its shadow memory where addresses are very random.
    fixed = ["setarch", platform.machine(), "-R"]
    can_fix = subprocess.run([*fixed, "true"], capture_output=True).returncode == 0
    return [*fixed, built] if can_fix else [built]


def run_sources(folder, scene, **environment):
    folder.mkdir(exist_ok=True)
    env = os.environ | {"LONGPOLE_OUTPUT": str(folder), "TSAN_OPTIONS": "atexit_sleep_ms=0"}
    command = [*sanitized_sources(), scene]
    return subprocess.run(
        command, env=env | environment, capture_output=True, text=True, timeout=120
    )


def processes_in(folder):
    return sorted(metadata.parent for metadata in folder.glob("*/metadata"))


def counted(trace, table="spans"):
    return Counter(dict(tuples(trace, f"SELECT name, count(*) FROM {table} GROUP BY name")))


def problems(trace):
    return problem_codes(trace.stats())


def printed(babeltrace2, folder):
    """For each class of event that babeltrace2 prints, the count of each name."""
    counts = {"range": Counter(), "open": Counter(), "instant": Counter()}
    for process in processes_in(folder):
        done = babeltrace2("--no-delta", "-f", "emf", process)
        assert done.returncode == 0, done.stderr
        events = Counter(_EVENT.findall(done.stdout))
        names = {number: text for event, number, text in events if event == "name"}
        for (event, number, _), count in events.items():
            counts.setdefault(event, Counter())[names[number]] += count
    return counts


def clock_values(babeltrace2, folder, event):
    done = babeltrace2("--clock-cycles", "--no-delta", "-f", "emf", folder)
    return [int(value) for value in re.findall(rf"^\[(\d+)\] {event}:", done.stdout, re.MULTILINE)]


def load_checked(babeltrace2, folder):
    """Opens a recording, in which babeltrace2 must find as many events."""
    trace = longpole.load(folder)
    done = babeltrace2(folder, "-c", "sink.utils.counter", "-p", "step=+0")
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"(\d+) Event message", done.stdout)[1]) == trace.stats().totals["events"]
    return trace
