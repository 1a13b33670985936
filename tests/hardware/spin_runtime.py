"""Thin calls into spin.cu and the CUDA runtime, so that a trace holds only what was planted."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

LEGACY_STREAM = c_void_p(0)
COPY_BYTES = c_size_t(64 * 1024)
POLL_INTERVAL_MS = 0.1

STREAM_BLOCKING = 0
STREAM_NON_BLOCKING = 1
EVENT_DISABLE_TIMING = 2
HOST_TO_DEVICE = 1
DEVICE_TO_HOST = 2
CAPTURE_GLOBAL = 0
ERROR_NOT_READY = 600


def build_library() -> ctypes.CDLL:
    source = Path(__file__).with_name("spin.cu")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libspin.so")
        flags = ["-O2", "-arch=native", "-shared", "-cudart", "shared", "-Xcompiler", "-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


class Runtime:
    """All programs share five streams: more would share hardware queues and wait on each other."""

    def __init__(self) -> None:
        self.library = build_library()
        self.streams = [self.create_stream(STREAM_NON_BLOCKING) for _ in range(3)]
        self.blocking_streams = [self.create_stream(STREAM_BLOCKING) for _ in range(2)]
        self.event = self.create_event()
        self.device_buffer = self.create("cudaMalloc", COPY_BYTES)
        self.pinned_buffer = self.create("cudaMallocHost", COPY_BYTES)
        self.pageable_buffer = ctypes.create_string_buffer(COPY_BYTES.value)

    def call(self, function: str, *arguments: object) -> None:
        if error := getattr(self.library, function)(*arguments):
            raise RuntimeError(f"{function} failed with CUDA error {error}")

    def create(self, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self.call(function, byref(handle), *arguments)
        return handle

    def create_stream(self, flags: int) -> c_void_p:
        return self.create("cudaStreamCreateWithFlags", flags)

    def create_event(self) -> c_void_p:
        return self.create("cudaEventCreateWithFlags", EVENT_DISABLE_TIMING)

    def launch(self, kernel: str, stream: c_void_p, ms: float, count: int = 1) -> None:
        self.call(f"launch_{kernel}", stream, c_uint64(round(ms * 1e6)), count)

    def spin_host(self, ms: float) -> None:
        self.library.spin_host(c_uint64(round(ms * 1e6)))

    def record_event(self, stream: c_void_p, event: c_void_p | None = None) -> None:
        self.call("cudaEventRecord", event or self.event, stream)

    def wait_event(self, stream: c_void_p, event: c_void_p | None = None) -> None:
        self.call("cudaStreamWaitEvent", stream, event or self.event, 0)

    def wait_stream(self, waiter: c_void_p, awaited: c_void_p) -> None:
        """Make the calls of PyTorch's `Stream.wait_stream`, which uses a new event each time."""
        event = self.create_event()
        self.record_event(awaited, event)
        self.wait_event(waiter, event)
        self.call("cudaEventDestroy", event)

    def poll(self, query: str, handle: c_void_p) -> None:
        while getattr(self.library, query)(handle) == ERROR_NOT_READY:
            self.spin_host(POLL_INTERVAL_MS)

    def sync_event(self, event: c_void_p | None = None) -> None:
        self.call("cudaEventSynchronize", event or self.event)

    def sync_stream(self, stream: c_void_p) -> None:
        self.call("cudaStreamSynchronize", stream)

    def sync_device(self) -> None:
        self.call("cudaDeviceSynchronize")

    def upload(self, target: c_void_p, source: ctypes.Array) -> None:
        self.call("cudaMemcpy", target, source, c_size_t(len(source)), HOST_TO_DEVICE)

    def upload_async(self, target: c_void_p, source: ctypes.Array, stream: c_void_p) -> None:
        self.call("cudaMemcpyAsync", target, source, c_size_t(len(source)), HOST_TO_DEVICE, stream)

    def download(self, target: object) -> None:
        self.call("cudaMemcpy", target, self.device_buffer, COPY_BYTES, DEVICE_TO_HOST)

    def download_async(self, target: object, stream: c_void_p) -> None:
        self.call("cudaMemcpyAsync", target, self.device_buffer, COPY_BYTES, DEVICE_TO_HOST, stream)

    def capture_graph(self, stream: c_void_p, enqueue: Callable[[], None]) -> c_void_p:
        graph = c_void_p()
        self.call("cudaStreamBeginCapture", stream, CAPTURE_GLOBAL)
        enqueue()
        self.call("cudaStreamEndCapture", stream, byref(graph))
        executable = self.create("cudaGraphInstantiateWithFlags", graph, c_uint64(0))
        self.call("cudaGraphDestroy", graph)
        return executable
