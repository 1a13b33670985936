"""Programs whose dependencies are known, because they were planted.

`durations_ms` names every kernel and host range. `mixes` are the changes of two at once that
move the critical path. `decoy` is never on the baseline's path.
"""

from concurrent.futures import ThreadPoolExecutor
from ctypes import c_void_p
from typing import ClassVar

import recording
import torch
from spin_runtime import COPY_BYTES, LEGACY_STREAM, Runtime


class Program:
    steps = 4
    durations_ms: ClassVar[dict[str, float]]
    mixes: tuple[str, ...]

    def __init__(self, cuda: Runtime, factors: dict[str, float]) -> None:
        self.cuda = cuda
        self.main_stream, self.side_stream, self.decoy_stream = cuda.streams
        self.scaled_ms = dict(self.durations_ms)
        for name, factor in factors.items():
            self.scaled_ms[name] *= factor
        self.set_up()

    def set_up(self) -> None:
        pass

    def step(self) -> None:
        raise NotImplementedError

    def run(self) -> float:
        return recording.run_steps(self.step, self.steps, self.cuda.sync_device)

    def prime(self) -> None:
        self.cuda.launch("prime", LEGACY_STREAM, ms=0.001)
        self.cuda.sync_device()

    def launch(self, kernel: str, stream: c_void_p, count: int = 1) -> None:
        self.cuda.launch(kernel, stream, self.scaled_ms[kernel], count)

    def work(self, name: str) -> None:
        with recording.mark(name):
            self.cuda.spin_host(self.scaled_ms[name])


class StreamSync(Program):
    durations_ms: ClassVar = {"produce": 8, "consume": 6, "decoy": 17, "postprocess": 6}
    mixes = (
        "produce*0.5,postprocess*0.5",
        "produce*0.5,consume*0.5",
        "produce*0.5,decoy*0.5",
        "produce*2,decoy*2",
        "consume*0.5,postprocess*2",
    )

    def step(self) -> None:
        self.launch("produce", self.main_stream)
        self.launch("consume", self.main_stream)
        self.launch("decoy", self.decoy_stream)
        self.cuda.sync_stream(self.main_stream)
        self.work("postprocess")


class EventWait(Program):
    durations_ms: ClassVar = {
        "produce": 6,
        "long_branch": 9,
        "short_branch": 7,
        "consume": 4,
        "decoy": 15,
        "postprocess": 3,
    }
    mixes = (
        "long_branch*0.5,short_branch*2",
        "long_branch*0.5,short_branch*0.5",
        "produce*2,short_branch*2",
        "produce*0.5,long_branch*0.5",
        "produce*0.5,decoy*2",
    )

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.fork_and_join()
        self.cuda.sync_stream(self.main_stream)
        self.work("postprocess")

    def fork_and_join(self) -> None:
        self.launch("produce", self.main_stream)
        self.cuda.record_event(self.main_stream)
        self.launch("long_branch", self.main_stream)
        self.cuda.wait_event(self.side_stream)
        self.launch("short_branch", self.side_stream)
        self.cuda.record_event(self.side_stream)
        self.cuda.wait_event(self.main_stream)
        self.launch("consume", self.main_stream)


class EventSync(Program):
    durations_ms: ClassVar = {"produce": 8, "trailing": 7, "decoy": 12, "postprocess": 10}
    mixes = (
        "trailing*2,postprocess*0.5",
        "trailing*0.5,postprocess*0.5",
        "trailing*2,postprocess*2",
        "produce*0.5,trailing*2",
        "produce*2,decoy*2",
    )

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("produce", self.main_stream)
        self.cuda.record_event(self.main_stream)
        self.launch("trailing", self.main_stream)
        self.cuda.sync_event()
        self.work("postprocess")


class DeviceSync(Program):
    durations_ms: ClassVar = {
        "long_branch": 14,
        "produce": 5,
        "consume": 6,
        "decoy": 9,
        "overlap": 8,
        "postprocess": 4,
    }
    mixes = (
        "long_branch*0.5,consume*0.5",
        "long_branch*0.5,decoy*2",
        "long_branch*0.5,overlap*2",
        "produce*2,consume*2",
        "decoy*2,postprocess*0.5",
    )

    def step(self) -> None:
        self.launch("long_branch", self.main_stream)
        self.launch("produce", self.side_stream)
        self.launch("consume", self.side_stream)
        self.launch("decoy", self.decoy_stream)
        self.work("overlap")
        self.cuda.sync_device()
        self.work("postprocess")


