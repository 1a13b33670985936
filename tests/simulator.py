"""Runs random programs of CUDA streams and events, and writes what Kineto would record.

It follows the CUDA Runtime API's "Stream synchronization behavior" and "API synchronization
behavior", and shares nothing with Longpole. Times are microseconds.
"""

import fnmatch
import random
from collections import defaultdict
from dataclasses import dataclass

import kineto

LEGACY = 7
CALL, LAUNCH_LATENCY, STREAM_GAP, RETURN = 4, 5, 1.5, 3
KERNELS = ("gemm", "softmax", "norm")
HOST_WORK = ("load", "log")
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
UPLOAD = "Memcpy HtoD (Pinned -> Device)"
DOWNLOAD = "Memcpy DtoH (Device -> Pageable)"

STREAMS = {"launch": 8, "host": 3, "stream_sync": 1, "device_sync": 0.4}
EVENTS = STREAMS | {"record": 4, "wait": 4, "event_sync": 1}
EVERYTHING = EVENTS | {"async_copy": 1, "pageable_copy": 0.7, "blocking_copy": 0.5, "graph": 1}


@dataclass(frozen=True)
class Step:
    action: str
    stream: int = LEGACY
    event: int = 0
    work: tuple[tuple[str, float], ...] = ()  # names and durations


@dataclass(frozen=True)
class Program:
    ranks: list[list[list[Step]]]
    """Each rank's phases. Between two phases all ranks run an all-reduce."""
    blocking: frozenset[int]

    def work(self):
        steps = (step for phases in self.ranks for phase in phases for step in phase)
        return {name: dur for step in steps for name, dur in step.work}


