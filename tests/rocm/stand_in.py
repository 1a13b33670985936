"""Plays a ROCm program inside the recorded process, on a clock of its own, through sdk.c."""

import ctypes
import itertools
import os
import struct
import time
from contextlib import contextmanager
from ctypes import c_uint64

import layouts
from layouts import packed

HOST, GPUS = 7000, (7002, 7005)
_OTHER_CALLS = """hipMemcpy hipDeviceSynchronize hipGetLastError hipMalloc hipLaunchKernel_spt
hipStreamSynchronize_spt hsa_signal_store_screlease hsa_signal_wait_scacquire hsa_agent_get_info
roctxRangePop roctxProfilerPause roctxProfilerResume ncclGroupStart ncclGroupEnd ncclCommCount"""


def address(buffer):
    return ctypes.addressof(buffer)


def _buffer(data):
    return (ctypes.c_char * len(data)).from_buffer_copy(data)


class Rocm:
    def __init__(self, folder, version, calls=()):
        self.version, self.folder = version, folder
        self._callbacks, self._buffers = (
            layouts.callback_kinds(version),
            layouts.buffer_kinds(version),
        )
        names = dict.fromkeys([*layouts.ARGUMENTS, *_OTHER_CALLS.split(), *calls])
        # The numbers differ between versions, and in the last one they pass 512.
        self._operations = {kind: [] for kind in self._callbacks}
        self._operations["CODE_OBJECT"] = ["NONE", "LOAD", "DEVICE_KERNEL_SYMBOL_REGISTER"]
        self._operations["HIP_RUNTIME_API"] = [f"hipUnused{n}" for n in range(version // 20 % 515)]
        for name in names:
            self._operations.get(layouts.kind_of_call(name), []).append(name)
        lines = [f"b {number} {kind}" for number, kind in enumerate(self._buffers)]
        for number, kind in enumerate(self._callbacks):
            lines += [f"c {number} {kind}", *(f"o {number} {o}" for o in self._operations[kind])]
        os.environ.update(STAND_IN_VERSION=str(version), STAND_IN_NAMES="\n".join(lines))

        self._process = ctypes.CDLL(None)
        self._clock = ctypes.c_int64.in_dll(self._process, "stand_in_time")
        self.now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        self._ids, self._kernels, self._open = itertools.count(1), {}, []
        self.is_traced = ctypes.CDLL(f"{folder}/libamdhip64.so").stand_in_start() == 0
        if self.is_traced:
            self.sdk = self._process
            self.sdk.stand_in_external_id.restype = c_uint64

    @property
    def now(self):
        return self._clock.value

    @now.setter
    def now(self, value):
        self._clock.value = value

    def _call_back(self, kind, name, phase, correlation, payload, kept):
        if self.is_traced and kind in self._callbacks:
            numbers = self._callbacks.index(kind), self._operations[kind].index(name), phase
            self.sdk.stand_in_call_back(
                *numbers, c_uint64(correlation), payload, ctypes.byref(kept)
            )

    def enter(self, name, **arguments):
        """Gives the function that ends the call."""
        text = ctypes.create_string_buffer(arguments.get("text", "").encode())
        made = c_uint64(0xBAD)
        given = arguments | {"text": address(text), "made": address(made)}
        data, result_at = layouts.call_payload(self.version, name, given)
        call = layouts.kind_of_call(name), name
        correlation, payload, kept = next(self._ids), _buffer(data), c_uint64()
        self._open.append(correlation)
        self._call_back(*call, 1, correlation, payload, kept)

        def leave(result=0, alive=text):
            made.value = arguments.get("made", 0)
            struct.pack_into("Q", payload, result_at, result)
            self._call_back(*call, 2, correlation, payload, kept)
            self._open.remove(correlation)

        return leave

    @contextmanager
    def inside(self, name, result=0, **arguments):
        self.now += 1000
        leave = self.enter(name, **arguments)
        self.now += 1000
        yield
        self.now += 1000
        leave(result)

    def call(self, name, until=0, **arguments):
        with self.inside(name, **arguments):
            self.now = max(self.now, until)

    def add_record(self, kind, data):
        if self.is_traced:
            number = self._buffers.index(kind)
            struct.pack_into("I", data, 8, number)
            self.sdk.stand_in_add_record(number, _buffer(data), ctypes.c_size_t(len(data)))

    def _correlations(self, request):
        own = self._open[-1] if self._open else next(self._ids)
        tag = self.sdk.stand_in_external_id(request, c_uint64(own)) if self.is_traced else 0
        return {"q16": own, "q24": tag}

    def load_code(self, content=b"", uri="memory://1#offset=0x10&size=4"):
        """Gives the code object's id. With no content, the URI names a file."""
        number, memory = next(self._ids), _buffer(content)
        text = ctypes.create_string_buffer(uri.encode())
        stored = {"i64": 2, "q72": address(memory), "q80": len(content)} if content else {"i64": 1}
        data = packed(88, q8=number, q32=address(text), **stored)
        self._call_back("CODE_OBJECT", "LOAD", 1, 0, _buffer(data), c_uint64())
        return number

    def announce(self, symbol, code=0, phase=1):
        """Phase 2 unloads the kernel."""
        number = self._kernels.setdefault(symbol, len(self._kernels) + 1)
        text = ctypes.create_string_buffer(f"{symbol}.kd".encode())
        size = 72 if self.version < layouts.V06 else 88
        data = packed(size, q8=number, q16=code, q24=address(text), i56=16, i60=40, i64=4)
        operation = "DEVICE_KERNEL_SYMBOL_REGISTER"
        self._call_back("CODE_OBJECT", operation, phase, 0, _buffer(data), c_uint64())

    def dispatch(self, symbol, start, end, gpu=0, queue=1, grid=(1024, 2, 1), size=184):
        if symbol not in self._kernels:
            self.announce(symbol)
        info = {"q56": 72, "q64": GPUS[gpu], "q72": queue, "q80": self._kernels[symbol]}
        info |= {"i96": 24, "i100": 4096, "i104": 256, "i108": 1, "i112": 1}
        info |= dict(zip(("i116", "i120", "i124"), grid, strict=True))
        data = packed(184, q0=size, i12=2, **self._correlations(11), q40=start, q48=end, **info)
        self.add_record("KERNEL_DISPATCH", data)

    def copy(self, direction, start, end, size, gpu=0):
        """The direction is 1 from host to host, 2 to the device, 3 from it, and 4 within it."""
        target = GPUS[gpu] if direction in (2, 4) else HOST
        source = GPUS[gpu] if direction in (3, 4) else HOST
        fields = {"i12": direction, "q40": start, "q48": end, "q56": target, "q64": source}
        record_size = 80 if self.version < layouts.V10 else 96
        self.add_record(
            "MEMORY_COPY", packed(record_size, **self._correlations(10), **fields, q72=size)
        )

    def launch(self, symbol, duration, after=0, by="hipLaunchKernel", gpu=0, **arguments):
        """Gives the time at which the kernel ends."""
        with self.inside(by, **arguments), self.inside("hsa_signal_store_screlease"):
            start = max(self.now + 5000, after + 1000)
            self.dispatch(symbol, start, start + duration, gpu)
        return start + duration
