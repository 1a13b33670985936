"""What recording costs on an NVIDIA GPU. Needs nvcc, CUPTI, Nsight Systems, torch and transformers.

Three trials, each with its contenders interleaved in shuffled order:

  launches  The cost of an empty launch, in processes that take turns.
  process   The wall time of a whole process of a million launches.
  gpt2      Training steps, from host-bound to GPU-bound, in processes that take turns.
"""

import argparse
import contextlib
import json
import random
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from recorder_gpu import contenders
from recorder_gpu.contenders import (
    ACTIVITY_FLOOR,
    FLOOR,
    NSIGHT,
    PROFILER,
    RECORDED,
    REPORTED,
    UNTRACED,
    WARM_UP_LAUNCHES,
)
from recorder_gpu.ratios import Measurements
from recorder_gpu.workers import Failure, Tool, Worker

SHARES = {"launches": 0.27, "gpt2": 0.33, "process": 0.40}
LAUNCHES_A_TURN = 50_000
LAUNCH, INSIDE, PROCESS = "ns a launch, in turns", "ns a launch, in one go", "s a whole process"
WRITTEN = "MB written by it"
# Batch size, length, and steps in a turn.
STEPS = {
    "ms a GPT-2 step of 1 x 512": (1, 512, 5),
    "ms a GPT-2 step of 8 x 1024": (8, 1024, 3),
    "ms a GPT-2 step of 16 x 1024": (16, 1024, 3),
}
FEWEST_KERNELS_A_STEP = 200
PROFILER_WORKERS = 2
# Measure, contender, reference, and the most that their ratio may be.
TARGETS = [
    (LAUNCH, RECORDED, FLOOR, 1.05),
    (LAUNCH, RECORDED, ACTIVITY_FLOOR, 1.05),
    (LAUNCH, RECORDED, NSIGHT, 1.0),
    (PROCESS, RECORDED, NSIGHT, 0.5),
    (PROCESS, REPORTED, NSIGHT, 0.5),
    *((measure, RECORDED, UNTRACED, 1.03) for measure in STEPS),
]


def shuffled(names: list) -> list:
    return random.sample(names, len(names))


class Trials:
    def __init__(self, options: argparse.Namespace, scratch: Path, stack: contextlib.ExitStack):
        self.options, self.scratch, self.stack = options, scratch, stack
        self.results: dict[str, Measurements] = defaultdict(Measurements)
        self.failed: set[str] = set()
        self.deadline = 0.0
        self.tools: dict[str, Tool] = {}
        makers: dict[str, Callable[[], Tool]] = {
            UNTRACED: lambda: contenders.untraced,
            PROFILER: lambda: contenders.untraced,
            RECORDED: lambda: contenders.longpole("--no-report"),
            REPORTED: contenders.longpole,
            FLOOR: lambda: contenders.floor(scratch, activity_only=False),
            ACTIVITY_FLOOR: lambda: contenders.floor(scratch, activity_only=True),
            NSIGHT: lambda: contenders.nsight(options.nsys),
        }
        for name, make in makers.items():
            if name not in options.without:
                with self.attempt(name):
                    self.tools[name] = make()

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """A contender that fails leaves the trial, and the others go on."""
        try:
            yield
        except (Failure, OSError, ValueError, LookupError) as failure:
            print(f"  {name} FAILED: {failure}")
            self.failed.add(name)

    def running(self, *names: str) -> list[str]:
        return shuffled([name for name in names if name in self.tools and name not in self.failed])

    def rounds(self) -> Iterator[int]:
        """At least one; then as long as the next should end about on time."""
        for number in range(self.options.rounds):
            began = time.monotonic()
            yield number
            if time.monotonic() + (time.monotonic() - began) / 2 > self.deadline:
                return

    def start(self, name: str, *program: str | Path) -> Worker:
        worker = Worker(self.tools[name], program, self.scratch, ["--profile"] * (name == PROFILER))
        self.stack.callback(worker.close)
        return worker

    def finish(self, name: str, worker: Worker) -> float:
        status, seconds = worker.finish(60)
        # An nsys that lacks its importer fails after it has written the raw trace.
        if status and name != NSIGHT:
            raise worker.failure(f"it ended with status {status}")
        return seconds

    def show(self, measure: str, group: int) -> None:
        cells = []
        for name, values in sorted(self.results[measure].values.items()):
            if own := [value for key, value in values.items() if key[0] == group]:
                cells.append(f"{name} {sum(own) / len(own):.5g}")
        print(f"  {group + 1:2} {measure}: {', '.join(cells)}")

    def launches(self) -> None:
        program = contenders.build_launches(self.scratch)
        groups = []
        for group in self.rounds():
            names = self.running(UNTRACED, RECORDED, FLOOR, ACTIVITY_FLOOR, NSIGHT)
            workers = {name: self.start(name, program) for name in names}
            groups.append(workers)
            for name in names:
                with self.attempt(name):
                    workers[name].reply(30)
            for turn in range(self.options.turns):
                for name in self.running(*names):
                    with self.attempt(name):
                        workers[name].send(LAUNCHES_A_TURN)
                        took = workers[name].reply(15)
                        self.results[LAUNCH].add(name, group, turn, took / LAUNCHES_A_TURN)
            for worker in workers.values():
                worker.send(0)
            self.show(LAUNCH, group)
        kernels = WARM_UP_LAUNCHES + self.options.turns * LAUNCHES_A_TURN
        for name in self.running(*groups[0]):
            with self.attempt(name):
                for workers in groups:
                    self.finish(name, workers[name])
                contenders.check_traced(name, groups[-1][name], kernels)

    def process(self) -> None:
        program, count = contenders.build_launches(self.scratch), self.options.launches
        for group in self.rounds():
            for name in self.running(UNTRACED, RECORDED, REPORTED, FLOOR, NSIGHT):
                with self.attempt(name):
                    worker = self.start(name, program)
                    worker.send(count)
                    seconds = self.finish(name, worker)
                    _, inside = worker.reply(1), worker.reply(1)
                    self.results[PROCESS].add(name, group, 0, seconds)
                    self.results[INSIDE].add(name, group, 0, inside / count)
                    if name not in (UNTRACED, FLOOR):
                        self.results[WRITTEN].add(name, group, 0, worker.bytes_written() / 1e6)
                    if group == 0:
                        contenders.check_traced(name, worker, WARM_UP_LAUNCHES + count)
                    shutil.rmtree(worker.output, ignore_errors=True)
            self.show(INSIDE, group)
            self.show(PROCESS, group)

    def gpt2(self) -> None:
        workers = {
            (name, group): self.start(name, sys.executable, contenders.HERE / "gpt2.py")
            for group in range(self.options.workers)
            for name in self.running(UNTRACED, RECORDED, FLOOR, PROFILER)
            if name != PROFILER or group < PROFILER_WORKERS
        }

        def alive() -> Iterator[tuple[str, int, Worker]]:
            """A group's members follow each other, so that a pair meets the same conditions."""
            for group in shuffled(list(range(self.options.workers))):
                for name in self.running(*(name for name, own in workers if own == group)):
                    yield name, group, workers[name, group]

        for name, _, worker in alive():
            with self.attempt(name):
                worker.reply(120)
        for batch, length, _ in STEPS.values():
            for name, _, worker in alive():
                with self.attempt(name):
                    worker.send(batch, length, 1)
                    worker.reply(30)
        print(f"  {len(workers)} workers warm, with {self.deadline - time.monotonic():.0f} s left")
        # A slow start-up must not leave too few turns to make it worth its time.
        self.deadline = max(self.deadline, time.monotonic() + self.options.seconds / 8)
        for turn in self.rounds():
            for measure, (batch, length, steps) in STEPS.items():
                for name, group, worker in alive():
                    with self.attempt(name):
                        worker.send(batch, length, steps)
                        self.results[measure].add(name, group, turn, worker.reply(30) / steps / 1e6)
                means = sorted(self.results[measure].means().items())
                print(f"  {turn + 1:2} {measure}:", ", ".join(f"{n} {v:.2f}" for n, v in means))
        for worker in workers.values():
            worker.send(0)
        for name, group, worker in alive():
            with self.attempt(name):
                self.finish(name, worker)
                if group == 0:
                    steps = (turn + 1) * sum(steps for _, _, steps in STEPS.values())
                    contenders.check_traced(name, worker, steps * FEWEST_KERNELS_A_STEP, False)


