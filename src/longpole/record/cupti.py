"""Finds the CUPTI libraries that the recorder may load into a program that brings none."""

import glob
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from longpole.record.command import Command

_LIBRARIES = ("libcupti.so.13", "libcupti.so.12")
_IN_PACKAGES = ("nvidia/cu13/lib", "nvidia/cuda_cupti/lib")
_IN_TOOLKIT = ("extras/CUPTI/lib64", "lib64", "lib", "targets/*/lib", "lib/*-linux-gnu")
_IN_PREFIX = (*(f"lib/python3*/site-packages/{each}" for each in _IN_PACKAGES), *_IN_TOOLKIT)


def _places(
    environ: Mapping[str, str], command: Command | None
) -> Iterator[tuple[str | Path | None, tuple[str, ...]]]:
    """Folders, each with where to look in it. Those nearest to the program come first."""
    path = environ.get("PATH")
    for folder in environ.get("LD_LIBRARY_PATH", "").split(":"):
        yield folder, ("",)
    for folder in environ.get("PYTHONPATH", "").split(":"):
        yield folder, _IN_PACKAGES
    if command:
        # Links are not followed: a virtual environment's python is one, and leads out of it.
        later = [Path(word) for word in command.words[1:] if "bin/python" in word]
        for program in (command.file, command.interpreter(), *later):
            yield program and program.parent.parent, _IN_PREFIX
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        yield environ.get(name), _IN_PREFIX
    if python := shutil.which("python3", path=path):
        yield Path(python).parent.parent, _IN_PREFIX
    for folder in sys.path:
        yield folder, _IN_PACKAGES
    for name in ("CUDA_HOME", "CUDA_PATH"):
        yield environ.get(name), _IN_TOOLKIT
    if nvcc := shutil.which("nvcc", path=path):
        yield Path(os.path.realpath(nvcc)).parent.parent, _IN_TOOLKIT
    newest_first = sorted(map(str, Path("/usr/local").glob("cuda-*")), reverse=True)
    for toolkit in (sys.prefix, "/usr/local/cuda", *newest_first, "/opt/cuda", "/usr"):
        yield toolkit, _IN_TOOLKIT


def _libraries_in(folder: str | Path, subfolder: str) -> list[str]:
    # Path.glob would slow the start of every recording.
    patterns = (os.path.join(subfolder, name) for name in _LIBRARIES)  # noqa: PTH118
    found = (file for each in patterns for file in glob.glob(each, root_dir=folder))  # noqa: PTH207
    return [str(Path(folder, file).absolute()) for file in found]


def candidates(environ: Mapping[str, str], command: Command | None = None) -> list[str]:
    """The user's own choice, and then each library that is found, once."""
    files: list[str] = []
    for given in filter(None, environ.get("LONGPOLE_CUPTI", "").split("\n")):
        # The program may change its folder before it loads a relative path.
        own = str(Path(given).absolute()) if "/" in given else given
        files += _libraries_in(given, "") or [own]
    for folder, subfolders in dict.fromkeys(_places(environ, command)):
        if folder:
            files += (file for each in subfolders for file in _libraries_in(folder, each))
    by_target: dict[str, str] = {}
    for file in files:
        by_target.setdefault(os.path.realpath(file), file)
    return [file for file in by_target.values() if "\n" not in file]
