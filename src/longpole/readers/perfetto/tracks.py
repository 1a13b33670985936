"""Makes processes and tracks of Perfetto's tree of descriptors."""

import re
from collections.abc import Hashable, Sequence
from pathlib import PurePosixPath

from longpole.model.kinds import TrackType
from longpole.model.sink import Sink
from longpole.model.tracks import Process
from longpole.readers.perfetto.descriptors import Descriptor, Slot
from longpole.readers.perfetto.rocm_places import Place, add_gpu_tracks
from longpole.readers.rocprofv3.agents import NOT_A_GPU
from longpole.readers.rocprofv3.tracks import Tracks

_DEEPEST_TRACK = 64
_LONGEST_NAME = 1024
_ROCPROFV3_THREAD = re.compile(r"THREAD \d+ \((\d{1,18})\)")
_GPU_COUNTER = re.compile(r"GPU [^\[]*\[(\d{1,4})\]")
# As native/core/perfetto/tracks.cpp names them.
_BUILT_IN_TOTALS = ("thread time", "thread instructions")
# rocprofiler-systems puts the rank here under MPI, and otherwise the pid.
_RANK_IN_FILE_NAME = re.compile(r"perfetto-trace-(\d{1,6})\.proto")


class _ProcessTracks(Tracks):
    def unnumbered_thread(self, key: int, name: str) -> int:
        return self._track(("unnumbered", key), TrackType.THREAD, name or "thread")


class _Tree:
    def __init__(self, sink: Sink, descriptors: Sequence[Descriptor]) -> None:
        self.processes: dict[Hashable, Process] = {}
        self._sink = sink
        self._descriptors = descriptors
        self._tracks: dict[Hashable, _ProcessTracks] = {}
        self._first_of_pid: dict[tuple[int, int], int] = {}
        self._process_names: dict[tuple[int, int | None], str] = {}
        for index, own in sorted(enumerate(descriptors), key=lambda item: item[1].is_thread):
            if own.pid is not None:
                self._first_of_pid.setdefault((own.machine, own.pid), index)
            if own.process_name:
                self._process_names[own.machine, own.pid] = own.process_name

    def process_tracks(self, index: int) -> _ProcessTracks:
        owner = self._owner(index)
        if owner not in self._tracks:
            process = self.processes[owner] = Process()
            if owner is not None:
                own = self._descriptors[owner]
                name = own.process_name or self._process_names.get((own.machine, own.pid), "")
                process.pid = own.pid
                process.name = PurePosixPath(name).name if name[:1] in "/." else name
                process.host = f"machine {own.machine}" if own.machine else ""
            self._tracks[owner] = _ProcessTracks(self._sink, process)
        return self._tracks[owner]

    def is_thread(self, index: int) -> bool:
        own = self._descriptors[index]
        return own.is_thread or _ROCPROFV3_THREAD.fullmatch(own.name) is not None

    def thread(self, index: int) -> int:
        own, tracks = self._descriptors[index], self.process_tracks(index)
        if named := _ROCPROFV3_THREAD.fullmatch(own.name):
            return tracks.thread(int(named[1]))
        if own.tid is None or own.tid < 0:
            return tracks.unnumbered_thread(index, self.full_name(index))
        if own.name:
            tracks.thread_names[own.tid] = own.name
        return tracks.thread(own.tid)

    def tid_above(self, index: int) -> int | None:
        """A counter event on a thread's own track is of the process, as in Chrome's format."""
        above = (self._descriptors[each] for each in self._lineage(index)[1:])
        return next((own.tid for own in above if own.is_thread), None)

    def full_name(self, index: int) -> str:
        """With the names of the tracks above it, up to its process."""
        lineage = [self._descriptors[each] for each in reversed(self._lineage(index))]
        names = (
            own.name if own.tid is None else f"{own.name or 'thread'} {own.tid}"
            for own in lineage
            if own.is_thread or own.pid is None
        )
        return " / ".join(name[:_LONGEST_NAME] for name in names if name)

    def _lineage(self, index: int) -> list[int]:
        lineage: list[int] = []
        while index >= 0 and index not in lineage and len(lineage) < _DEEPEST_TRACK:
            lineage.append(index)
            index = self._descriptors[index].parent
        return lineage

    def _owner(self, index: int) -> int | None:
        """Joined traces may hold a pid twice, so a process above the track counts before a pid."""
        nearest = None
        for each in self._lineage(index):
            own = self._descriptors[each]
            if own.pid is not None:
                if each != index and not own.is_thread:
                    return each
                nearest = nearest or (own.machine, own.pid)
        if nearest is None and len(self._first_of_pid) == 1:
            [nearest] = self._first_of_pid
        return None if nearest is None else self._first_of_pid[nearest]


def add_tracks(
    sink: Sink, descriptors: Sequence[Descriptor], slots: dict[int, Slot], file_name: str
) -> dict[int, int]:
    """Gives each slot's track."""
    tree = _Tree(sink, descriptors)
    # Converters often describe no threads, and then their tracks are all that there is to follow.
    has_threads = any(not slot.role and tree.is_thread(slot.track) for slot in slots.values())
    numbers, places = {}, {}
    for number, slot in slots.items():
        own, tracks = descriptors[slot.track], tree.process_tracks(slot.track)
        if slot.is_work:
            places[number] = Place.of(slot, own.name)
        elif slot.role == "counter":
            name = slot.details.get("name") or tree.full_name(slot.track) or f"counter {slot.track}"
            gpu = _GPU_COUNTER.match(name)
            device, tid = int(gpu[1]) if gpu else NOT_A_GPU, tree.tid_above(slot.track)
            is_total = own.name in _BUILT_IN_TOTALS
            numbers[number] = tracks.counter(name, own.unit, device, is_total, tid)
        elif slot.role == "async":
            numbers[number] = tracks.aside(slot.details["name"] or "async")
        elif tree.is_thread(slot.track) or not has_threads:
            numbers[number] = tree.thread(slot.track)
        else:
            numbers[number] = tracks.aside(tree.full_name(slot.track) or "async")
    owners: dict[int, Tracks] = {n: tree.process_tracks(slots[n].track) for n in places}
    numbers |= add_gpu_tracks(places, owners)
    if len(tree.processes) == 1 and (named := _RANK_IN_FILE_NAME.match(file_name)):
        [process] = tree.processes.values()
        if process.pid not in (None, int(named[1])):
            process.rank = int(named[1])
    return numbers
