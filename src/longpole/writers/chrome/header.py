"""What comes before the rows: Longpole's description of the trace, and the labels for viewers.

Pids and tids are numbers of the file's own, since real ones repeat between hosts or are unknown.
"""

import json
from collections import Counter
from dataclasses import asdict

from longpole.model.kinds import TrackType
from longpole.model.tracks import Process
from longpole.readers.chrome.own import VERSION
from longpole.writers.counter_names import distinguished_names
from longpole.writers.export import Export

_SECOND = 10**9
_TRACK_ORDER = (
    TrackType.PATH,
    TrackType.THREAD,
    TrackType.STREAM,
    TrackType.ASIDE,
    TrackType.COUNTER,
)


def base_of(export: Export) -> int:
    """Viewers hold microseconds as doubles, which lose the nanoseconds of epoch times."""
    return export.start // _SECOND * _SECOND


def first_tid(export: Export) -> int:
    """Above the pids: Perfetto takes a tid that equals a pid for that process's main thread."""
    return len(export.processes) + 1


def valid(text: str) -> str:
    return text.encode(errors="replace").decode()


def track_labels(export: Export) -> list[tuple[int, int, int, str]]:
    """Each track's pid, place among the process's tracks, type and name."""
    tracks, names = export.tracks, distinguished_names(export.tracks)

    def order(number: int) -> tuple[int, ...]:
        track = tracks[number]
        numbers = (track.device or 0, track.stream or 0, track.tid or 0)
        return track.process, _TRACK_ORDER.index(track.type), *numbers

    places: Counter[int] = Counter()
    uses: Counter[tuple[int, str]] = Counter()
    labels = {}
    for number in sorted(range(len(tracks)), key=order):
        track = tracks[number]
        name = f"{names[number]} ({track.unit})" if track.unit else names[number]
        if track.tid is not None and str(track.tid) not in name:
            name = f"{name} (tid {track.tid})"
        if track.type is TrackType.COUNTER:
            # Viewers join the counters of a process that share a name.
            uses[track.process, name] += 1
            name += f" #{uses[track.process, name]}" * (uses[track.process, name] > 1)
        labels[number] = track.process + 1, places[track.process], int(track.type), valid(name)
        places[track.process] += 1
    return [labels[number] for number in range(len(tracks))]


def _process_name(process: Process) -> str:
    parts = (
        f"rank {process.rank}",
        process.name,
        "" if process.pid is None else f"pid {process.pid}",
        process.host and f"on {process.host}",
    )
    return valid(", ".join(filter(None, parts)))


def opening(export: Export) -> bytes:
    """The text up to the last event of metadata about processes."""
    description = {
        "version": VERSION,
        "clock": export.clock.label,
        "first_tid": first_tid(export),
        "processes": [asdict(process) for process in export.processes],
        "tracks": [asdict(track) | {"type": track.type.label} for track in export.tracks],
        "communicators": [asdict(communicator) for communicator in export.communicators],
    }
    properties = {
        "displayTimeUnit": "ns",
        "baseTimeNanoseconds": base_of(export),
        "longpole": description,
    }
    events = []
    by_rank = sorted(enumerate(export.processes, 1), key=lambda pair: pair[1].rank or 0)
    for place, (pid, process) in enumerate(by_rank):
        for name, args in (
            ("process_name", {"name": _process_name(process)}),
            ("process_sort_index", {"sort_index": place}),
        ):
            events.append(_compact({"ph": "M", "name": name, "pid": pid, "tid": 0, "args": args}))
    return (_compact(properties)[:-1] + ',\n"traceEvents":[\n' + ",\n".join(events)).encode()


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
