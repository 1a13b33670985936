"""Builds OpenMP programs with GCC, and with the clang of scripts/peers/openmp."""

import functools
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from recorded import INCLUDE, _build_folder, compiled, record
from support import ROOT, tuples

import longpole

PEERS = Path(os.environ.get("LONGPOLE_PEERS", ROOT / ".venv" / "peers"))
SOURCES, EXAMPLES = ROOT / "tests" / "openmp", ROOT / "examples" / "openmp"
OFFLOAD = f"-fopenmp-targets={os.uname().machine}-pc-linux-gnu"
LIBRARY = ("-shared", "-fPIC")


def llvm():
    if not (PEERS / "clang").is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs {PEERS / 'clang'}")
        pytest.skip("no clang; run scripts/peers/openmp")
    return PEERS / "clang" / "usr" / "lib" / "llvm-19"


def header_flags():
    """For omp-tools.h, and none of clang's other headers."""
    return "-idirafter", str(llvm() / "lib" / "clang" / "19" / "include")


@functools.cache
def environment():
    """As on Debian, the runtime can be found by its full name, but not as `libomp.so`."""
    folder = Path(tempfile.mkdtemp(dir=_build_folder()))
    shared = [*llvm().parent.glob("*-linux-gnu/lib*.so.*"), llvm() / "lib" / "libomptarget.so.19.1"]
    for library in shared:
        (folder / library.name).symlink_to(library)
    # Threads that wait must not take the cores from those that work.
    return {"LD_LIBRARY_PATH": str(folder), "OMP_WAIT_POLICY": "passive"}


@functools.cache
def clang(source, *flags):
    output = Path(tempfile.mkdtemp(dir=_build_folder())) / source.stem
    command = [llvm() / "bin" / "clang", "-g", "-fopenmp", f"-I{INCLUDE}", f"-L{llvm() / 'lib'}"]
    done = subprocess.run(
        [*command, source, *flags, "-o", output],
        env=os.environ | environment(),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return output


def gcc(source, *flags):
    return compiled(source, "-g", "-fopenmp", *flags)


def scenes(compiler=clang):
    return compiler(SOURCES / "scenes.c")


def record_openmp(parent, *command, options=(), env=None, status=0, sched=False):
    """Gives the finished process and the trace, or None if nothing was recorded."""
    options = ["--sources", "openmp,markers" + ",sched" * sched, *options]
    done, folder = record(
        parent, *command, options=options, env=environment() | (env or {}), sched=sched
    )
    assert done.returncode == status, done.stderr
    return done, longpole.load(folder) if any(folder.glob("*/metadata")) else None


def constructs(trace):
    """How many spans each construct has."""
    counts = Counter()
    query = "SELECT name, count(*) FROM spans WHERE name LIKE 'omp %' GROUP BY ALL"
    for name, count in tuples(trace, query):
        counts[re.match(r"omp (.*?)(?: in |$)", name)[1]] += count
    return counts


def line_of(source, text):
    lines = source.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)
