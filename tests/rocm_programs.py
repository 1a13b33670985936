"""Builds a stand-in ROCm from tests/rocm/, and records the programs that play on it."""

import functools
import shutil
import sys
from pathlib import Path

from recorded import compiled, record

SOURCES = Path(__file__).parent / "rocm"
SDK = "librocprofiler-sdk.so"


def library(name, *flags):
    return compiled(SOURCES / f"{name}.c", "-shared", "-fPIC", "-Wall", "-Werror", *flags)


def install(folder, sdk=SDK):
    """Puts ROCm's libraries in the folder, with the SDK under that name, or without it."""
    folder.mkdir(parents=True)
    beside = "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
    register = library("register", "-Wl,-soname,librocprofiler-register.so", beside)
    shutil.copy(register, folder / "librocprofiler-register.so")
    shutil.copy(library("runtime", register, beside), folder / "libamdhip64.so")
    shutil.copy(library("roctx"), folder / "librocprofiler-sdk-roctx.so")
    if sdk:
        shutil.copy(library("sdk"), folder / sdk)
    return folder


@functools.cache
def whole_rocm():
    return install(library("sdk").parent / "rocm" / "lib")


def command(program, *arguments, version=10000, rocm=None):
    script = SOURCES / "programs.py"
    return [sys.executable, "-S", script, rocm or whole_rocm(), version, program, *arguments]


def play(parent, *program, options=(), env=None, **choices):
    """Gives the finished launcher and the recording's folder."""
    machine = {"LD_PRELOAD": library("machine"), "ROCM_PATH": whole_rocm().parent}
    return record(parent, *command(*program, **choices), options=options, env=machine | (env or {}))