class LegacyStream(Program):
    durations_ms: ClassVar = {
        "long_branch": 8,
        "short_branch": 6,
        "exclusive": 4,
        "consume": 6,
        "trailing": 7,
        "decoy": 15,
        "postprocess": 3,
    }
    mixes = (
        "long_branch*0.5,short_branch*0.5",
        "long_branch*0.5,short_branch*2",
        "exclusive*2,trailing*2",
        "consume*0.5,postprocess*0.5",
        "exclusive*0.5,decoy*2",
    )

    def step(self) -> None:
        first, second = self.cuda.blocking_streams
        self.launch("decoy", self.decoy_stream)
        self.launch("long_branch", first)
        self.launch("short_branch", second)
        self.launch("exclusive", LEGACY_STREAM)
        self.launch("trailing", first)
        self.launch("consume", second)
        self.cuda.sync_stream(second)
        self.work("postprocess")


class BlockingCopy(Program):
    steps = 3
    durations_ms: ClassVar = {
        "produce": 6,
        "inspect": 3,
        "consume": 5,
        "postprocess": 4,
        "trailing": 6,
        "overlap": 8,
        "decoy": 18,
    }
    mixes = (
        "trailing*2,overlap*0.5",
        "trailing*0.5,overlap*0.5",
        "trailing*2,overlap*2",
        "produce*0.5,consume*2",
        "consume*2,decoy*2",
    )

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("produce", LEGACY_STREAM)
        self.cuda.download(self.cuda.pageable_buffer)
        self.work("inspect")
        self.launch("consume", LEGACY_STREAM)
        self.cuda.download_async(self.cuda.pageable_buffer, LEGACY_STREAM)
        self.work("postprocess")
        self.launch("trailing", LEGACY_STREAM)
        self.cuda.download_async(self.cuda.pinned_buffer, LEGACY_STREAM)
        self.work("overlap")


class FreeSync(Program):
    durations_ms: ClassVar = {"produce": 12, "decoy": 9, "overlap": 7, "postprocess": 5}
    mixes = (
        "produce*0.5,decoy*0.5",
        "produce*0.5,decoy*2",
        "produce*0.5,overlap*2",
        "decoy*2,postprocess*0.5",
    )

    def step(self) -> None:
        scratch = self.cuda.create("cudaMalloc", COPY_BYTES)
        self.launch("produce", self.main_stream)
        self.launch("decoy", self.decoy_stream)
        self.work("overlap")
        self.cuda.call("cudaFree", scratch)
        self.work("postprocess")


class GraphLinear(Program):
    durations_ms: ClassVar = {
        "produce": 6,
        "update": 4,
        "consume": 3,
        "trailing": 2,
        "decoy": 13,
        "overlap": 11,
        "postprocess": 4,
    }
    mixes = (
        "produce*0.5,update*0.5",
        "produce*0.5,consume*2",
        "produce*2,overlap*2",
        "update*0.5,decoy*2",
    )

    def set_up(self) -> None:
        self.graph = self.cuda.capture_graph(self.main_stream, self.chain)

    def chain(self) -> None:
        for kernel in ("produce", "update", "consume"):
            self.launch(kernel, self.main_stream)

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.cuda.call("cudaGraphLaunch", self.graph, self.main_stream)
        self.launch("trailing", self.main_stream)
        self.work("overlap")
        self.cuda.sync_stream(self.main_stream)
        self.work("postprocess")


class GraphFork(EventWait):
    def set_up(self) -> None:
        self.graph = self.cuda.capture_graph(self.main_stream, self.fork_and_join)

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.cuda.call("cudaGraphLaunch", self.graph, self.main_stream)
        self.cuda.sync_stream(self.main_stream)
        self.work("postprocess")


