"""Random recordings of threads that share streams, with the faults of real ones.

Any twelve seeds in a row have each number of threads, with and without stated waits and hand-offs.
Nothing is known about their right answers. They serve to compare two ways to the same answer.
Times are nanoseconds, in steps so coarse that many coincide.
"""

import random
from collections import defaultdict

from ctf_traces import Recording
from recording_simulator import FOUND_DONE, GIVEN, OPERATION_FIELDS, STREAM_FLAGS

FLOW_OUT, FLOW_IN = 2, 3
THREAD, STREAM, ASIDE = 0, 1, 3
THREADS, STREAMS, NO_THREAD = (0, 1, 2), (7, 20, 21), 30
TICK = 500
ACTIONS = {
    "look": 60, "launch": 40, "record": 2, "wait": 2, "sync": 0.6, "poll": 0.2, "post": 1,
    "take": 1, "range": 3, "nest": 0.5, "rest": 0.3, "long_call": 0.2, "early_work": 0.3,
    "orphan": 0.2, "two_works": 0.3, "stall": 0.2, "overhead": 0.2, "callback": 0.1,
}  # fmt: skip


class Rough:
    def __init__(self, seed, actions=6000):
        self._numbers, self._trace = random.Random(seed), Recording(longpole_layout=1)
        self._threads = THREADS[: 1 + seed % 3]
        self._states_waits, states_handoffs = seed % 4 < 2, seed % 2
        self._now = dict.fromkeys(self._threads, 100 * TICK)
        self._drained, self._names, self._ranges = defaultdict(int), {}, defaultdict(list)
        self._posts, self._ids = [], iter(range(1, 1 << 30))
        self._declare()
        # Each recording lacks some faults, so that in some the plain stretches are long.
        weights = {
            name: w * (w >= 1 or self._numbers.random() < 0.6) for name, w in ACTIONS.items()
        }
        weights["post"] *= states_handoffs
        for action in self._numbers.choices(list(weights), list(weights.values()), k=actions):
            self._thread = min(self._now, key=self._now.get)
            getattr(self, f"_{action}")()
        for thread in self._threads:
            self._thread = thread
            self._sync()
            while self._ranges[self._thread]:
                self._close_range()

    def write(self, folder):
        for name, number in self._names.items():
            self._trace.add(0, "name", name_id=number, text=name)
        return self._trace.write(folder)

    def _declare(self):
        self._trace.add(0, "process", process=0, pid=1, rank=-1, world_size=-1)
        types = dict.fromkeys(self._threads, THREAD) | dict.fromkeys(STREAMS, STREAM)
        types[NO_THREAD] = ASIDE
        for track, sort in types.items():
            fields = {
                "tid": track + 1 if sort == THREAD else -1,
                "device": 0 if sort == STREAM else -1,
                "stream": track if sort == STREAM else -1,
                "default_stream": int(track == STREAMS[0]),
            }
            self._trace.add(0, "track", track=track, process=0, type=sort, **fields)
        self._thread = THREADS[0]
        for stream in STREAMS * self._states_waits:
            self._state(0, STREAM_FLAGS, stream=stream, event=self._numbers.randrange(2))

    def _ticks(self, least, most):
        return TICK * self._numbers.randint(least, most)

    def _span(self, kind, track, name, start, end, correlation=0):
        number = self._names.setdefault(name, len(self._names) + 1)
        fields = {"duration": end - start, "name_id": number, "correlation": correlation}
        self._trace.add(end, kind, track=track, **fields)

    def _state(self, time, operation, correlation=0, stream=-1, event=-1):
        values = self._thread, operation, correlation, stream, event, -1, 0
        self._trace.add(time, "operation", **dict(zip(OPERATION_FIELDS, values, strict=True)))

    def _call(self, name, until=0, operation=None, kind="api", **subjects):
        start = self._now[self._thread] + self._ticks(0, 3)
        end = self._now[self._thread] = max(start + self._ticks(0, 8), until)
        correlation = next(self._ids) * (kind == "api")
        self._span(kind, self._thread, name, start, end, correlation)
        if operation is not None and self._states_waits:
            self._state(start, operation, correlation, **subjects)
        return start, end, correlation

    def _work(self, ready, correlation):
        stream = self._numbers.choice(STREAMS)
        start = max(ready, self._drained[stream] + self._ticks(0, 3))
        self._drained[stream] = start + self._ticks(0, 14)
        name = f"kernel_{self._numbers.randrange(4)}"
        self._span("kernel", stream, name, start, self._drained[stream], correlation)

    def _look(self):
        self._call(self._numbers.choice(["cudaGetDevice", "cudaGetLastError"]))

    def _launch(self, least_lag=0, works=1):
        _, end, correlation = self._call("cudaLaunchKernel")
        for _ in range(works):
            self._work(end + self._ticks(least_lag, least_lag + 10), correlation)

    def _early_work(self):
        self._launch(least_lag=-20)

    def _two_works(self):
        self._launch(works=2)

    def _orphan(self):
        self._work(self._now[self._thread], next(self._ids))

    def _with_event(self, name):
        stream, event = self._numbers.choice(STREAMS), self._numbers.randrange(3)
        self._call(name, 0, GIVEN, stream=stream, event=event)

    def _record(self):
        self._with_event("cudaEventRecord")

    def _wait(self):
        self._with_event("cudaStreamWaitEvent")

    def _sync(self):
        stream = self._numbers.choice(STREAMS)
        until = self._drained[stream] + self._ticks(0, 6)
        self._call("cudaStreamSynchronize", until, GIVEN, stream=stream)

    def _poll(self):
        stream = self._numbers.choice(STREAMS)
        while self._now[self._thread] < self._drained[stream]:
            self._call("cudaStreamQuery")
        self._call("cudaStreamQuery", 0, FOUND_DONE, stream=stream)

    def _callback(self):
        self._call("cudaLaunchHostFunc", 0, GIVEN, stream=self._numbers.choice(STREAMS))

    def _post(self):
        start, _, _ = self._call("sem_post", kind="function")
        self._posts.append((start, next(self._ids)))
        self._state(start, FLOW_OUT, event=self._posts[-1][1])

    def _take(self):
        if self._posts:
            posted, flow = self._posts.pop(0)
            _, end, _ = self._call("sem_wait", posted + self._ticks(1, 9), kind="function")
            self._state(end, FLOW_IN, event=flow)

    def _range(self):
        opened = self._ranges[self._thread]
        if len(opened) > self._numbers.randrange(3):
            self._close_range()
        else:
            opened.append(self._now[self._thread])

    def _close_range(self):
        opened = self._ranges[self._thread]
        name = f"range_{len(opened)}"
        self._span("range", self._thread, name, opened.pop(), self._now[self._thread])

    def _nest(self):
        start = self._now[self._thread]
        self._look(), self._launch(), self._look()
        self._span("api", self._thread, "cudaMalloc", start, self._now[self._thread])

    def _rest(self):
        self._now[self._thread] += self._ticks(50, 3000)

    def _long_call(self):
        self._call("cudaFuncGetAttributes", self._now[self._thread] + self._ticks(50, 3000))

    def _stall(self):
        until = self._now[self._thread] + self._ticks(10, 40)
        start, end, correlation = self._call("cudaLaunchKernel", until)
        self._work(end, correlation)
        self._span("overhead", NO_THREAD, "Command Buffer Full", start, end)

    def _overhead(self):
        start = self._now[self._thread]
        self._now[self._thread] += self._ticks(10, 40)
        self._span("overhead", NO_THREAD, "Buffer Flush", start, self._now[self._thread])
