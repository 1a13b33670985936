"""Prints each H100 program's worst what-if error, as a share of its run.

python benchmarks/accuracy.py
"""

import json
from pathlib import Path

import longpole

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "h100"


def worst_percent(program: str, measured: dict[str, float], untraced_ns: int | None) -> float:
    errors = []
    for records in ("default", "sync"):
        trace = longpole.load(FIXTURES / f"{program}-{records}.json.gz")
        for case in measured.keys() - {"baseline"}:
            scale = [(name, float(f)) for name, f in (c.split("*") for c in case.split(","))]
            saving = trace.whatif(scale, within="run", untraced_ns=untraced_ns).saving_ns / 1e6
            errors.append(abs(measured["baseline"] - measured[case] - saving))
    return 100 * max(errors) / measured["baseline"]


if __name__ == "__main__":
    print(f"{'program':18} changes  as traced  with --untraced")
    for program, measured in json.loads((FIXTURES / "measured-ms.json").read_text()).items():
        untraced = worst_percent(program, measured, round(measured["baseline"] * 1e6))
        traced = worst_percent(program, measured, None)
        print(f"{program:18} {len(measured) - 1:7} {traced:8.2f} % {untraced:14.2f} %")