class FullQueue(Program):
    steps = 1
    ticks = 2500
    durations_ms: ClassVar = {"produce": 40, "tick": 0.025, "decoy": 80, "postprocess": 40}
    mixes = (
        "produce*0.5,tick*2",
        "produce*2,tick*0.5",
        "tick*0.5,postprocess*0.5",
        "tick*2,postprocess*2",
        "produce*0.5,decoy*2",
    )

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("produce", self.main_stream)
        self.launch("tick", self.main_stream, self.ticks)
        self.work("postprocess")


class ThreadHandoff(Program):
    durations_ms: ClassVar = {
        "prepare": 4,
        "long_branch": 9,
        "short_branch": 6,
        "decoy": 13,
        "postprocess": 5,
    }
    mixes = (
        "long_branch*0.5,short_branch*0.5",
        "long_branch*0.5,short_branch*2",
        "prepare*2,long_branch*0.5",
        "long_branch*2,decoy*2",
        "prepare*0.5,postprocess*2",
    )
    worker = ThreadPoolExecutor(max_workers=1)

    def prime(self) -> None:
        super().prime()
        self.worker.submit(super().prime).result()

    def launch_and_wait(self) -> None:
        self.launch("long_branch", self.main_stream)
        self.launch("short_branch", self.side_stream)
        self.cuda.sync_stream(self.main_stream)
        self.cuda.sync_stream(self.side_stream)

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.work("prepare")
        self.worker.submit(self.launch_and_wait).result()
        self.work("postprocess")


class OnBackward(torch.autograd.Function):
    """The identity, which calls `action` on the autograd thread."""

    @staticmethod
    def forward(context, tensor, action):
        context.action = action
        return tensor.view_as(tensor)

    @staticmethod
    def backward(context, gradient):
        context.action()
        return gradient, None


class Backward(Program):
    layers = 2
    durations_ms: ClassVar = {
        "layer": 3.5,
        "differentiate": 6,
        "gradient": 4,
        "optimize": 6,
        "update": 2,
        "decoy": 14,
    }
    mixes = (
        "differentiate*0.5,gradient*2",
        "differentiate*2,gradient*2",
        "differentiate*0.5,layer*0.5",
        "optimize*0.5,gradient*0.5",
        "differentiate*2,decoy*2",
    )

    def set_up(self) -> None:
        # Autograd uses its own thread only for tensors on the GPU.
        self.weight = torch.empty(1, device="cuda", requires_grad=True)
        self.seed = torch.empty(1, device="cuda")

    def prime(self) -> None:
        super().prime()
        torch.autograd.grad(OnBackward.apply(self.weight, super().prime), self.weight, self.seed)

    def layer_backward(self) -> None:
        self.work("differentiate")
        self.launch("gradient", LEGACY_STREAM)

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        output = self.weight
        for _ in range(self.layers):
            self.launch("layer", LEGACY_STREAM)
            output = OnBackward.apply(output, self.layer_backward)
        self.weight.grad = None
        output.backward(self.seed)
        self.work("optimize")
        self.launch("update", LEGACY_STREAM)
        self.cuda.sync_stream(LEGACY_STREAM)


class LaunchBound(Program):
    launches = 20
    durations_ms: ClassVar = {"dispatch": 1, "tick": 0.35, "decoy": 12}
    mixes = (
        "dispatch*0.5,tick*2",
        "dispatch*0.5,decoy*0.5",
        "dispatch*2,tick*2",
        "dispatch*2,decoy*2",
    )

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        for _ in range(self.launches):
            self.work("dispatch")
            self.launch("tick", self.main_stream)
        self.cuda.sync_stream(self.main_stream)


PROGRAMS: dict[str, type[Program]] = {
    "stream-sync": StreamSync,
    "event-wait": EventWait,
    "event-sync": EventSync,
    "device-sync": DeviceSync,
    "legacy-stream": LegacyStream,
    "blocking-copy": BlockingCopy,
    "free-sync": FreeSync,
    "graph-linear": GraphLinear,
    "graph-fork": GraphFork,
    "full-queue": FullQueue,
    "thread-handoff": ThreadHandoff,
    "backward": Backward,
    "launch-bound": LaunchBound,
}