def random_program(seed, actions, *, legacy=False, ranks=1, length=40):
    numbers = random.Random(seed)
    streams = [20, 21, 22, *[LEGACY] * legacy]
    blocking = frozenset(s for s in streams[:3] if legacy and numbers.random() < 0.6)
    actions = {a: weight for a, weight in actions.items() if legacy or a != "blocking_copy"}
    serial = iter(range(10**9))

    def work(families, count=1):
        names = [f"{numbers.choice(families)}_{next(serial)}" for _ in range(count)]
        return tuple((name, numbers.randrange(300, 5000)) for name in names)

    def random_step():
        [action] = numbers.choices(list(actions), list(actions.values()))
        done = ()
        if action in ("launch", "graph"):
            done = work(KERNELS, 3 if action == "graph" else 1)
        elif action == "host":
            done = work(HOST_WORK)
        elif action.endswith("copy"):
            done = ((UPLOAD if action == "async_copy" else DOWNLOAD, numbers.randrange(300, 2000)),)
        stream = LEGACY if action == "blocking_copy" else numbers.choice(streams)
        return Step(action, stream, numbers.randrange(3), done)

    # No trace states a stream's flags: only an overlap shows that a stream is non-blocking.
    warm_up = [Step("launch", s, work=(("warm_up", 500),)) for s in reversed(streams)]
    phases = 1 if ranks == 1 else 4
    programs = [
        [[random_step() for _ in range(length // phases)] for _ in range(phases)]
        for _ in range(ranks)
    ]
    for program in programs:
        program[0][:0] = [*warm_up, Step("device_sync")]
        program[-1].append(Step("device_sync"))
        if legacy:
            program[:] = map(_without_unawaited_records, program)
    return Program(programs, blocking)


def _without_unawaited_records(steps):
    """They would order the legacy stream, but Kineto does not say which stream they are on."""
    kept, awaited = [], set()
    for step in reversed(steps):
        if step.action != "record" or step.event in awaited:
            kept.append(step)
        if step.action == "record":
            awaited.discard(step.event)
        elif step.action in ("wait", "event_sync"):
            awaited.add(step.event)
    return kept[::-1]


class _Rank:
    def __init__(self, blocking, duration):
        self.now = 0
        self.records = []
        self._blocking = blocking
        self._duration = duration
        self._drained = defaultdict(float)  # by stream: when all that it was given so far is done
        self._events = {}  # when each is complete, its stream, and its record call
        self._correlation = 0

    def run(self, step):
        getattr(self, f"_{step.action}")(step)

    def turn_of(self, stream):
        """When an action queued now may begin."""
        if stream == LEGACY:
            return max(self._drained[other] for other in (LEGACY, *self._blocking))
        return max(self._drained[stream], self._drained[LEGACY] * (stream in self._blocking))

    def start_of(self, stream):
        return max(self.now + CALL + LAUNCH_LATENCY, self.turn_of(stream) + STREAM_GAP)

    def submit(self, call, stream, work, cat="kernel", blocks=False, **args):
        for name, dur in work:
            start = self.start_of(stream)
            self._drained[stream] = start + dur
            self.records.append(
                kineto.kernel(name, start, dur, self._correlation + 1, stream, cat, **args)
            )
        self._call(call, self._drained[stream] if blocks else 0)

    def _call(self, name, blocked_until=0, record=None, stream=-1, **args):
        self._correlation += 1
        start, self.now = self.now, max(self.now + CALL - RETURN, blocked_until) + RETURN
        dur = round(self.now - start, 3)
        self.records.append(kineto.call(name, start, dur, self._correlation))
        if record:
            args["cuda_sync_kind"] = record
            self.records.append(
                kineto.kernel(
                    record, start + 1, dur - 2, self._correlation, stream, "cuda_sync", **args
                )
            )

    def _timed(self, step):
        return [(name, self._duration(name, dur)) for name, dur in step.work]

    def _host(self, step):
        [(name, dur)] = self._timed(step)
        self.records.append(kineto.span(name, self.now, dur))
        self.now += dur

    def _launch(self, step):
        self.submit("cudaLaunchKernel", step.stream, self._timed(step))

    def _graph(self, step):
        self.submit("cudaGraphLaunch", step.stream, self._timed(step))

    def _copy(self, call, step, blocks):
        self.submit(call, step.stream, self._timed(step), "gpu_memcpy", blocks, bytes=1 << 24)

    def _async_copy(self, step):
        self._copy("cudaMemcpyAsync", step, False)

    def _pageable_copy(self, step):
        self._copy("cudaMemcpyAsync", step, True)

    def _blocking_copy(self, step):
        self._copy("cudaMemcpy", step, True)

    def _record(self, step):
        self._drained[step.stream] = self.turn_of(step.stream)
        self._call("cudaEventRecord")
        self._events[step.event] = self._drained[step.stream], step.stream, self._correlation

    def _awaited(self, step):
        complete, stream, record = self._events[step.event]
        return complete, {
            "wait_on_stream": stream,
            "wait_on_cuda_event_record_corr_id": record,
            "wait_on_cuda_event_id": step.event,
        }

    # Like PyTorch, these two make no call for an event that was never recorded.
    def _wait(self, step):
        if step.event in self._events:
            complete, args = self._awaited(step)
            self._drained[step.stream] = max(self.turn_of(step.stream), complete)
            self._call("cudaStreamWaitEvent", 0, "Stream Wait Event", step.stream, **args)

    def _event_sync(self, step):
        if step.event in self._events:
            complete, args = self._awaited(step)
            self._call("cudaEventSynchronize", complete, "Event Sync", **args)

    def _stream_sync(self, step):
        # Synchronising the legacy stream waits for the blocking streams too.
        done = self.turn_of(LEGACY) if step.stream == LEGACY else self._drained[step.stream]
        self._call("cudaStreamSynchronize", done, "Stream Sync", step.stream)

    def _device_sync(self, _):
        self._call("cudaDeviceSynchronize", max(self._drained.values()), "Context Sync")


@dataclass(frozen=True)
class Run:
    length: float
    records: list[list[dict]]  # by rank

    def write(self, folder, sync_records=True):
        for rank, records in enumerate(self.records):
            kept = [r for r in records if sync_records or r["cat"] != "cuda_sync"]
            job = {"rank": rank, "world_size": len(self.records)}
            kineto.write(folder / f"rank-{rank}.json", kept, distributedInfo=job)
        return folder


def simulate(program, scale=None):
    """`scale` multiplies the durations of the names that fit each glob."""

    def duration(name, dur):
        for pattern, factor in (scale or {}).items():
            dur *= factor if fnmatch.fnmatchcase(name, pattern) else 1
        return dur

    ranks = [_Rank(program.blocking, duration) for _ in program.ranks]
    for index, phases in enumerate(zip(*program.ranks, strict=True)):
        if index:
            stream = 20 + index % 3
            end = max(rank.start_of(stream) for rank in ranks) + duration(ALL_REDUCE, 800)
            for rank in ranks:
                rank.submit("cuLaunchKernelEx", stream, [(ALL_REDUCE, end - rank.start_of(stream))])
        for rank, phase in zip(ranks, phases, strict=True):
            for step in phase:
                rank.run(step)
    return Run(max(rank.now for rank in ranks), [rank.records for rank in ranks])
