"""What the doctor runs in a child process, since a driver may crash or hang in any call.

`python -m longpole.record.probes NAME [ARGUMENT]` prints the answer as a last line of JSON.
"""

import ctypes
import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import longpole

RANGE, OPEN_RANGE = "self-test", "open when killed"
RANGES = 1000
GPU_BYTES = 1 << 20
_FILL_VALUE = 0x5A


class _DriverError(Exception):
    pass


def _driver() -> Callable[..., None]:
    library = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, name)(*arguments):
            text = ctypes.c_char_p()
            library.cuGetErrorName(status, ctypes.byref(text))
            raise _DriverError(f"{name} gave {(text.value or b'error').decode()} ({status})")

    return call


def _number(call: Callable[..., None], name: str, *arguments: int) -> int:
    value = ctypes.c_int()
    call(name, ctypes.byref(value), *arguments)
    return value.value


def driver() -> dict[str, Any]:
    try:
        call = _driver()
    except OSError as error:
        return {"absent": str(error)}
    answer: dict[str, Any] = {"gpus": []}
    try:
        answer["version"] = _number(call, "cuDriverGetVersion")
        call("cuInit", 0)
        for ordinal in range(_number(call, "cuDeviceGetCount")):
            name = ctypes.create_string_buffer(256)
            call("cuDeviceGetName", name, len(name), _number(call, "cuDeviceGet", ordinal))
            answer["gpus"].append(name.value.decode(errors="replace"))
    except _DriverError as error:
        answer["refused"] = str(error)
    return answer


def cupti(path: str) -> dict[str, Any]:
    version = ctypes.c_uint32()
    ctypes.CDLL(path).cuptiGetVersion(ctypes.byref(version))
    return {"version": version.value}


def fill_and_copy() -> dict[str, Any]:
    call = _driver()
    call("cuInit", 0)
    context, memory, size = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_size_t(GPU_BYTES)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), _number(call, "cuDeviceGet", 0))
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(memory), size)
    call("cuMemsetD8_v2", memory, ctypes.c_ubyte(_FILL_VALUE), size)
    copy = ctypes.create_string_buffer(GPU_BYTES)
    call("cuMemcpyDtoH_v2", copy, memory, size)
    call("cuCtxSynchronize")
    if copy.raw != bytes([_FILL_VALUE]) * GPU_BYTES:
        raise _DriverError("the GPU gave back other bytes than it was filled with")
    return {}


def ranges() -> dict[str, Any]:
    for _ in range(RANGES):
        with longpole.span(RANGE):
            pass
    return {}


def ranges_and_die() -> dict[str, Any]:
    with longpole.span(OPEN_RANGE):
        ranges()
        os.kill(os.getpid(), signal.SIGKILL)
    return {}


def mpi(path: str) -> dict[str, Any]:
    """Neither starts MPI, nor needs it started."""
    library, version = ctypes.CDLL(path), ctypes.create_string_buffer(1 << 16)
    library.MPI_Get_library_version(version, ctypes.byref(ctypes.c_int()))
    found = (ctypes.c_char_p * 4)()
    ctypes.CDLL(None).dladdr(library.MPI_Send, found)
    first_words = version.value.decode(errors="replace").partition("\n")[0].partition(",")[0]
    return {"version": " ".join(first_words.split()), "entrance": os.fsdecode(found[0] or b"")}


def count(folder: str) -> dict[str, Any]:
    trace = longpole.load(folder)
    stats = trace.stats()
    keys = ("name", "kind", "count", "bytes")
    return {"rows": [{k: row[k] for k in keys} for row in stats.rows], "problems": stats.problems}


_PROBES: list[Callable[..., object]] = [
    driver,
    cupti,
    mpi,
    fill_and_copy,
    ranges,
    ranges_and_die,
    count,
]

if __name__ == "__main__":
    try:
        probe = next(each for each in _PROBES if each.__name__ == sys.argv[1])
        print("\n" + json.dumps(probe(*sys.argv[2:])))
    except (_DriverError, OSError, AttributeError, longpole.LongpoleError) as failure:
        sys.exit(str(failure))
