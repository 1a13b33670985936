"""Record the planted and the real programs with Longpole. One failure does not stop the rest."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
LOG_LINES_SHOWN = 12


class Job(NamedTuple):
    program: str
    """A script of this folder with its arguments. It runs in the output folder."""
    record: str | None = None
    """Options of `longpole record`, or None for an untraced run."""
    is_timed: bool = False
    """It needs the GPU to itself."""
    seconds: int = 100


def own_profiler(program: str, record: str | None = None) -> Job:
    return Job(f"frameworks.py {program} --kernels {program}-kernels.json", record)


JOBS = {
    "planted": Job("run_with_spans.py", "--threads --only-within planted", True),
    "gpt2": Job("frameworks.py gpt2", "--only-within run", True),
    "gpt2-kernels": own_profiler("gpt2"),
    "torch-graph": Job("frameworks.py torch-graph", "--only-within run"),
    "torch-graph-kernels": own_profiler("torch-graph"),
    "jax": Job("frameworks.py jax", "--only-within run"),
    "jax-kernels": own_profiler("jax"),
    "profiler-first": own_profiler("profiler-first", ""),
    "profiler-later": own_profiler("profiler-later", ""),
}
# Their time depends on waking threads or on the host's memory, and so varies the most.
VARYING = "thread-handoff backward slow-producer slow-consumer two-workers pageable-upload"
ON_REQUEST = {
    "measure-varying": Job(
        f"run_with_spans.py {VARYING} --measure varying-ms.json --repeats 11", None, True, 200
    ),
    "planted-without-threads": Job("run_with_spans.py", "--only-within planted", True),
    "gpt2-threads": Job("frameworks.py gpt2", "--threads --only-within run", True),
    "jax-threads": Job("frameworks.py jax", "--threads --only-within run"),
    "measure": Job("run_with_spans.py --measure measured-ms.json --repeats 3", None, True, 300),
}


def name_the_host() -> None:
    """For this process and its children alone."""
    try:
        os.unshare(os.CLONE_NEWUTS)
        socket.sethostname("host")
    except (AttributeError, OSError) as error:
        print(f"The recordings will hold this host's name: {error}")


def run_command(command: list[str], folder: Path, log: Path, seconds: int) -> int:
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=output, start_new_session=True
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        return process.wait()


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def run_job(name: str, job: Job, folder: Path) -> bool:
    script, *arguments = job.program.split()
    command = [sys.executable, "-u", str(HERE / script), *arguments]
    log, start = folder / f"{name}.log", time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        recording = Path(scratch, name)
        if job.record is not None:
            options = ["--no-report", "-o", str(recording), *job.record.split()]
            command = [sys.executable, "-m", "longpole", "record", *options, "--", *command]
        status = run_command(command, folder, log, job.seconds)
        if recording.exists():
            with tarfile.open(folder / f"{name}.tar.xz", "w:xz") as archive:
                archive.add(recording, name, filter=without_owner)
    tail = log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN if status else -2 :]
    heading = f"{name}: exit {status} after {time.monotonic() - start:.0f} s"
    print("\n  ".join([heading, *(line[:200] for line in tail)]), flush=True)
    return status == 0


def main() -> None:
    known = JOBS | ON_REQUEST
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write archives, counts and logs")
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(known)} (default: the first nine)")
    arguments = parser.parse_args()
    folder, names = arguments.folder.resolve(), arguments.jobs or list(JOBS)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no job named {', '.join(unknown)}")
    folder.mkdir(parents=True, exist_ok=True)
    # Jobs run in another folder, from which a relative entry would not be found.
    if entries := os.environ.get("PYTHONPATH"):
        os.environ["PYTHONPATH"] = ":".join(map(os.path.abspath, entries.split(":")))
    name_the_host()

    def run(name: str) -> bool:
        return run_job(name, known[name], folder)

    timed = [name for name in names if known[name].is_timed]
    with ThreadPoolExecutor(len(names)) as pool:
        succeeded = list(pool.map(run, [name for name in names if name not in timed]))
    succeeded += map(run, timed)
    sys.exit(not all(succeeded))


if __name__ == "__main__":
    main()