def summarise(results: dict[str, Measurements], doubtful: dict[str, set[str]]) -> int:
    """Gives the exit status. `doubtful` has, for each measure, the contenders that failed."""
    print("\nMeans, and their ratios to untraced with 95 % intervals")
    for measure, measured in results.items():
        print(f"\n{measure}")
        for name, mean in sorted(measured.means().items(), key=lambda item: item[1]):
            ratio = measured.ratio(name, UNTRACED) if name != UNTRACED else None
            print(
                f"  {name:16} {mean:9.2f}  {ratio or ''}{' FAILED' * (name in doubtful[measure])}"
            )
    print()
    missed = not results or any(doubtful.values())
    for measure, name, reference, most in TARGETS:
        if measure in results:
            ratio = results[measure].ratio(name, reference)
            if ratio is None or {name, reference} & doubtful[measure]:
                verdict = "NOT MEASURED"
            else:
                sure = ratio.groups > 2 and not ratio.low <= most <= ratio.high
                verdict = "met" if ratio.value <= most else "MISSED"
                verdict += f"{'' if sure else ', within the noise'}: {ratio}"
                missed |= ratio.value > most
            print(f"{measure}, {name} / {reference} <= {most}: {verdict}")
    return int(missed)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--trials", nargs="+", choices=SHARES, default=list(SHARES))
    add("--seconds", type=float, default=300, help="the time to share among the trials")
    add("--rounds", type=int, default=30, help="the most rounds in a trial")
    add("--launches", type=int, default=1_000_000, help="in a whole process")
    add("--turns", type=int, default=5, help=f"of {LAUNCHES_A_TURN} launches, for each process")
    add("--workers", type=int, default=6, help="GPT-2 processes of each contender")
    add("--without", nargs="+", default=[], metavar="CONTENDER")
    add("--nsys", default="nsys", help="Nsight Systems' program")
    add("--json", type=Path, help="a file for every measurement")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    end = time.monotonic() + options.seconds
    doubtful: dict[str, set[str]] = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        trials = Trials(options, Path(scratch), stack)
        unavailable = set(trials.failed)
        for number, trial in enumerate(options.trials):
            share = SHARES[trial] / sum(SHARES[later] for later in options.trials[number:])
            seconds = share * (end - time.monotonic())
            print(f"{trial}, for about {seconds:.0f} s")
            trials.deadline, trials.failed = time.monotonic() + seconds, set(unavailable)
            with trials.attempt(trial):
                getattr(trials, trial)()
            stack.close()
            for measure in trials.results:
                doubtful.setdefault(measure, trials.failed)
            if options.json:
                rows = {measure: each.rows() for measure, each in trials.results.items()}
                options.json.write_text(json.dumps(rows))
    return summarise(trials.results, doubtful)


if __name__ == "__main__":
    sys.exit(main())
