"""The tools that are compared, and proof that each really traced."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from timing import LONGPOLE

from longpole.record import cupti
from recorder_gpu.workers import Failure, Tool, Worker

HERE = Path(__file__).resolve().parent
WARM_UP_LAUNCHES = 5000
UNTRACED = "untraced"
RECORDED = "longpole"
REPORTED = "longpole+report"
FLOOR = "floor"
ACTIVITY_FLOOR = "activity-floor"
NSIGHT = "nsys"
PROFILER = "torch-profiler"
_NSIGHT_FLAGS = ("--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "--resolve-symbols=false")


def _run(*command: str | Path, **environment: str) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=90, env=os.environ | environment
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from None
    if done.returncode:
        raise Failure(done.stderr[-1500:])
    return done.stdout


def _toolkit() -> Path:
    return Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]


def build_launches(scratch: Path) -> Path:
    program = scratch / "launches"
    flags = ("-O2", "-arch=native", f"-DWARM_UP_LAUNCHES={WARM_UP_LAUNCHES}")
    _run(
        shutil.which("nvcc") or _toolkit() / "bin/nvcc", *flags, HERE / "launches.cu", "-o", program
    )
    return program


def untraced(output: Path) -> list[str]:
    return []


def longpole(*flags: str) -> Tool:
    return lambda output: [*LONGPOLE, "record", *flags, "-o", output / "run", "--"]


def nsight(program: str) -> Tool:
    if not shutil.which(program):
        raise Failure(f"there is no {program}; name it with --nsys")
    return lambda output: [program, "profile", *_NSIGHT_FLAGS, f"--output={output}/run"]


def floor(scratch: Path, activity_only: bool) -> Tool:
    """It gets the CUPTI that `longpole record` would choose."""
    candidates = [Path(path) for path in cupti.candidates(os.environ) if Path(path).is_file()]
    if not candidates:
        raise Failure("no CUPTI was found; name it in LONGPOLE_CUPTI")
    folder, root = candidates[0].parent, HERE.parents[1]
    recorder, kinds = root / "native/recorder", scratch / "model/kinds.hpp"
    kinds.parent.mkdir(exist_ok=True)
    _run(
        sys.executable,
        root / "native/generate_kinds.py",
        root / "src/longpole/model/kinds.py",
        kinds,
    )
    includes = [recorder, scratch, folder.parent / "include"]
    includes += [_toolkit() / "include", _toolkit() / "extras/CUPTI/include"]
    library = scratch / f"floor{activity_only:d}.so"
    _run(
        *("c++", "-std=c++20", "-O2", "-shared", "-fPIC", "-pthread", "-o", library),
        *(f"-I{include}" for include in includes),
        *(HERE / "floor.cpp", recorder / "cuda/call_table.cpp", recorder / "core/settings.cpp"),
        recorder / "core/system.cpp",
        *(f"-DACTIVITY_ONLY={activity_only:d}", candidates[0]),
        *(f"-Wl,-rpath,{folder}", "-Wl,--no-undefined"),
    )
    injection = f"CUDA_INJECTION64_PATH={library}"
    return lambda output: ["env", injection, f"FLOOR_KERNELS={output}/kernels"]


def check_traced(contender: str, worker: Worker, kernels: int, exactly: bool = True) -> None:
    """A tool that silently traced nothing would look cheap."""
    if contender in (RECORDED, REPORTED):
        command = (*LONGPOLE, "stats", worker.output / "run", "--json")
        stats = json.loads(_run(*command, LONGPOLE_CACHE=str(worker.folder / "cache")))
        found = stats["totals"]["kernels"]
        problems = {problem["code"]: problem["count"] for problem in stats["problems"]}
        print(f"  {contender} holds {found:,} kernels; problems: {problems or 'none'}")
    elif contender in (FLOOR, ACTIVITY_FLOOR):
        count = worker.output / "kernels"
        found, exactly = int(count.read_text() or 0) if count.exists() else 0, False
    elif contender == NSIGHT:
        found, exactly = worker.bytes_written() // 4, False
    else:
        return
    if found < kernels or (exactly and found != kernels):
        raise worker.failure(f"it traced {found:,} kernels of {kernels:,}")
