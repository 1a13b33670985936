"""Finds LLVM's OpenMP runtime, on which programs built with GCC are recorded.

Whether it can take libgomp's place is decided in each process (native/recorder/openmp/gomp.cpp).
"""

import os
import platform
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from longpole.record.checks import Check

SHIM = "liblongpole-openmp.so"
_CHOSEN = "LONGPOLE_LIBOMP"
_FILES = ("libomp.so.5", "libomp.so")
_INSTALL = "Install it (Debian: libomp5, Fedora: libomp, conda: llvm-openmp)"


def _folders(environ: Mapping[str, str]) -> Iterator[Path]:
    yield from map(Path, filter(None, environ.get("LD_LIBRARY_PATH", "").split(":")))
    if conda := environ.get("CONDA_PREFIX"):
        yield Path(conda, "lib")
    system = (f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64", "/usr/lib")
    yield from map(Path, (*system, "/usr/local/lib"))
    releases = Path("/usr/lib").glob("llvm*/lib")
    yield from sorted(releases, key=lambda f: -int(re.sub(r"\D", "", f.parent.name) or 0))
    yield Path(environ.get("ROCM_PATH") or "/opt/rocm", "llvm", "lib")


def _find_libomp(environ: Mapping[str, str]) -> str | None:
    if chosen := environ.get(_CHOSEN):
        return str(Path(chosen).absolute())
    files = (folder / name for folder in _folders(environ) for name in _FILES)
    return next((str(file.absolute()) for file in files if os.access(file, os.R_OK)), None)


def environment(environ: Mapping[str, str]) -> dict[str, str]:
    libomp = _find_libomp(environ)
    return {_CHOSEN: libomp} if libomp else {}


def check(environ: Mapping[str, str]) -> Check:
    if environ.get("OMP_TOOL", "").lower() == "disabled":
        return Check("OpenMP", "warning", "OMP_TOOL=disabled keeps every tool out", "Unset it")
    libomp = _find_libomp(environ)
    if libomp and os.access(libomp, os.R_OK):
        return Check("OpenMP", "ok", f"through OMPT; programs built with GCC run on {libomp}")
    if libomp:
        return Check("OpenMP", "warning", f"{_CHOSEN} names {libomp}, which is missing", "Unset it")
    detail = "no libomp, which programs built with GCC need; the others bring their own"
    return Check("OpenMP", "absent", detail, f"{_INSTALL}, or name it in {_CHOSEN}")
