"""Compares what-ifs and findings on the OpenMP examples with recordings of the real change.

python benchmarks/openmp_accuracy.py [--cc clang] [--rounds 5]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import longpole

EXAMPLES = Path(__file__).resolve().parent.parent / "examples" / "openmp"
Prediction = Callable[[longpole.Trace], int]


def scaled(name: str, factor: float) -> Prediction:
    return lambda trace: int(trace.whatif({name: factor}).predicted_ns)


def found(kind: str) -> Prediction:
    def predict(trace: longpole.Trace) -> int:
        saving = next(row["saving_ns"] for row in trace.report().rows if row["kind"] == kind)
        return int(trace.path().length_ns - saving)

    return predict


# The program, its arguments before and after the change, and how the change is predicted.
CASES: dict[str, tuple[str, str, str, Prediction]] = {
    "loop twice as fast": ("imbalance", "50 10 5", "25 5 5", scaled("omp for*", 0.5)),
    "loop balanced": ("imbalance", "50 10 5", "20 20 5", found("imbalance")),
    "serial code shared": ("imbalance", "10 10 80", "10 10 20", found("idle_threads")),
    "lock held half as long": ("convoy", "16 4", "8 4", scaled("omp lock in*", 0.5)),
    "lock held a fortieth as long": ("convoy", "16 20", "0.4 20", scaled("omp lock in*", 0.025)),
    "lock held four times as long": ("convoy", "4 20", "16 20", scaled("omp lock in*", 4)),
    "long task twice as fast": ("tasks", "120 30", "60 30", scaled("*tasks.c:20)", 0.5)),
    "long task ten times as fast": ("tasks", "120 60", "12 60", scaled("*tasks.c:20)", 0.1)),
    "short task four times as slow": ("tasks", "60 30", "60 120", scaled("*tasks.c:22)", 4)),
}


def recorded(program: Path, arguments: str) -> longpole.Trace:
    folder = tempfile.mkdtemp(dir=program.parent)
    record = [sys.executable, "-m", "longpole", "record", "--no-report", "--sources", "openmp"]
    subprocess.run(
        [*record, "-o", folder, "--", str(program), *arguments.split()],
        env=os.environ | {"OMP_WAIT_POLICY": "passive"},
        capture_output=True,
        check=True,
    )
    return longpole.load(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cc", default="clang")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LONGPOLE_CACHE"] = f"{scratch}/cache"
        for title, (name, before, after, predict) in CASES.items():
            program = Path(scratch, name)
            if not program.exists():
                source = str(EXAMPLES / f"{name}.c")
                subprocess.run([args.cc, "-g", "-fopenmp", source, "-o", str(program)], check=True)
            pairs = [
                (predict(recorded(program, before)), recorded(program, after).path().length_ns)
                for _ in range(args.rounds)
            ]
            predicted, real = (statistics.median(each) / 1e6 for each in zip(*pairs, strict=True))
            error = predicted / real - 1
            print(f"{title:32} predicted {predicted:7.1f} ms, real {real:7.1f} ms, {error:+.1%}")


if __name__ == "__main__":
    main()
