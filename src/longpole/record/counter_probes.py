"""Tries the sources of counters, in a process of its own, and prints what it found as JSON."""

import ctypes
import json
import os
import platform
import struct
import sys

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319, "s390x": 331}
_HARDWARE, _SOFTWARE, _OUTSIDE_KERNEL, _AMD_GPUS = 0, 1, 0b1100000, 2


def _perf_error(event_type: int, flags: int, pid: int, cpu: int) -> int:
    attributes = struct.pack("=II32xQ16x", event_type, 64, flags)
    call = ctypes.CDLL(None, use_errno=True).syscall
    numbers = map(ctypes.c_long, (pid, cpu, -1, 0))
    file = call(_PERF_EVENT_OPEN.get(platform.machine(), -1), attributes, *numbers)
    return ctypes.get_errno() if file < 0 else 0


def _library(*paths: str) -> ctypes.CDLL | None:
    for path in paths:
        try:
            return ctypes.CDLL(path)
        except OSError:
            continue
    return None


def perf() -> dict[str, int]:
    return {
        "software": _perf_error(_SOFTWARE, _OUTSIDE_KERNEL, 0, -1),
        "hardware": _perf_error(_HARDWARE, _OUTSIDE_KERNEL, 0, -1),
        "kernel": _perf_error(_SOFTWARE, 0, 0, -1),
        "sockets": _perf_error(_SOFTWARE, 0, -1, 0),
    }


def papi() -> dict[str, int]:
    endings = ("", ".7.3", ".7.2", ".7.1", ".7.0", ".6.0", ".5")
    if (library := _library(*(f"libpapi.so{ending}" for ending in endings))) is None:
        return {}
    versions = (major << 24 | minor << 16 for major in (7, 6, 5) for minor in range(10))
    return {"version": next((v for v in versions if library.PAPI_library_init(v) == v), 0)}


def nvml() -> dict[str, int]:
    library = _library("libnvidia-ml.so.1")
    return {} if library is None else {"error": library.nvmlInit_v2()}


def amd_smi() -> dict[str, int]:
    folders = ("", os.environ.get("ROCM_PATH", "/opt/rocm") + "/lib/")
    endings = ("", ".26", ".25", ".24")
    library = _library(*(f"{f}libamd_smi.so{ending}" for f in folders for ending in endings))
    return {} if library is None else {"error": library.amdsmi_init(ctypes.c_uint64(_AMD_GPUS))}


if __name__ == "__main__":
    probe = {each.__name__: each for each in (perf, papi, nvml, amd_smi)}[sys.argv[1]]
    print("\n" + json.dumps(probe()))
