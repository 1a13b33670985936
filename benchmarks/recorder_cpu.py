"""What an interval costs its thread under `longpole record`, beside LTTng-UST's begin and end.

Needs a C compiler, babeltrace2, and Debian's lttng-tools and liblttng-ust-dev. It runs in
namespaces of its own, so that it meets no other session daemon. The longest run writes 1.2 GB.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from timing import LONGPOLE, judge

SOURCES = Path(__file__).resolve().with_suffix("")
_PRIVATE = 'mount -t tmpfs none /run && mount -t tmpfs none /dev/shm && exec "$@"'
_DROPPING = ("--when-full", "drop", "--buffer-size", "4KiB")


class Cost(NamedTuple):
    elapsed_ns: float
    thread_ns: float
    peak_mib: float


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[:4]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def cost_of(*command: object) -> Cost:
    return Cost(*map(float, output_of(*command).split()))


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def counted_by_babeltrace(folder: Path) -> int:
    counts = output_of("babeltrace2", folder, "-c", "sink.utils.counter", "-p", "step=+0")
    return sum(map(int, re.findall(r"(\d+) Event message", counts)))


def kept_and_lost(folder: Path) -> tuple[int, int]:
    stats = json.loads(output_of(*LONGPOLE, "stats", folder, "--json"))
    lost = sum(each["count"] for each in stats["problems"] if each["code"] == "discarded_events")
    return sum(row["count"] for row in stats["rows"] if row["kind"] == "range"), lost


@contextmanager
def session_daemon() -> Iterator[None]:
    command = ["lttng-sessiond", "--no-kernel", "--group", "root", "--quiet"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
        try:
            while subprocess.run(["lttng", "-n", "list"], capture_output=True).returncode:
                if daemon.poll() is not None:
                    sys.exit("lttng-sessiond did not start")
                time.sleep(0.1)
            yield
        finally:
            daemon.terminate()


class Bench:
    def __init__(self, work: Path) -> None:
        self.ours, self.theirs = work / "longpole", work / "lttng"
        self.marked, self._with_lttng = work / "intervals", work / "intervals-lttng"
        self.miscounted = 0
        include = output_of(*LONGPOLE, "doctor", "--include-dir").strip()
        build = ("cc", "-O2", f"-I{include}", f"-I{SOURCES}", SOURCES / "intervals.c")
        output_of(*build, "-o", self.marked, "-ldl")
        output_of(*build, "-o", self._with_lttng, "-DWITH_LTTNG", "-llttng-ust", "-ldl")

    def record(self, *command: object, options: tuple[str, ...] = ()) -> Cost:
        shutil.rmtree(self.ours, ignore_errors=True)
        return cost_of(
            *LONGPOLE, "record", "--no-report", "-o", self.ours, *options, "--", *command
        )

    def longpole(self, count: int) -> Cost:
        cost = self.record(self.marked, count)
        self.miscounted += abs(count - kept_and_lost(self.ours)[0])
        return cost

    def lttng(self, count: int) -> Cost:
        """With no context, not even the thread's id, and with buffers that never make it wait."""
        shutil.rmtree(self.theirs, ignore_errors=True)
        buffers = ("--subbuf-size", "8M", "--num-subbuf", "16")
        output_of("lttng", "-n", "create", "bench", "--output", self.theirs)
        output_of("lttng", "-n", "enable-channel", "--userspace", *buffers, "events")
        output_of("lttng", "-n", "enable-event", "--userspace", "--channel", "events", "bench:*")
        output_of("lttng", "-n", "start")
        cost = cost_of(self._with_lttng, count)
        output_of("lttng", "-n", "destroy")
        self.miscounted += abs(2 * count - counted_by_babeltrace(self.theirs))
        return cost


def in_turn(cases: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """Prints and gives each case's medians."""
    runs = [{name: case() for name, case in cases.items()} for _ in range(rounds)]
    print(f"{'ns an interval':28} {'elapsed':>8} {'thread':>8}")
    medians = {}
    for name in cases:
        costs = [each[name] for each in runs]
        cost = medians[name] = Cost(*map(statistics.median, zip(*costs, strict=True)))
        spread = " ".join(f"{each.elapsed_ns:.1f}" for each in costs)
        print(f"{name:28} {cost.elapsed_ns:8.1f} {cost.thread_ns:8.1f}   ({spread})", flush=True)
    return medians


def measure(bench: Bench, count: int, longest: int, rounds: int) -> int:
    python = (sys.executable, SOURCES / "spans.py", count)
    cases: dict[str, Callable[[], Cost]] = {
        "C, no recorder": lambda: cost_of(bench.marked, count),
        "Python, no recorder": lambda: cost_of(*python),
        "Python, Longpole": lambda: bench.record(*python),
        "C, LTTng-UST": lambda: bench.lttng(count),
        "C, Longpole": lambda: bench.longpole(count),
    }
    costs = in_turn(cases, rounds)
    ours, theirs = costs["C, Longpole"], costs["C, LTTng-UST"]
    size = bytes_in(bench.ours) / count
    print(f"\nBytes an interval: {size:.2f}, and {bytes_in(bench.theirs) / count:.2f} by LTTng")

    short, long = (bench.record(bench.marked, each).peak_mib for each in (longest // 10, longest))
    print(f"Peak MiB: {short:.1f} over {longest // 10:,} intervals, {long:.1f} over {longest:,}")
    unaccounted = abs(longest - sum(kept_and_lost(bench.ours)))
    bench.record(bench.marked, count, options=_DROPPING)
    kept, lost = kept_and_lost(bench.ours)
    print(f"Dropping, with 4 KiB buffers: {kept:,} kept and {lost:,} lost, of {count:,}")
    return judge(
        [
            ("LTTng / Longpole, elapsed", theirs.elapsed_ns / ours.elapsed_ns, ">=", 3),
            ("LTTng / Longpole, of the thread", theirs.thread_ns / ours.thread_ns, ">=", 3),
            ("events that either lost while timed", bench.miscounted, "<=", 0),
            ("bytes an interval", size, "<=", 24),
            ("MiB more at ten times the length", long - short, "<=", 1.5),
            ("events neither kept nor counted", unaccounted + abs(count - kept - lost), "<=", 0),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "longpole-bench"))
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--intervals", type=int, default=3_000_000, help="in each timed run")
    parser.add_argument("--longest", type=int, default=100_000_000, help="for the peak memory")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        user = ["--map-root-user"] if os.geteuid() else []
        private = ["unshare", *user, "--mount", "--net", "sh", "-c", _PRIVATE, "sh"]
        return subprocess.run([*private, sys.executable, *sys.argv, "--inside"]).returncode
    args.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.work.resolve()) as work:
        os.environ.update(LTTNG_HOME=work, LONGPOLE_CACHE=f"{work}/cache")
        with session_daemon():
            return measure(Bench(Path(work)), args.intervals, args.longest, args.runs)


if __name__ == "__main__":
    sys.exit(main())
