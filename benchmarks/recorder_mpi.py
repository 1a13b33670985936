"""What an MPI call costs under `longpole record`, beside EZTrace, on Open MPI.

Needs a C compiler, otf2-tools, and what scripts/peers/mpi installs. It runs in a network namespace
of its own, which has only loopback. Each round runs every tool once, in turn.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import LONGPOLE, judge

SOURCE = Path(__file__).resolve().with_suffix("") / "calls.c"
PEERS = Path(os.environ.get("LONGPOLE_PEERS", SOURCE.parents[2] / ".venv" / "peers"))
OPEN_MPI = PEERS / "openmpi"
_ALONE = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-")
_SETTINGS = {"OMPI_MCA_btl": "self,sm", "OMPI_MCA_pml": "ob1"}
_CLOCKS = {
    "elapsed": time.CLOCK_MONOTONIC,
    "thread": time.CLOCK_THREAD_CPUTIME_ID,
    "process": time.CLOCK_PROCESS_CPUTIME_ID,
}


def output_of(*command: object, cwd: Path | None = None) -> str:
    words, environ = list(map(str, command)), os.environ | _SETTINGS
    done = subprocess.run(words, capture_output=True, text=True, env=environ, cwd=cwd)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def tools(folder: Path) -> dict[str, list[object]]:
    (libraries,) = (PEERS / "eztrace" / "usr" / "lib").glob("*-linux-gnu")
    paths = [f"EZTRACE_LIBRARY_PATH={libraries}", f"LD_LIBRARY_PATH={libraries}:{OPEN_MPI}/lib"]
    eztrace = PEERS / "eztrace" / "usr" / "bin" / "eztrace"
    return {
        "untraced": [],
        "Longpole": [*LONGPOLE, "record", "--no-report", "-o", folder / "run", "--"],
        "EZTrace": ["env", *paths, eztrace, "-t", "openmpi"],
    }


def check_recording(folder: Path, calls: int) -> None:
    stats = json.loads(output_of(*LONGPOLE, "stats", folder, "--json"))
    if stats["totals"]["messages"] != calls // 2 + calls // 3 + 2:
        sys.exit(f"the recording lacks messages: {stats['totals']}, {stats['problems']}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500_000, help="of each sort, in a round")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--clock", choices=_CLOCKS, default="elapsed", help="CPU time bears load")
    options = parser.parse_args()
    times: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        program, folder = Path(scratch, "calls"), Path(scratch, "output")
        links = [f"-L{OPEN_MPI}/lib", f"-Wl,-rpath,{OPEN_MPI}/lib", "-lmpi"]
        output_of("cc", "-O2", f"-I{OPEN_MPI}/include", "-o", program, SOURCE, *links)
        starter = [
            *_ALONE,
            OPEN_MPI / "bin" / "mpiexec",
            "--allow-run-as-root",
            "--bind-to",
            "none",
        ]
        for number in range(options.rounds):
            for tool, words in tools(folder).items():
                folder.mkdir()
                command = [*words, program, options.calls, _CLOCKS[options.clock]]
                printed = output_of(*starter, "-n", 1, *command, cwd=folder)
                for line in printed.splitlines():
                    sort, _, ns = line.rpartition(": ")
                    if ns.replace(".", "").isdecimal():
                        times.setdefault(sort, {}).setdefault(tool, []).append(float(ns))
                if tool == "Longpole" and number == 0:
                    check_recording(folder / "run", options.calls)
                shutil.rmtree(folder)

    print(f"{'ns a call, median':24}{'untraced':>10}{'Longpole adds':>15}{'EZTrace adds':>15}")
    targets = []
    for sort, runs in times.items():
        plain, ours, theirs = map(statistics.median, runs.values())
        print(f"{sort:24}{plain:10.0f}{ours - plain:15.0f}{theirs - plain:15.0f}")
        targets.append(
            (f"{sort}: share of EZTrace's", (ours - plain) / (theirs - plain), "<=", 0.333)
        )
    return judge(targets)


if __name__ == "__main__":
    sys.exit(main())
