"""Planted programs shaped like users' code, where call order alone can mislead.

They follow the conventions of planted.py.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_void_p
from queue import Queue
from threading import Thread
from typing import ClassVar

from planted import Program
from spin_runtime import LEGACY_STREAM


class LateJoin(Program):
    durations_ms: ClassVar = {
        "produce": 4,
        "communicate": 10,
        "layer": 4,
        "update": 3,
        "consume": 3,
        "decoy": 13,
        "postprocess": 3,
    }
    mixes = (
        "communicate*0.5,layer*0.5",
        "communicate*0.5,layer*2",
        "communicate*2,update*2",
        "produce*2,communicate*2",
    )

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("produce", self.main_stream)
        self.cuda.wait_stream(self.side_stream, self.main_stream)
        self.launch("communicate", self.side_stream)
        self.launch("layer", self.main_stream)
        self.launch("update", self.main_stream)
        self.cuda.wait_stream(self.main_stream, self.side_stream)
        self.launch("consume", self.main_stream)
        self.cuda.sync_stream(self.main_stream)
        self.work("postprocess")


class LateJoinSlack(LateJoin):
    durations_ms: ClassVar = LateJoin.durations_ms | {"communicate": 5.5}


class DoubleBuffer(Program):
    steps = 2
    chunks = 10
    durations_ms: ClassVar = {
        "prepare": 1,
        "upload": 2,
        "compute": 3,
        "download": 1.8,
        "postprocess": 16,
        "decoy": 30,
    }
    mixes = (
        "compute*0.5,upload*0.5",
        "compute*0.5,download*2",
        "compute*0.5,prepare*2",
        "upload*2,download*2",
        "download*2,postprocess*2",
    )

    def set_up(self) -> None:
        self.uploaded, self.computed, self.downloaded = (
            [self.cuda.create_event() for _ in range(2)] for _ in range(3)
        )

    def enqueue(self, kernel: str, stream: c_void_p, after: list[c_void_p], done: c_void_p) -> None:
        for event in after:
            self.cuda.wait_event(stream, event)
        self.launch(kernel, stream)
        self.cuda.record_event(stream, done)

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        for chunk in range(self.chunks):
            slot = chunk % 2
            uploaded, computed = self.uploaded[slot], self.computed[slot]
            downloaded = self.downloaded[slot]
            self.cuda.sync_event(uploaded)  # The slot's host buffer is about to be refilled.
            self.work("prepare")
            self.enqueue("upload", self.side_stream, [computed], uploaded)
            self.enqueue("compute", self.main_stream, [uploaded, downloaded], computed)
            self.enqueue("download", self.cuda.blocking_streams[0], [computed], downloaded)
        self.work("postprocess")


class FanOut(Program):
    durations_ms: ClassVar = {
        "produce": 6,
        "long_branch": 9,
        "short_branch": 7,
        "trailing": 8,
        "decoy": 13,
        "postprocess": 3,
    }
    mixes = (
        "produce*2,short_branch*2",
        "produce*0.5,short_branch*2",
        "produce*2,long_branch*0.5",
        "long_branch*0.5,short_branch*0.5",
    )

    def step(self) -> None:
        branches = {"long_branch": self.side_stream, "short_branch": self.cuda.blocking_streams[0]}
        self.launch("decoy", self.decoy_stream)
        self.launch("produce", self.main_stream)
        self.cuda.record_event(self.main_stream)
        for stream in branches.values():
            self.cuda.wait_event(stream)
        for kernel, stream in branches.items():
            self.launch(kernel, stream)
        self.launch("trailing", self.main_stream)
        self.cuda.sync_device()
        self.work("postprocess")


class FanIn(Program):
    durations_ms: ClassVar = {
        "short_branch": 7,
        "long_branch": 11,
        "upload": 8,
        "consume": 5,
        "decoy": 13,
        "postprocess": 3,
    }
    mixes = (
        "long_branch*0.5,upload*0.5",
        "long_branch*0.5,short_branch*2",
        "upload*2,consume*2",
        "long_branch*0.5,decoy*2",
    )

    def set_up(self) -> None:
        self.events = [self.cuda.create_event() for _ in range(3)]

    def step(self) -> None:
        kernels = ("short_branch", "long_branch", "upload")
        streams = (self.side_stream, *self.cuda.blocking_streams)
        self.launch("decoy", self.decoy_stream)
        for kernel, stream, event in zip(kernels, streams, self.events, strict=True):
            self.launch(kernel, stream)
            self.cuda.record_event(stream, event)
        for event in self.events:
            self.cuda.wait_event(self.main_stream, event)
        self.launch("consume", self.main_stream)
        self.cuda.sync_stream(self.main_stream)
        self.work("postprocess")


class EarlyWait(Program):
    durations_ms: ClassVar = {
        "produce": 11,
        "dispatch": 2.5,
        "tick": 2,
        "consume": 5,
        "decoy": 13,
        "postprocess": 3,
    }
    mixes = (
        "produce*0.5,dispatch*0.5",
        "produce*2,dispatch*2",
        "produce*2,tick*2",
        "produce*0.5,tick*2",
    )

    def step(self) -> None:
        self.launch("produce", self.side_stream)
        self.cuda.wait_stream(self.main_stream, self.side_stream)
        self.launch("decoy", self.decoy_stream)
        for _ in range(3):
            self.launch("tick", self.cuda.blocking_streams[0])
            self.work("dispatch")
        self.launch("consume", self.main_stream)
        self.cuda.sync_stream(self.main_stream)
        self.work("postprocess")


class IdleSync(Program):
    durations_ms: ClassVar = {
        "upload": 7,
        "compute": 11,
        "overlap": 9,
        "postprocess": 7,
        "decoy": 13,
    }
    mixes = (
        "upload*0.5,overlap*0.5",
        "upload*2,overlap*2",
        "compute*0.5,overlap*0.5",
        "upload*2,compute*2",
    )

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("upload", self.side_stream)
        self.launch("compute", self.main_stream)
        self.work("overlap")
        self.cuda.sync_stream(self.side_stream)
        self.work("postprocess")


class OlderEvent(Program):
    durations_ms: ClassVar = {
        "produce": 7,
        "trailing": 6,
        "inspect": 8,
        "postprocess": 4,
        "decoy": 13,
    }
    mixes = (
        "trailing*2,inspect*2",
        "trailing*0.5,inspect*0.5",
        "produce*0.5,trailing*2",
        "produce*2,decoy*2",
    )

    def set_up(self) -> None:
        self.older, self.newer = self.cuda.create_event(), self.cuda.create_event()

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("produce", self.main_stream)
        self.cuda.record_event(self.main_stream, self.older)
        self.launch("trailing", self.main_stream)
        self.cuda.record_event(self.main_stream, self.newer)
        self.cuda.sync_event(self.older)
        self.work("inspect")
        self.cuda.sync_event(self.newer)
        self.work("postprocess")


class PollEvent(Program):
    durations_ms: ClassVar = {"produce": 9, "trailing": 5, "postprocess": 7, "decoy": 12}
    mixes = ("produce*0.5,trailing*2", "produce*2,decoy*2", "produce*0.5,postprocess*0.5")

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("produce", self.main_stream)
        self.cuda.record_event(self.main_stream)
        self.launch("trailing", self.main_stream)
        self.cuda.poll("cudaEventQuery", self.cuda.event)
        self.work("postprocess")


class PollStream(Program):
    durations_ms: ClassVar = {"produce": 9, "postprocess": 7, "decoy": 12}
    mixes = ("produce*2,decoy*2", "produce*0.5,decoy*0.5", "produce*0.5,postprocess*0.5")

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("produce", self.main_stream)
        self.cuda.poll("cudaStreamQuery", self.main_stream)
        self.work("postprocess")


class SlowProducer(Program):
    steps = 2
    batches = 6
    durations_ms: ClassVar = {"upload": 6, "dispatch": 1.5, "compute": 3, "decoy": 28}
    mixes = (
        "upload*0.5,compute*0.5",
        "upload*0.5,compute*2",
        "upload*2,compute*2",
        "dispatch*2,compute*2",
    )
    producer = ThreadPoolExecutor(max_workers=1)

    def prime(self) -> None:
        super().prime()
        self.producer.submit(super().prime).result()

    def load(self, ready: Queue) -> None:
        for batch in range(self.batches):
            self.launch("upload", self.side_stream)
            self.cuda.sync_stream(self.side_stream)
            ready.put(batch)

    def step(self) -> None:
        ready = Queue(maxsize=2)
        self.launch("decoy", self.decoy_stream)
        loading = self.producer.submit(self.load, ready)
        for _ in range(self.batches):
            ready.get()
            self.work("dispatch")
            self.launch("compute", self.main_stream)
            self.cuda.sync_stream(self.main_stream)
        loading.result()


class SlowConsumer(SlowProducer):
    durations_ms: ClassVar = SlowProducer.durations_ms | {"upload": 3.5, "compute": 4.5}


class TwoWorkers(Program):
    durations_ms: ClassVar = {
        "prepare": 3,
        "long_branch": 16,
        "short_branch": 11,
        "overlap": 9,
        "postprocess": 4,
        "decoy": 18,
    }
    mixes = (
        "long_branch*0.5,short_branch*0.5",
        "long_branch*0.5,short_branch*2",
        "long_branch*2,overlap*2",
        "prepare*2,short_branch*2",
    )

    def launch_and_wait(self, kernel: str, stream: c_void_p) -> None:
        self.launch(kernel, stream)
        self.cuda.sync_stream(stream)

    def step(self) -> None:
        jobs = (("long_branch", self.main_stream), ("short_branch", self.side_stream))
        workers = [Thread(target=self.launch_and_wait, args=job) for job in jobs]
        self.launch("decoy", self.decoy_stream)
        self.work("prepare")
        for worker in workers:
            worker.start()
        self.work("overlap")
        for worker in workers:
            worker.join()
        self.work("postprocess")


class GraphTwoForks(Program):
    durations_ms: ClassVar = {
        "produce": 2,
        "long_branch": 6,
        "short_branch": 4.5,
        "update": 2,
        "gradient": 4,
        "communicate": 5.5,
        "consume": 2,
        "decoy": 14,
        "postprocess": 2,
    }
    mixes = (
        "short_branch*2,communicate*2",
        "short_branch*2,gradient*2",
        "long_branch*0.5,communicate*0.5",
        "long_branch*2,communicate*2",
    )

    def set_up(self) -> None:
        self.graph = self.cuda.capture_graph(self.main_stream, self.two_forks)

    def fork_and_join(self, main_kernel: str, side_kernel: str) -> None:
        self.cuda.wait_stream(self.side_stream, self.main_stream)
        self.launch(main_kernel, self.main_stream)
        self.launch(side_kernel, self.side_stream)
        self.cuda.wait_stream(self.main_stream, self.side_stream)

    def two_forks(self) -> None:
        self.launch("produce", self.main_stream)
        self.fork_and_join("long_branch", "short_branch")
        self.launch("update", self.main_stream)
        self.fork_and_join("gradient", "communicate")
        self.launch("consume", self.main_stream)

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.cuda.call("cudaGraphLaunch", self.graph, self.main_stream)
        self.cuda.sync_stream(self.main_stream)
        self.work("postprocess")


class PageableUpload(Program):
    steps = 3
    # Too large to be staged at once, yet small enough that its varying speed hides no change.
    batch: ClassVar = ctypes.create_string_buffer(b"\1" * (8 << 20), 8 << 20)
    durations_ms: ClassVar = {
        "produce": 9,
        "prepare": 6,
        "consume": 7,
        "overlap": 5,
        "postprocess": 5,
        "decoy": 18,
    }
    mixes = (
        "produce*0.5,prepare*0.5",
        "produce*2,prepare*2",
        "consume*0.5,overlap*0.5",
        "produce*0.5,consume*2",
    )
    target: ClassVar[c_void_p | None] = None

    def set_up(self) -> None:
        if PageableUpload.target is None:
            PageableUpload.target = self.cuda.create("cudaMalloc", ctypes.c_size_t(len(self.batch)))

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("produce", LEGACY_STREAM)
        self.work("prepare")
        self.cuda.upload_async(self.target, self.batch, LEGACY_STREAM)
        self.launch("consume", LEGACY_STREAM)
        self.work("overlap")
        self.cuda.upload(self.target, self.batch)
        self.work("postprocess")


class RunAhead(Program):
    steps = 8
    durations_ms: ClassVar = {
        "prepare": 4,
        "layer": 3,
        "dispatch": 2,
        "gradient": 4,
        "update": 1,
        "decoy": 6,
    }
    mixes = (
        "layer*0.5,gradient*0.5",
        "prepare*2,gradient*2",
        "prepare*2,dispatch*2",
        "prepare*0.5,gradient*0.5",
    )

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.work("prepare")
        self.launch("layer", LEGACY_STREAM)
        self.work("dispatch")
        self.launch("gradient", LEGACY_STREAM)
        self.launch("update", LEGACY_STREAM)


class GradientOverlap(Program):
    steps = 3
    buckets = 4
    durations_ms: ClassVar = {
        "layer": 4,
        "differentiate": 2,
        "gradient": 3,
        "communicate": 2.2,
        "update": 2,
        "postprocess": 3,
        "decoy": 16,
    }
    mixes = (
        "gradient*0.5,communicate*0.5",
        "gradient*0.5,communicate*2",
        "gradient*2,communicate*2",
        "differentiate*2,gradient*0.5",
    )

    def set_up(self) -> None:
        self.reduced = [self.cuda.create_event() for _ in range(self.buckets)]

    def step(self) -> None:
        self.launch("decoy", self.decoy_stream)
        self.launch("layer", LEGACY_STREAM)
        for event in self.reduced:
            self.work("differentiate")
            self.launch("gradient", LEGACY_STREAM)
            self.cuda.wait_stream(self.side_stream, LEGACY_STREAM)
            self.launch("communicate", self.side_stream)
            self.cuda.record_event(self.side_stream, event)
        for event in self.reduced:
            self.cuda.wait_event(LEGACY_STREAM, event)
        self.launch("update", LEGACY_STREAM)
        self.cuda.sync_stream(LEGACY_STREAM)
        self.work("postprocess")


PATTERNS: dict[str, type[Program]] = {
    "late-join": LateJoin,
    "late-join-slack": LateJoinSlack,
    "double-buffer": DoubleBuffer,
    "fan-out": FanOut,
    "fan-in": FanIn,
    "early-wait": EarlyWait,
    "idle-sync": IdleSync,
    "older-event": OlderEvent,
    "poll-event": PollEvent,
    "poll-stream": PollStream,
    "slow-producer": SlowProducer,
    "slow-consumer": SlowConsumer,
    "two-workers": TwoWorkers,
    "graph-two-forks": GraphTwoForks,
    "pageable-upload": PageableUpload,
    "run-ahead": RunAhead,
    "gradient-overlap": GradientOverlap,
}
