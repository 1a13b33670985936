"""OTF2's definitions for a trace that did not come from OTF2, as events."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from longpole.model.arrays import Column, Columns
from longpole.model.kinds import Kind, TrackType
from longpole.model.tracks import CounterType
from longpole.writers.ctf.own_layout import OwnEvents
from longpole.writers.ctf.streams import NONE, Record, Rows, Streams
from longpole.writers.export import Export

_CLASSES = {
    "ClockProperties": "u64 timerResolution, u64 globalOffset, u64 traceLength",
    "String": "u32 self, string stringValue",
    "SystemTreeNode": "u32 self, u32 name, u32 className, u32 systemTreeParent",
    "LocationGroup": "u32 self, u32 name, u8 locationGroupType, u32 systemTreeParent",
    "Location": "u64 self, u32 name, u8 locationType, u64 numberOfEvents, u32 locationGroup",
    "Region": "u32 self, u32 name, u32 canonicalName, u32 description, u8 regionRole, u8 paradigm, "
    "u32 regionFlag, u32 sourceFile, u32 beginLineNumber, u32 endLineNumber",
    "Group": "u32 self, u32 name, u8 groupType, u8 paradigm, u32 groupFlags, u32 numberOfMembers",
    "GroupMember": "u32 group, u32 rank, u64 location",
    "Comm": "u32 self, u32 name, u32 group, u32 parent",
    "MetricMember": "u32 self, u32 name, u32 description, u8 metricType, u8 metricMode, "
    "u8 valueType, u8 base, i64 exponent, u32 unit",
    "MetricClass": "u32 self, u32 _metricMembers_len, u32 metricMembers[_metricMembers_len], "
    "u8 metricOccurrence, u8 recorderKind",
}
# OTF2's enumerations.
_PROCESS = 1
_LOCATION_TYPES = {TrackType.STREAM: 2, TrackType.COUNTER: 3}
_CPU_THREAD = 1
_FUNCTION = 1
_MPI = 4
_PARADIGMS = {Kind.RANGE: 1, Kind.FUNCTION: 2, Kind.OPENMP: 3, Kind.MPI: _MPI, Kind.OVERHEAD: 6}
_COMM_GROUP = 5
_METRIC = {"metricType": 0, "valueType": 10, "base": 1, "exponent": 0}
# Trace Compass has numbers of its own for the modes, and differences all but 4 to 6.
_MODES: dict[str, int] = {CounterType.LEVEL: 4, CounterType.TOTAL: 0, CounterType.DELTA: 5}
_ASYNCHRONOUS = 2


def distinct_names(names: Iterable[tuple[int, str]]) -> list[str]:
    """Trace Compass keys rows by name, so those with the same parent get distinct ones."""
    taken: set[tuple[int, str]] = set()
    repeats: Counter[tuple[int, str]] = Counter()
    distinct = []
    for parent, wanted in names:
        name = wanted
        while (parent, name) in taken:
            repeats[parent, wanted] += 1
            name = f"{wanted} ({repeats[parent, wanted] + 1})"
        taken.add((parent, name))
        distinct.append(name)
    return distinct


class Definitions:
    """A name's id is its region's and its string's, and a track's its location's and metric's."""

    def __init__(self, export: Export, own: OwnEvents) -> None:
        self._export, self._own = export, own
        self._streams = Streams(own.trace, "global_def", compact=False)
        self._ids = {n: self._streams.declare(f"GlobalDef_{n}", f) for n, f in _CLASSES.items()}
        self._strings: dict[str, int] = {}
        self._events: Counter[int] = Counter()
        self._kinds = np.full(len(export.names), NONE)
        self._location_of_rank: dict[int, int] = {}
        self._last_time = export.start
        world = sorted({process.rank or 0 for process in export.processes})
        self._members = [*(c.ranks or world for c in export.communicators), world]
        keys = [n << 32 | rank for n, ranks in enumerate(self._members) for rank in ranks]
        places = [place for ranks in self._members for place in range(len(ranks))]
        order = np.argsort(keys, kind="stable")
        self._keys, self._places = np.array(keys, np.int64)[order], np.array(places)[order]

    def locations(self, rows: Columns, events_a_row: int) -> Column:
        """Of these rows. Each further lane of a track is a location too."""
        ids: Column = rows["track"] + rows.get("lane", 0) * np.int64(len(self._export.tracks))
        counts = np.bincount(ids) * events_a_row
        self._events.update({n: int(counts[n]) for n in np.flatnonzero(counts).tolist()})
        self._last_time = int(rows.get("end", rows["start"]).max(initial=self._last_time))
        return ids

    def add_regions(self, spans: Columns) -> None:
        self._kinds[spans["name"]] = spans["kind"]

    def ranks(self, messages: Columns, process: int) -> tuple[Column, Column]:
        """Each message's communicator, and its peer's rank in that."""
        rank = self._export.processes[process].rank or 0
        self._location_of_rank.setdefault(rank, int(messages["track"][0]))
        communicators = messages["communicator"].astype(np.int64) % len(self._members)
        keys = communicators << 32 | messages["peer"]
        found = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        is_member = (self._keys[found] == keys) & (messages["peer"] >= 0)
        return communicators, np.where(is_member, self._places[found], NONE)

    def write(self) -> None:
        trace, streams, ids = self._own.trace, self._streams, self._ids
        first = trace.definition_time + 1
        clock = {
            "globalOffset": first - trace.origin,
            "traceLength": max(self._last_time - first, 0),
        }
        streams.define_each(ids["ClockProperties"], [{"timerResolution": 10**9, **clock}])
        for n, track in enumerate(self._export.tracks):
            if track.type is TrackType.THREAD:
                self._location_of_rank.setdefault(
                    self._export.processes[track.process].rank or 0, n
                )
        self._events.update(dict.fromkeys(self._location_of_rank.values(), 0))
        records = [*self._system_tree(), *self._communicators(), *self._metrics()]

        regions, empty = np.flatnonzero(self._kinds != NONE), self._string("")
        names: Rows = {"self": regions, "stringValue": self._own.names.take(regions)}
        streams.define(ids["String"], names, len(regions))
        strings: list[Record] = [{"self": n, "stringValue": s} for s, n in self._strings.items()]
        streams.define_each(ids["String"], strings)
        paradigms = np.array([_PARADIGMS.get(kind, 0) for kind in Kind])[self._kinds[regions]]
        rows: Rows = {
            **dict.fromkeys(("self", "name", "canonicalName"), regions),
            "description": empty,
            "sourceFile": empty,
            "regionRole": _FUNCTION,
            "paradigm": paradigms,
        }
        streams.define(ids["Region"], rows, len(regions))
        for name, own in records:
            streams.define_each(ids[name], own)
        streams.close()

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._export.names) + len(self._strings))

    def _system_tree(self) -> Iterable[tuple[str, list[Record]]]:
        processes, tracks, string = self._export.processes, self._export.tracks, self._string
        hosts = {host: n for n, host in enumerate(dict.fromkeys(p.host for p in processes), 1)}
        nodes = [(0, self._export.title, "machine", None)]
        nodes_of_hosts = [(n, host or "unknown", "node", 0) for host, n in hosts.items()]
        yield "SystemTreeNode", [
            {"self": n, "name": string(name), "className": string(kind), "systemTreeParent": parent}
            for n, name, kind, parent in [*nodes, *nodes_of_hosts]
        ]  # fmt: skip
        names = distinct_names((0, f"Rank {p.rank or 0} {p.name}".rstrip()) for p in processes)
        yield "LocationGroup", [
            {"self": n, "name": string(names[n]), "locationGroupType": _PROCESS,
             "systemTreeParent": hosts[process.host]}
            for n, process in enumerate(processes)
        ]  # fmt: skip
        located = [(n, tracks[n % len(tracks)]) for n in sorted(self._events)]
        names = distinct_names((track.process, track.name) for _, track in located)
        yield "Location", [
            {"self": n, "name": string(name), "numberOfEvents": self._events[n],
             "locationType": _LOCATION_TYPES.get(track.type, _CPU_THREAD),
             "locationGroup": track.process}
            for (n, track), name in zip(located, names, strict=True)
        ]  # fmt: skip

    def _communicators(self) -> Iterable[tuple[str, list[Record]]]:
        names = [*(communicator.name for communicator in self._export.communicators), "All ranks"]
        for n, (name, ranks) in enumerate(zip(names, self._members, strict=True)):
            named = {"self": n, "name": self._string(name)}
            kind = {"groupType": _COMM_GROUP, "paradigm": _MPI, "groupFlags": 0}
            yield "Group", [{**named, **kind, "numberOfMembers": len(ranks)}]
            yield "GroupMember", [
                {"group": n, "rank": place, "location": self._location_of_rank.get(rank)}
                for place, rank in enumerate(ranks)
            ]  # fmt: skip
            yield "Comm", [{**named, "group": n, "parent": None}]

    def _metrics(self) -> Iterable[tuple[str, list[Record]]]:
        counters = [
            (n, t) for n, t in enumerate(self._export.tracks) if t.type is TrackType.COUNTER
        ]
        string = self._string
        yield "MetricMember", [
            {"self": n, "name": string(track.name), "description": string(track.name),
             "unit": string(track.unit), "metricMode": _MODES[track.counter_type], **_METRIC}
            for n, track in counters
        ]  # fmt: skip
        yield "MetricClass", [
            {"self": n, "_metricMembers_len": 1, "metricMembers": [n],
             "metricOccurrence": _ASYNCHRONOUS, "recorderKind": 0}
            for n, _ in counters
        ]  # fmt: skip
