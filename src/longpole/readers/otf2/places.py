"""Processes from location groups, and tracks from locations."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from longpole.model.kinds import TrackType
from longpole.model.tracks import Process, Track
from longpole.readers.otf2.conventions import (
    OF_PROCESSES,
    OWN,
    UNDEFINED_64,
    Domain,
    GroupType,
    LocationGroupType,
    LocationType,
)
from longpole.readers.otf2.definitions import (
    Definition,
    Definitions,
    Properties,
    small_number,
    whole_number,
)

_DEEPEST_TREE = 64
_STREAM_NAME = re.compile(r".*\[(\d{1,9}):(?:(\d{1,18})|\w+)\]")
_NULL_STREAM_PROPERTIES = ("CUDA_NULL_STREAM", "hipNullStream")
_CUDA_LEGACY_STREAM = re.compile(r"CUDA\[\d+:7\]")
_TRACK_TYPES = {track_type.label: track_type for track_type in TrackType}


class Places:
    """A track's `process` is the id of its process's location group, until the sink numbers it."""

    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self._nodes = definitions.by_id("SystemTreeNode")
        self._groups = definitions.by_id("LocationGroup")
        self._domains = {tuple(each) for each in definitions.all("SystemTreeNodeDomain")}
        self._node_properties = definitions.properties("SystemTreeNode")
        self._group_properties = definitions.properties("LocationGroup")
        self._devices: dict[int, dict[object, int]] = defaultdict(dict)
        self._streams: Counter[int] = Counter()
        self.locations = definitions.by_id("Location")
        self.locations.pop(UNDEFINED_64, None)
        self.processes: dict[int, Process] = {}
        self.tracks: dict[int, Track] = {}
        self.continued: dict[int, int] = {}
        """Locations that hold what did not nest on another, and that other."""
        self.stand_ins: set[int] = set()
        """Locations with no events, which only the definitions need."""

        properties = definitions.properties("Location")
        for number, location in sorted(self.locations.items()):
            process = self._process_of(location.locationGroup)
            if process not in self.processes:
                self.processes[process] = self._process(process)
            self.tracks[number] = self._track(location, process, properties[number])
            if f"{OWN}absent" in properties[number]:
                self.stand_ins.add(number)
            if (first := properties[number].get(f"{OWN}continues")) in self.locations:
                self.continued[number] = int(first)
        self.processes = dict(sorted(self.processes.items()))
        self._number_ranks()

    @property
    def is_converted(self) -> bool:
        return any(f"{OWN}name" in self._group_properties[process] for process in self.processes)

    def is_absent(self, process: int) -> bool:
        """Whether it only stands in for a rank that is not in the trace."""
        return f"{OWN}absent" in self._group_properties[process]

    def rank(self, location: int) -> int | None:
        track = self.tracks.get(location)
        return self.processes[track.process].rank if track else None

    def member_locations(self, group: Definition) -> list[int]:
        if group.groupType != GroupType.COMM_LOCATION_GROUPS:
            return list(group.members)
        ordered = sorted(self.locations.items(), reverse=True)
        first = {location.locationGroup: number for number, location in ordered}
        return [first.get(member, UNDEFINED_64) for member in group.members]

    def nodes_above(self, location_group: int) -> Iterator[Definition]:
        group = self._groups.get(location_group)
        node = self._nodes.get(group.systemTreeParent) if group else None
        for _ in range(_DEEPEST_TREE):
            if node is None:
                return
            yield node
            node = self._nodes.get(node.parent)

    def _process_of(self, location_group: int) -> int:
        group = self._groups.get(location_group)
        is_context = group and group.locationGroupType == LocationGroupType.ACCELERATOR
        if group and is_context and group.creatingLocationGroup in self._groups:
            return int(group.creatingLocationGroup)
        return location_group

    def _process(self, number: int) -> Process:
        text, stated = self._definitions.text, self._group_properties[number]
        above = list(self.nodes_above(number))
        hosts = [
            node
            for node in above
            if (node.self, Domain.SHARED_MEMORY) in self._domains or text(node.className) == "node"
        ]
        name = text(self._groups[number].name) if number in self._groups else ""
        process = Process(name=name, host=text((hosts or above)[0].name) if above else "")
        if f"{OWN}name" in stated:
            process.name, process.host = (
                str(stated[f"{OWN}name"]),
                str(stated.get(f"{OWN}host", "")),
            )
            process.pid = whole_number(stated.get(f"{OWN}pid"))
            process.rank = small_number(stated.get(f"{OWN}rank"))
            process.world_size = small_number(stated.get(f"{OWN}world_size"))
            for key, value in stated.items():
                if device := re.fullmatch(rf"{OWN}device (\d{{1,9}})", key):
                    process.device_names[int(device[1])] = str(value)
        elif rank := re.fullmatch(r"(?i:MPI Rank |P#)(\d{1,9})", name):
            process.rank = int(rank[1])
        return process

    def _number_ranks(self) -> None:
        """A rank is a place in the list of MPI's locations."""
        lists = [
            group
            for group in self._definitions.all("Group")
            if group.groupType in (GroupType.COMM_LOCATIONS, GroupType.COMM_LOCATION_GROUPS)
            and group.paradigm in OF_PROCESSES
        ]
        if not lists:
            return
        world = max(lists, key=lambda group: (-group.paradigm, len(group.members)))
        # Further threads of a process take no rank, but an undefined location does.
        owners = dict.fromkeys(
            self.tracks[location].process if location in self.tracks else -1 - place
            for place, location in enumerate(self.member_locations(world))
        )
        for rank, owner in enumerate(owners):
            if owner >= 0 and f"{OWN}name" not in self._group_properties[owner]:
                self.processes[owner].rank = rank
                self.processes[owner].world_size = len(owners)

    def _track(self, location: Definition, process: int, stated: Properties) -> Track:
        if stated.get(f"{OWN}type") in _TRACK_TYPES:
            return _own_track(process, stated)
        name = self._definitions.text(location.name) or f"location {location.self}"
        if location.locationType == LocationType.STREAM:
            return self._stream(location, Track(process, TrackType.STREAM, name), stated)
        is_metric = location.locationType == LocationType.METRIC
        return Track(process, TrackType.ASIDE if is_metric else TrackType.THREAD, name)

    def _stream(self, location: Definition, track: Track, stated: Properties) -> Track:
        """Score-P names a stream `CUDA[device:stream]`, and an OpenCL queue after its device."""
        above = self.nodes_above(location.locationGroup)
        node = next(
            (n for n in above if (n.self, Domain.ACCELERATOR_DEVICE) in self._domains), None
        )
        numbers = _STREAM_NAME.fullmatch(track.name)
        in_context = location.locationGroup != track.process
        unnumbered = node.self if node else (location.locationGroup,) if in_context else track.name
        devices = self._devices[track.process]
        if numbers:
            track.device = devices[int(numbers[1]), "stated"] = int(numbers[1])
            track.stream = int(numbers[2]) if numbers[2] else None
        else:
            track.device = devices.setdefault(unnumbered, max(devices.values(), default=-1) + 1)
            self._streams[track.process] += 1
            track.stream = self._streams[track.process]
        track.default_stream = bool(_CUDA_LEGACY_STREAM.fullmatch(track.name)) or any(
            stated.get(key, "0") not in ("0", "no", "false", 0) for key in _NULL_STREAM_PROPERTIES
        )
        if node and (model := self._node_properties[node.self].get("Device name")):
            self.processes[track.process].device_names[track.device] = str(model)
        return track


def _own_track(process: int, stated: Properties) -> Track:
    track = Track(
        process, _TRACK_TYPES[str(stated[f"{OWN}type"])], str(stated.get(f"{OWN}name", ""))
    )
    track.tid = whole_number(stated.get(f"{OWN}tid"))
    track.device = small_number(stated.get(f"{OWN}device"))
    track.stream = whole_number(stated.get(f"{OWN}stream"))
    track.default_stream = bool(stated.get(f"{OWN}default_stream"))
    if track.type == TrackType.STREAM and track.device is None:
        track.device = 0
    return track.with_counter_facts(lambda key: str(stated.get(OWN + key, "")))
