"""Run planted programs for `longpole record --only-within planted`, each in a range of its name."""

import argparse
import gc
from pathlib import Path

import recording
from record_planted import ALL_PROGRAMS, REPEATS, measure
from run_with_nvtx import Chain
from spin_runtime import Runtime

import longpole


def main() -> None:
    programs = ALL_PROGRAMS
    programs["chain"] = Chain
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help="which to run (default: all)")
    parser.add_argument("--measure", type=Path, help="write the times of real changes here instead")
    parser.add_argument("--repeats", type=int, default=REPEATS, help="runs of each real change")
    arguments = parser.parse_args()
    names = arguments.programs or list(programs)

    recording.mark = longpole.span
    cuda = Runtime()
    # A full collection, with PyTorch imported, takes longer than a program's run.
    gc.freeze()
    if arguments.measure:
        times = {}
        for name in names:
            times[name] = measure(cuda, name, arguments.repeats)
            recording.write_json(arguments.measure, times)
        return
    built = {name: programs[name](cuda, {}) for name in names}
    for program in built.values():
        program.prime()
        program.run()
    with longpole.span("planted"):
        for name, program in built.items():
            program.prime()
            with longpole.span(name):
                ms = program.run()
            print(f"{name}: {ms:.2f} ms")


if __name__ == "__main__":
    main()
