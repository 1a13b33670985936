"""What every layout does: events are instants, on the thread, CPU or stream that they came from."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from longpole._core.ctf import Action, Place
from longpole.model.kinds import TimeBase, TrackType
from longpole.model.sink import Sink
from longpole.model.tables import UNKNOWN
from longpole.model.tracks import Process, Track
from longpole.readers.ctf.classes import ClockClass, TraceClass
from longpole.readers.ctf.rules import MINUS_ONE, STREAM_NUMBER, ZERO, Event, Fields, Rule

LEFT_OUT = -1
BEFORE_ALL, AFTER_ALL = -(1 << 63), (1 << 63) - 1
_SECOND = 10**9
_EPOCH_TIMES = range(10**17, 4 * 10**18)
_BOOT_CLOCKS = ("monotonic", "perf_clock")
_LARGEST_DEVICE = 1023  # a larger number is a handle


def event_names(trace: TraceClass) -> set[str]:
    return {event.name for stream in trace.streams for event in stream.events}


def origin_ns(clock: ClockClass) -> int:
    origin = clock.offset_seconds * _SECOND + clock.offset_cycles * _SECOND // clock.frequency
    return max(-(2**62), min(origin, 2**63 - 1))


class TrackKey(NamedTuple):
    place: Place
    a: int
    b: int
    c: int
    pid: int
    label: str


class Record(dict[str, object]):
    """The fields of a definition. One that is missing, or of another type, has its default."""

    time = 0

    def integer(self, name: str, default: int = 0) -> int:
        value = self.get(name)
        return (value + 2**63) % 2**64 - 2**63 if isinstance(value, int) else default

    def optional(self, name: str, limit: int = 2**63) -> int | None:
        return value if 0 <= (value := self.integer(name)) < limit else None

    def text(self, name: str) -> str:
        return value if isinstance(value := self.get(name), str) else ""

    def integers(self, name: str) -> list[int]:
        values = self.get(name)
        return (
            [each for each in values if isinstance(each, int)] if isinstance(values, list) else []
        )


class Layout:
    is_divisible: ClassVar[bool] = True
    """Whether its actions can be joined across a cut in time."""
    pairs_across_streams: ClassVar[bool] = True
    has_state: ClassVar[bool] = False
    """Whether the streams that start with a leading event must be read before the others."""
    starts_packets_with_full_time: ClassVar[bool] = False

    def __init__(self, trace: TraceClass, folder: Path, sink: Sink) -> None:
        self.trace, self.folder, self.sink = trace, folder, sink
        self.stream_names: list[str] = []
        self.process_names: dict[int, str] = {}
        self._processes: dict[int, int] = {}
        self._devices: dict[int, dict[int, int]] = defaultdict(dict)

    def rule(self, event: Event) -> Rule:
        around = Fields(event.packet | event.context)
        pid = around.integer("vpid", "pid", "process_id", default=MINUS_ONE)
        stated = event.payload.integer("lttng_thread_id", default=MINUS_ONE)
        tid = around.integer("vtid", "tid", "thread_id", "pthread_id", default=stated)
        label, cpu = event.context.text("procname"), event.packet.integer("cpu_id")
        rule = Rule(Action.INSTANT, event.name, Place.THREAD, (pid, tid), inputs={"label": label})
        if pid == tid == MINUS_ONE:
            rule.place, rule.owner = (
                (Place.CPU, (cpu,)) if cpu != ZERO else (Place.STREAM, (STREAM_NUMBER,))
            )
        rule.arguments = event.fields.without(pid, tid, label if tid != MINUS_ONE else ZERO)
        return rule

    def set_clock(self) -> None:
        clock = next((stream.clock for stream in self.trace.streams if stream.clock), None)
        if clock is None:
            return
        origin, is_from_boot = origin_ns(clock), self.counts_from_boot(clock.name)
        if origin in _EPOCH_TIMES:
            self.sink.clock = TimeBase.EPOCH
            self.sink.boot_at_epoch_ns = origin if is_from_boot else None
        elif is_from_boot and origin == 0:
            self.sink.clock = TimeBase.BOOT
        elif clock.unix_epoch:
            self.sink.clock = TimeBase.EPOCH

    def counts_from_boot(self, clock: str) -> bool:
        return clock in _BOOT_CLOCKS

    def define(self, name: str, record: Record) -> None:
        """Takes an event whose rule says that it is a definition."""

    def keep_from(self) -> int:
        """Events before this time are left out, but for those of the state."""
        return BEFORE_ALL

    def recorded_until(self) -> int:
        """Spans that are still open end here at the latest."""
        return AFTER_ALL

    def numbered_name(self, scope: str, number: int) -> str:
        return f"{scope} {number}"

    def shared_arguments(self, number: int) -> str:
        """The JSON object for which an event's `args_id` stands. Any thread may ask."""
        return "{}"

    def address_name(self, pid: int, address: int) -> str:
        return f"{address:#x}"

    def communicator(self, number: int) -> int:
        return UNKNOWN

    def add_tracks(self, keys: Sequence[TrackKey]) -> list[int]:
        """Gives the sink's number for each."""
        for key in keys:
            if key.place == Place.THREAD and key.a == key.b and key.label:
                self.process_names.setdefault(key.a, key.label)
        return [self.sink.add_track(self.track(key)) for key in keys]

    def track(self, key: TrackKey) -> Track:
        if key.place == Place.THREAD:
            return self.thread(key.a, key.b, key.label)
        if key.place == Place.STREAM:
            return Track(self.process(UNKNOWN), TrackType.THREAD, self.stream_names[key.a])
        if key.place in (Place.CPU, Place.INTERRUPTS):
            name = f"CPU {key.a}" + " interrupts" * (key.place == Place.INTERRUPTS)
            return Track(self.process(UNKNOWN), TrackType.ASIDE, name)
        process = self.process(key.a)
        if key.place == Place.RANGES:
            return Track(process, TrackType.ASIDE, "ranges")
        devices = self._devices[process]
        unused = max(devices.values(), default=-1) + 1
        device = devices.setdefault(key.b, key.b if 0 <= key.b <= _LARGEST_DEVICE else unused)
        if key.place == Place.COPY_ENGINE:
            return Track(process, TrackType.STREAM, f"GPU {device} copies", device=device)
        queue = key.c % 2**63
        name = f"GPU {device} queue {queue:#x}" if queue >> 32 else f"GPU {device} queue {queue}"
        return Track(process, TrackType.STREAM, name, device=device, stream=queue)

    def thread(self, pid: int, tid: int, label: str) -> Track:
        known = tid if tid >= 0 else None
        name = label or ("thread" if known is None else f"thread {tid}")
        return Track(self.process(pid), TrackType.THREAD, name, tid=known)

    def process(self, pid: int) -> int:
        pid = pid if pid >= 0 else self.own_pid()
        if pid not in self._processes:
            env = self.trace.env
            name = self.process_names.get(pid) or str(env.get("procname", ""))
            host = str(env.get("hostname", env.get("host", "")))
            self._processes[pid] = self.sink.add_process(
                Process(pid if pid >= 0 else None, name, host)
            )
        return self._processes[pid]

    def own_pid(self) -> int:
        """Of a trace that holds one process."""
        return Record(self.trace.env).integer("vpid", UNKNOWN)
