"""The tracks of one process, made as its records ask for them."""

from collections.abc import Hashable

from longpole.model.kinds import TrackType
from longpole.model.sink import Sink
from longpole.model.tracks import CounterType, Process, Track
from longpole.readers.rocprofv3.agents import NOT_A_GPU

_NULL_STREAM = 0


class Tracks:
    """Stream 0 is HIP's null stream, but also what the tracer writes when it knows no stream.

    It counts as the null stream where the process has other streams, or where it used one queue.
    """

    def __init__(self, sink: Sink, process: Process) -> None:
        self.thread_names: dict[int, str] = {}
        self.has_streams = False
        self._sink = sink
        self._process = process
        self._process_id: int | None = None
        self._ids: dict[Hashable, int] = {}
        self._stream_devices: dict[int, set[int]] = {}
        # Each device's first queue with stream 0, while that may still be the null stream.
        self._null_queues: dict[int, int] = {}
        self._queue_devices: set[int] = set()
        self._tracks: dict[int, Track] = {}

    def thread(self, tid: int) -> int:
        known = tid if tid >= 0 else None
        name = self.thread_names.get(tid) or ("thread" if known is None else f"thread {tid}")
        return self._track(("thread", tid), TrackType.THREAD, name, tid=known)

    def aside(self, name: str, device: int = NOT_A_GPU) -> int:
        name = name if device == NOT_A_GPU else f"GPU {device} {name}"
        return self._track(name, TrackType.ASIDE, name, device=device)

    def counter(
        self, name: str, unit: str, device: int, is_total: bool, tid: int | None = None
    ) -> int:
        number = self._track(
            ("counter", name, device, tid), TrackType.COUNTER, name, device=device, tid=tid
        )
        track = self._tracks[number]
        track.unit, track.scope_id = unit, f"GPU {device}" * (device != NOT_A_GPU)
        track.counter_type = CounterType.TOTAL if is_total else CounterType.LEVEL
        return number

    def kernel(self, device: int, stream: int, queue: int) -> int:
        device, queue = max(device, 0), max(queue, 0)
        if stream == _NULL_STREAM and not self.has_streams:
            return self._null_stream_or_queue(device, queue)
        return self._stream(device, stream) if stream >= 0 else self._queue(device, queue)

    def copy(self, direction: str, source: int, destination: int, stream: int) -> int:
        device = self._device_of_copy(direction, source, destination, stream)
        uses_queues = device in self._queue_devices
        if stream > 0 or (stream == _NULL_STREAM and (self.has_streams or not uses_queues)):
            return self._stream(device, stream)
        words = direction.removeprefix("MEMORY_COPY_").lower().replace("_", " ")
        name = f"GPU {device} copies {words}".strip()
        return self._track(name, TrackType.STREAM, name, device=device)

    def _device_of_copy(self, direction: str, source: int, destination: int, stream: int) -> int:
        sides = [] if "HOST_TO" in direction else [source]
        sides += [] if "TO_HOST" in direction else [destination]
        gpus = [side for side in sides if side != NOT_A_GPU]
        of_stream = self._stream_devices.get(stream, set())
        candidates = [gpu for gpu in gpus if gpu in of_stream] or gpus or sorted(of_stream)
        return candidates[0] if candidates else 0

    def _null_stream_or_queue(self, device: int, queue: int) -> int:
        if device not in self._queue_devices:
            track = self._stream(device, _NULL_STREAM)
            first_queue = self._null_queues.setdefault(device, queue)
            if first_queue == queue:
                return track
            # A second queue shows that the stream ids say nothing.
            self._ids["queue", device, first_queue] = self._ids.pop(("stream", device, 0))
            first = self._tracks[track]
            first.name = f"GPU {device} queue {first_queue}"
            first.stream, first.default_stream = first_queue, False
        return self._queue(device, queue)

    def _stream(self, device: int, stream: int) -> int:
        self._stream_devices.setdefault(stream, set()).add(device)
        key, name = ("stream", device, stream), f"GPU {device} stream {stream}"
        track = self._track(key, TrackType.STREAM, name, device=device, stream=stream)
        self._tracks[track].default_stream = stream == _NULL_STREAM
        if (queue := self._ids.get(("queue", device, stream))) is not None:
            self._tracks[queue].stream = None  # the number now means the stream
        return track

    def _queue(self, device: int, queue: int) -> int:
        self._queue_devices.add(device)
        key, name = ("queue", device, queue), f"GPU {device} queue {queue}"
        return self._track(key, TrackType.STREAM, name, device=device, stream=queue)

    def _track(
        self,
        key: Hashable,
        track_type: TrackType,
        name: str,
        tid: int | None = None,
        device: int = NOT_A_GPU,
        stream: int | None = None,
    ) -> int:
        if key not in self._ids:
            # Launchers and helpers leave traces with no records, and must not count as ranks.
            if self._process_id is None:
                self._process_id = self._sink.add_process(self._process)
            gpu = None if device == NOT_A_GPU else device
            track = Track(self._process_id, track_type, name, tid, gpu, stream)
            self._ids[key] = self._sink.add_track(track)
            self._tracks[self._ids[key]] = track
        return self._ids[key]
