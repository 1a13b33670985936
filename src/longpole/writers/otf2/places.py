"""The definitions that wait for the events: the system tree, locations, communicators, metrics."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import count

from longpole import _core
from longpole.model.kinds import TrackType
from longpole.model.tracks import COUNTER_FACTS, CounterType, Process, Scope, Track
from longpole.readers.otf2.conventions import (
    OWN,
    UNDEFINED,
    UNKNOWN_MEMBERS,
    Domain,
    GroupType,
    LocationGroupType,
    LocationType,
    Paradigm,
    Type,
)
from longpole.writers.export import Export
from longpole.writers.otf2.layout import Layout

_ROOT = 0
_LOCATION_TYPES = {TrackType.STREAM: LocationType.STREAM, TrackType.COUNTER: LocationType.METRIC}
_PROCESS_CLASS, _ACCELERATOR_CLASS = 0, 3
_RMA_ONLY = 2
_OTHER_METRIC, _DECIMAL = 0, 1
# ABSOLUTE_NEXT, ACCUMULATED_START and ACCUMULATED_LAST.
_MODES: dict[str, int] = {CounterType.LEVEL: 0x31, CounterType.TOTAL: 0, CounterType.DELTA: 0x20}
_ASYNCHRONOUS, _ABSTRACT, _LOCATION_SCOPE, _GROUP_SCOPE = 2, 1, 0, 1


class _Places:
    """A process's location group has its number, and those of absent ranks follow."""

    def __init__(
        self,
        export: Export,
        layout: Layout,
        exporter: _core.otf2.Exporter,
        output: _core.otf2.Output,
    ) -> None:
        self._export, self._layout, self._define = export, layout, output.define
        self._processes = list(export.processes)
        present = {process.rank for process in self._processes}
        self._processes += [Process(rank=rank) for rank in layout.groups[0] if rank not in present]
        # An archive must have a location, even for an empty trace.
        self._processes = self._processes or [Process()]
        # The thread that stands for a process, in MPI and as the host's end of a copy.
        self._main: dict[int, int] = {}
        for number, track in enumerate(export.tracks):
            if track.type is TrackType.THREAD:
                self._main.setdefault(track.process, number)
        for process in range(len(self._processes)):
            if process not in self._main:
                self._main[process] = exporter.add_stand_in()
        self._locations = exporter.finish()
        self._hosts: dict[str, int] = {}
        self._contexts: dict[tuple[int, int | None], int] = {}
        self._streams: dict[int, list[int]] = defaultdict(list)
        self._groups = count()

    def _state(
        self, owner: str, number: int, properties: Mapping[str, int | str | None], prefix: str = OWN
    ) -> None:
        for name, value in properties.items():
            if value is not None:
                value_type = Type.STRING if isinstance(value, str) else Type.INT64
                self._define(f"{owner}Property", number, prefix + name, value_type, value)

    def define_processes(self) -> None:
        export, define = self._export, self._define
        define("Paradigm", Paradigm.MPI, "MPI", _PROCESS_CLASS)
        define(
            "Paradigm", self._layout.accelerator, self._layout.accelerator.name, _ACCELERATOR_CLASS
        )
        define("ParadigmProperty", self._layout.accelerator, _RMA_ONLY, Type.UINT8, 1)
        define("SystemTreeNode", _ROOT, export.title, "machine", UNDEFINED)
        define("SystemTreeNodeDomain", _ROOT, Domain.MACHINE)
        collectives = {
            f"collective {n}": export.names[name] for name, n in self._layout.collectives.items()
        }
        self._state(
            "SystemTreeNode",
            _ROOT,
            {"start": export.start, "clock": export.clock.label, **collectives},
        )
        for host in dict.fromkeys(process.host for process in self._processes):
            node = self._hosts[host] = 1 + len(self._hosts)
            define("SystemTreeNode", node, host or "unknown", "node", _ROOT)
            define("SystemTreeNodeDomain", node, Domain.SHARED_MEMORY)
        for number, process in enumerate(self._processes):
            name = f"Process {number}" if process.rank is None else f"MPI Rank {process.rank}"
            define(
                "LocationGroup",
                number,
                name,
                LocationGroupType.PROCESS,
                self._hosts[process.host],
                UNDEFINED,
            )
            properties = {
                "name": process.name,
                "host": process.host,
                "pid": process.pid,
                "rank": process.rank,
                "world_size": process.world_size,
                "absent": 1 if number >= len(export.processes) else None,
            }
            devices = {f"device {device}": model for device, model in process.device_names.items()}
            self._state("LocationGroup", number, properties | devices)

    def define_devices(self) -> None:
        """Each GPU of a process is a node, with a context that holds its streams."""
        streams = (track for track in self._export.tracks if track.type is TrackType.STREAM)
        runtime = self._layout.accelerator.name
        for index, (process, device) in enumerate(
            dict.fromkeys((t.process, t.device) for t in streams)
        ):
            owner, node = self._processes[process], 1 + len(self._hosts) + index
            group = self._contexts[process, device] = len(self._processes) + index
            self._define(
                "SystemTreeNode", node, str(device), f"{runtime} Device", self._hosts[owner.host]
            )
            self._define("SystemTreeNodeDomain", node, Domain.ACCELERATOR_DEVICE)
            self._state(
                "SystemTreeNode",
                node,
                {"Device name": owner.device_names.get(device or 0)},
                prefix="",
            )
            name = f"{runtime} Context {device}"
            self._define("LocationGroup", group, name, LocationGroupType.ACCELERATOR, node, process)

    def define_locations(self) -> None:
        stands_for = {location: process for process, location in self._main.items()}
        seen: Counter[int] = Counter()
        for location, (number, events) in enumerate(self._locations):
            if number < 0:
                self._define(
                    "Location",
                    location,
                    "Master thread",
                    LocationType.THREAD,
                    0,
                    stands_for[location],
                )
                self._state("Location", location, {"absent": 1})
                continue
            track = self._export.tracks[number]
            seen[number] += 1
            name, group = track.name, track.process
            if track.type is TrackType.STREAM:
                group = self._contexts[track.process, track.device]
                self._streams[track.process].append(location)
                if track.stream is not None:
                    name = f"{self._layout.accelerator.name}[{track.device}:{track.stream}]"
            name += f" ({seen[number]})" * (location != number)
            location_type = _LOCATION_TYPES.get(track.type, LocationType.THREAD)
            self._define("Location", location, name, location_type, events, group)
            continues = None if location == number else number
            self._state("Location", location, {**_properties(track), "continues": continues})

    def _group(
        self, name: str, group_type: GroupType, paradigm: Paradigm, members: list[int]
    ) -> int:
        number = next(self._groups)
        self._define("Group", number, name, group_type, paradigm, 0, len(members), members)
        return number

    def define_communicators(self) -> None:
        """MPI's, with the export's numbers; one for messages that have none; the windows'."""
        layout = self._layout
        ranked = {
            process.rank: number for number, process in reversed(list(enumerate(self._processes)))
        }
        place = {rank: place for place, rank in enumerate(layout.groups[0])}
        self._group(
            "", GroupType.COMM_LOCATIONS, Paradigm.MPI, [self._main[ranked[rank]] for rank in place]
        )
        groups = [
            self._group(
                "" if n else UNKNOWN_MEMBERS,
                GroupType.COMM_SELF if n and not ranks else GroupType.COMM_GROUP,
                Paradigm.MPI,
                [place[rank] for rank in ranks],
            )
            for n, ranks in enumerate(layout.groups)
        ]
        names = [*(each.name for each in self._export.communicators), UNKNOWN_MEMBERS]
        for number, (name, group) in enumerate(zip(names, layout.group_of, strict=True)):
            self._define("Comm", number, name, groups[group], UNDEFINED, 0)

        runtime = layout.accelerator
        members = [[self._main[process], *self._streams[process]] for process in layout.windows]
        if members:
            everyone = [location for own in members for location in own]
            self._group(runtime.name, GroupType.COMM_LOCATIONS, runtime, everyone)
        places = count()
        for window, own in enumerate(members):
            group = self._group(
                f"{runtime.name}_GROUP", GroupType.COMM_GROUP, runtime, [next(places) for _ in own]
            )
            self._define("Comm", len(names) + window, "", group, UNDEFINED, 0)
            self._define("RmaWin", window, f"{runtime.name}_WINDOW", len(names) + window, 0)

    def define_metrics(self) -> None:
        tracks = list(enumerate(self._export.tracks))
        threads = {(t.process, t.tid): n for n, t in tracks if t.type is TrackType.THREAD and t.tid}
        for location, track in tracks:
            if track.type is TrackType.COUNTER:
                instance = self._layout.tracks[location].metric
                member, metric_class = instance // 2, instance - 1
                scale = _OTHER_METRIC, _MODES[track.counter_type], Type.DOUBLE, _DECIMAL, 0
                self._define("MetricMember", member, track.name, "", *scale, track.unit)
                self._define("MetricClass", metric_class, 1, [member], _ASYNCHRONOUS, _ABSTRACT)
                scope, owner = (_GROUP_SCOPE, track.process), (track.process, track.tid or 0)
                if track.scope == Scope.THREAD and owner in threads:
                    scope = _LOCATION_SCOPE, threads[owner]
                self._define("MetricInstance", instance, metric_class, location, *scope)


def _properties(track: Track) -> dict[str, int | str | None]:
    return {
        "type": track.type.label,
        "name": track.name,
        "tid": track.tid,
        "device": track.device,
        "stream": track.stream,
        "default_stream": 1 if track.default_stream else None,
        **{key: str(getattr(track, key)) or None for key in COUNTER_FACTS},
    }


def define_places(
    export: Export, layout: Layout, exporter: _core.otf2.Exporter, output: _core.otf2.Output
) -> None:
    places = _Places(export, layout, exporter, output)
    places.define_processes()
    places.define_devices()
    places.define_locations()
    places.define_communicators()
    places.define_metrics()
