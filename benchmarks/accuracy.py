"""Prints each H100 program's worst what-if error, as a share of its run, and the real fixes.

python benchmarks/accuracy.py
"""

import json
from collections import Counter
from pathlib import Path

import longpole

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "h100"
RECORDINGS = FIXTURES.parent / "recordings" / "h100"


def worst_percent(
    traces: list[longpole.Trace], within: str, measured: dict[str, float], untraced_ns: int | None
) -> float:
    errors = []
    for trace in traces:
        for case in measured.keys() - {"baseline"}:
            scale = [(name, float(f)) for name, f in (c.split("*") for c in case.split(","))]
            saving = trace.whatif(scale, within=within, untraced_ns=untraced_ns).saving_ns / 1e6
            errors.append(abs(measured["baseline"] - measured[case] - saving))
    return 100 * max(errors) / measured["baseline"]


def print_programs(is_recorded: bool) -> None:
    """From Longpole's recording, or from PyTorch's profiler with and without sync records."""
    folder = RECORDINGS if is_recorded else FIXTURES
    heading = "recorded" if is_recorded else "PyTorch profiler"
    print(f"\n{heading:18} changes  as traced  with --untraced")
    for program, measured in json.loads((folder / "measured-ms.json").read_text()).items():
        files = (
            ["planted"] if is_recorded else [f"{program}-{r}.json.gz" for r in ("default", "sync")]
        )
        traces = [longpole.load(folder / file) for file in files]
        traced, untraced = (
            worst_percent(traces, program if is_recorded else "run", measured, ns)
            for ns in (None, round(measured["baseline"] * 1e6))
        )
        print(f"{program:18} {len(measured) - 1:7} {traced:8.2f} % {untraced:14.2f} %")


def kernel_times(trace: longpole.Trace) -> Counter[str]:
    times: Counter[str] = Counter()
    for row in trace.stats(kind="kernel").rows:
        times[row["name"]] += row["total_ns"]
    return times


def print_real_fixes() -> None:
    """The GEMMs' factor is the time of the kernels that replaced them, over their own."""
    real = json.loads((FIXTURES / "models-ms.json").read_text())
    print(f"\n{'model':14}  before    after  predicted  with --untraced")
    for model, ms in real.items():
        before, after = (
            longpole.load(FIXTURES / f"{model}-{s}.json.xz") for s in ("before", "after")
        )
        old = kernel_times(before)
        slow = sum(ns for name, ns in old.items() if "align1" in name)
        scale = {"*align1*": (kernel_times(after) - old).total() / slow} if "gpt2" in model else {}
        no_wait = [] if scale else ["log_loss"]
        traced, untraced = (
            ms["before"]
            - before.whatif(scale, no_wait=no_wait, within="run", untraced_ns=ns).saving_ns / 1e6
            for ns in (None, round(ms["before"] * 1e6))
        )
        print(f"{model:14} {ms['before']:7.1f} {ms['after']:8.1f} {traced:10.1f} {untraced:16.1f}")


if __name__ == "__main__":
    print_programs(is_recorded=True)
    print_programs(is_recorded=False)
    print_real_fixes()
