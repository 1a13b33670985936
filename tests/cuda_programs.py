"""Builds a stand-in CUDA from tests/cuda/, against NVIDIA's headers, and records programs on it."""

import functools
from importlib.metadata import distribution
from pathlib import Path

from recorded import compiled, record

SOURCES = Path(__file__).parent / "cuda"
CUPTI_VERSIONS = {12: 26, 13: 130001}


def header_flags():
    headers = distribution("nvidia-cuda-cupti").locate_file("nvidia/cu13/include")
    return "-isystem", str(headers), f"-I{SOURCES}"


@functools.cache
def _library(name, soname, *flags):
    flags = ("-shared", "-fPIC", "-Wall", "-Werror", f"-Wl,-soname,{soname}", *flags)
    built = compiled(SOURCES / f"stand_in_{name}.c", *header_flags(), *flags)
    return built.rename(built.with_name(soname))


def linked_to(library):
    return str(library), f"-Wl,-rpath,{library.parent}"


def driver():
    """The driver and the runtime in one, which ctypes can load too."""
    return _library("driver", "libcuda.so.1")


def cupti():
    return _library("cupti", "libcupti.so.13", "-Wl,-Bsymbolic", *linked_to(driver()))


def cuda_program(source, *flags):
    """Builds C that includes "stand_in.h", as `compiled` does."""
    return compiled(source, *header_flags(), *flags, *linked_to(driver()))


def scenes():
    return cuda_program(SOURCES / "stand_in_scenes.c", "-g")


def record_cuda(parent, *command, env=None, **choices):
    """As `record`, with the stand-in CUPTI."""
    return record(parent, *command, env={"LONGPOLE_CUPTI": cupti()} | (env or {}), **choices)
