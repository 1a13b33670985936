"""Runs random CUDA programs, and writes what Longpole's recorder would state about them.

Like simulator.py it follows the CUDA Runtime API's rules and shares nothing with Longpole. Times
are microseconds.
"""

import fnmatch
import random
from collections import defaultdict
from dataclasses import dataclass

from ctf_traces import Recording
from simulator import (
    CALL,
    DOWNLOAD,
    HOST_WORK,
    KERNELS,
    LAUNCH_LATENCY,
    LEGACY,
    RETURN,
    STREAM_GAP,
    UPLOAD,
)

BUSY_STREAMS, IDLE_STREAMS, DRIVER_STREAMS = (LEGACY, 20, 21, 22), (23, 24), (30, 31)
GIVEN, FOUND_DONE, STREAM_FLAGS, GRAPH_EDGE, GRAPH_NODE = 0, 6, 7, 8, 9
OPERATION_FIELDS = (
    "track",
    "operation",
    "correlation",
    "stream",
    "event",
    "awaited_stream",
    "awaited_correlation",
)
ACTIONS = {
    "launch": 8, "host": 3, "record": 5, "wait": 5, "event_sync": 1, "stream_sync": 1,
    "device_sync": 0.3, "upload": 0.5, "download": 0.5, "graph": 2, "poll_event": 0.5,
    "poll_stream": 0.5, "query": 0.5, "capture": 0.5, "launch_with_event": 0.5,
}  # fmt: skip


@dataclass(frozen=True)
class Node:
    number: int
    follows: tuple[int, ...]
    work: tuple[str, float] | None  # None for a node that runs nothing
    shown_on: int


@dataclass(frozen=True)
class Step:
    action: str
    stream: int = LEGACY
    event: int = 0
    work: tuple[str, float] = ("", 0)
    nodes: tuple[Node, ...] = ()
    polls: int = 6


def random_program(seed, length=60):
    """Gives its steps, and the streams that take turns with the legacy one."""
    numbers, serial = random.Random(seed), iter(range(1, 10**9))

    def work(families):
        return f"{numbers.choice(families)}_{next(serial)}", numbers.randrange(500, 5000)

    def graph():
        nodes = []
        for index in range(numbers.randrange(1, 8)):
            earlier = numbers.sample(nodes, min(numbers.randrange(3), len(nodes)))
            runs = work(KERNELS) if index == 0 or numbers.random() < 0.7 else None
            track = numbers.choice(BUSY_STREAMS + DRIVER_STREAMS)
            nodes.append(Node(next(serial), tuple(node.number for node in earlier), runs, track))
        return tuple(nodes)

    def step():
        [action] = numbers.choices(list(ACTIONS), list(ACTIONS.values()))
        may_idle = action in ("record", "wait", "stream_sync", "graph")
        stream = numbers.choice(BUSY_STREAMS + IDLE_STREAMS * may_idle)
        done = work(HOST_WORK if action in ("host", "query") else KERNELS)
        return Step(
            action, stream, numbers.randrange(4), done, graph() if action == "graph" else ()
        )

    blocking = {stream for stream in BUSY_STREAMS[1:] + IDLE_STREAMS if numbers.random() < 0.5}
    return [*(step() for _ in range(length)), Step("device_sync")], blocking


