"""Trace the planted programs, and time them with each kernel and host range really changed."""

import argparse
import json
import statistics
from pathlib import Path

from patterns import PATTERNS
from planted import PROGRAMS, Program
from recording import record_trace, write_json
from spin_runtime import Runtime

REPEATS = 5
ALL_PROGRAMS = PROGRAMS | PATTERNS


def scenarios(program: type[Program]) -> list[str]:
    singles = [f"{name}*{factor}" for name in program.durations_ms for factor in (0.5, 2)]
    return ["baseline", *singles, *program.mixes]


def parse_factors(scenario: str) -> dict[str, float]:
    if scenario == "baseline":
        return {}
    changes = (change.split("*") for change in scenario.split(","))
    return {name: float(factor) for name, factor in changes}


def measure(cuda: Runtime, name: str, repeats: int = REPEATS) -> dict[str, float]:
    ALL_PROGRAMS[name](cuda, {}).run()
    changed = {
        each: ALL_PROGRAMS[name](cuda, parse_factors(each))
        for each in scenarios(ALL_PROGRAMS[name])
    }
    # Interleaved, since the time that waking a thread or copying takes drifts by more than 1 %.
    rounds = [[program.run() for program in changed.values()] for _ in range(repeats)]
    medians = {}
    for scenario, times in zip(changed, zip(*rounds, strict=True), strict=True):
        medians[scenario] = round(statistics.median(times), 2)
        print(f"{name} {scenario}: {medians[scenario]} ms ({min(times):.2f} to {max(times):.2f})")
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write traces and measured-ms.json")
    parser.add_argument("programs", nargs="*", help="which to record (default: all)")
    arguments = parser.parse_args()
    folder, names = arguments.folder, arguments.programs or list(ALL_PROGRAMS)
    if unknown := [name for name in names if name not in ALL_PROGRAMS]:
        parser.error(f"no program named {', '.join(unknown)}")
    folder.mkdir(parents=True, exist_ok=True)

    times_path = folder / "measured-ms.json"
    earlier_times = json.loads(times_path.read_text()) if times_path.exists() else {}

    cuda = Runtime()
    # Time first: the profiler's hooks stay in the process once it has run.
    write_json(times_path, earlier_times | {name: measure(cuda, name) for name in names})
    for mode in ("default", "sync"):
        for name in names:
            program = ALL_PROGRAMS[name](cuda, {})
            path = folder / f"{name}-{mode}.json.gz"
            record_trace(path, program.prime, program.run, sync_records=mode == "sync")


if __name__ == "__main__":
    main()