class Run:
    """`scale` multiplies the durations of the names that fit each glob."""

    def __init__(self, steps, blocking=(), scale=None):
        self.now = 0
        self._blocking, self._scale = blocking, scale or {}
        self._drained = defaultdict(float)  # by stream: when all that it was given so far is done
        self._events = defaultdict(float)
        self._correlation = 0
        self._spans, self._operations = [], []
        for stream in BUSY_STREAMS + IDLE_STREAMS:
            self._state(STREAM_FLAGS, stream=stream, event=int(stream in blocking))
        for step in steps:
            getattr(self, f"_{step.action}")(step)

    def _duration(self, name, dur):
        for pattern, factor in self._scale.items():
            dur *= factor if fnmatch.fnmatchcase(name, pattern) else 1
        return dur

    def _turn_of(self, stream):
        if stream == LEGACY:
            return max(self._drained[other] for other in (LEGACY, *self._blocking))
        return max(self._drained[stream], self._drained[LEGACY] * (stream in self._blocking))

    def _done_in(self, stream):
        return self._turn_of(LEGACY) if stream == LEGACY else self._drained[stream]

    def _state(self, operation, correlation=0, stream=-1, event=-1, follows=0):
        self._operations.append((self.now, operation, correlation, stream, event, follows))

    def _call(self, name, blocked_until=0, operation=None, **subjects):
        self._correlation += 1
        start, self.now = self.now, max(self.now + CALL - RETURN, blocked_until) + RETURN
        self._spans.append(("api", None, name, start, self.now, self._correlation, 0))
        if operation is not None:
            self._state(operation, self._correlation, **subjects)

    def _run(self, kind, track, work, ready, node=0):
        # Nodes that may start together differ by some nanoseconds, as on a GPU.
        start = max(self.now + CALL + LAUNCH_LATENCY, ready + STREAM_GAP) + node % 16 / 1000
        end = start + self._duration(*work)
        self._spans.append((kind, track, work[0], start, end, self._correlation + 1, node))
        return end

    def _queue(self, kind, stream, work):
        self._drained[stream] = self._run(kind, stream, work, self._turn_of(stream))

    def _host(self, step):
        start, self.now = self.now, self.now + self._duration(*step.work)
        self._spans.append(("range", None, step.work[0], start, self.now, 0, 0))

    def _launch(self, step):
        self._queue("kernel", step.stream, step.work)
        self._call("cudaLaunchKernel")

    def _launch_with_event(self, step):
        self._queue("kernel", step.stream, step.work)
        self._events[step.event] = self._drained[step.stream]
        self._call("hipExtLaunchKernel", 0, GIVEN, stream=step.stream, event=step.event)

    def _upload(self, step):
        self._queue("copy", step.stream, (UPLOAD, step.work[1]))
        self._call("cudaMemcpyAsync")

    def _download(self, step):
        self._queue("copy", step.stream, (DOWNLOAD, step.work[1]))
        self._call("cudaMemcpyAsync", self._drained[step.stream])

    def _graph(self, step):
        done = {0: self._turn_of(step.stream)}
        for node in step.nodes:
            for earlier in node.follows or (0,):
                self._state(GRAPH_EDGE, event=node.number, follows=earlier)
            ready = max(done[earlier] for earlier in node.follows or (0,))
            done[node.number] = (
                self._run("kernel", node.shown_on, node.work, ready, node.number)
                if node.work
                else ready
            )
        self._drained[step.stream] = max(done.values())
        self._call("cudaGraphLaunch", 0, GIVEN, stream=step.stream)

    def _capture(self, _):
        for name in ("cudaLaunchKernel", "cudaEventRecord", "cudaStreamWaitEvent"):
            self._call(name)

    def _record(self, step):
        self._events[step.event] = self._drained[step.stream] = self._turn_of(step.stream)
        self._call("cudaEventRecord", 0, GIVEN, stream=step.stream, event=step.event)

    def _wait(self, step):
        self._drained[step.stream] = max(self._turn_of(step.stream), self._events[step.event])
        self._call("cudaStreamWaitEvent", 0, GIVEN, stream=step.stream, event=step.event)

    def _event_sync(self, step):
        self._call("cudaEventSynchronize", self._events[step.event], GIVEN, event=step.event)

    def _stream_sync(self, step):
        self._call("cudaStreamSynchronize", self._done_in(step.stream), GIVEN, stream=step.stream)

    def _device_sync(self, _):
        self._call(
            "cudaDeviceSynchronize", max(self._drained.values(), default=0), GIVEN, stream=LEGACY
        )

    def _poll(self, name, until, polls, **subjects):
        interval = (until - self.now) / polls
        for _ in range(polls):
            self._call(name)
            self.now += max(interval - CALL, 0)
        self._call(name, 0, FOUND_DONE, **subjects)

    # A loop whose first query succeeds cannot be told from a mere look, so these launch first.
    def _poll_event(self, step):
        self._launch(step)
        self._record(step)
        self._poll("cudaEventQuery", self._events[step.event], step.polls, event=step.event)

    def _poll_stream(self, step):
        self._launch(step)
        self._poll("cudaStreamQuery", self._done_in(step.stream), step.polls, stream=step.stream)

    def _query(self, step):
        """A look, as by a caching allocator, which waits for nothing."""
        self._host(step)
        is_done = self._events[step.event] <= self.now
        self._call("cudaEventQuery", 0, FOUND_DONE if is_done else None, event=step.event)

    def write(self, folder):
        trace, names = Recording(longpole_layout=1, time_base="epoch"), {}

        def operate(time, *values):
            trace.add(time, "operation", **dict(zip(OPERATION_FIELDS, values, strict=True)))

        trace.add(0, "process", process=0, pid=1, rank=-1, world_size=-1)
        trace.add(
            0, "track", track=0, process=0, type=0, tid=1, device=-1, stream=-1, default_stream=0
        )
        for stream in {LEGACY} | {span[1] for span in self._spans} - {None}:
            trace.add(
                0,
                "track",
                track=stream,
                process=0,
                type=1,
                tid=-1,
                device=0,
                stream=stream,
                default_stream=int(stream == LEGACY),
            )
        for kind, track, name, start, end, correlation, node in self._spans:
            start, end = round(start * 1000), round(end * 1000)
            number = names.setdefault(name, len(names) + 1)
            trace.add(
                end,
                kind,
                track=track or 0,
                duration=end - start,
                name_id=number,
                correlation=correlation,
            )
            if node:
                operate(start, track, GRAPH_NODE, correlation, -1, node, -1, 0)
        for name, number in names.items():
            trace.add(0, "name", name_id=number, text=name)
        for time, *stated, follows in self._operations:
            operate(max(round(time * 1000) - 1, 0), 0, *stated, -1, follows)
        return trace.write(folder)
