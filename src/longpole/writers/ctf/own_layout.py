"""Longpole's layout, with one event an interval. The other layouts add their events to it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from longpole.model.arrays import Column, Columns, strings_to_arrow, take
from longpole.model.kinds import Kind, Operation
from longpole.writers.ctf.streams import NONE, Record, Rows, Streams, Strings, Trace
from longpole.writers.export import Export

# From narrow to wide: `form_of` picks the first that holds a span.
_SPAN_FORMS = (
    "u16 name_id=name",
    "u16 name_id=name, u32 correlation",
    "u32 name_id=name, u32 correlation, string args",
    "u32 name_id=name, i64 correlation, i64 bytes, string args",
)
_EXTENTS = (*["u32 duration=dur, u8 depth"] * 3, "u64 duration=dur, u32 depth")
_INTERVAL_FORMS = [", ".join(parts) for parts in zip(_EXTENTS, _SPAN_FORMS, strict=True)]
BEGIN_FORMS = [f"u8 span_kind=kind, {form}" for form in _SPAN_FORMS]
SPAN_BEGIN = BEGIN_FORMS[-1]
SPAN_END = "u8 span_end=kind"

_POINTS = {
    "operations": "u8 operation, i64 correlation, i64 stream, i64 event, i64 awaited_stream, "
    "i64 awaited_correlation",
    "instants": "u32 name_id=name, string args",
    "counters": "f64 value",
    "messages": "u8 step, i32 peer, i32 communicator, i64 tag, i64 bytes, i64 received, "
    "i64 request, u8 collective",
}
_DEFINITIONS = {
    "process": "u32 process, i64 pid, i64 rank, i64 world_size, string name, string host",
    "device": "u32 process, i64 device, string name",
    "track": "u32 track, u32 process, u8 type, string name, i64 tid, i64 device, i64 stream, "
    "u8 default_stream, string unit, string counter_type, string scope, string scope_id",
    "name": "u32 name_id, string text",
    "communicator": "u32 communicator, string name, string key, u32 size, i32 ranks[size]",
}


def write(export: Export, folder: Path) -> None:
    own = OwnEvents(export, folder)
    for process in range(len(export.processes)):
        for spans in own.spans(process):
            own.write_intervals(spans)
        own.finish_process(process)
    own.finish({"tracer_name": "longpole"})


def form_of(spans: Columns, args: Strings) -> Column:
    form: Column = (spans["correlation"] != 0).astype(np.int64)
    form[(args.indexes != NONE) | (spans["name"] > 0xFFFF)] = 2
    beyond = (spans["dur"] | spans["correlation"]) >> 32 | spans["depth"] >> 8 | spans["bytes"]
    form[beyond != 0] = 3
    return form


class OwnEvents:
    def __init__(self, export: Export, folder: Path) -> None:
        self.trace = Trace(export, folder)
        self.names = Strings.of(strings_to_arrow(export.names))
        self.is_name_used = np.zeros(len(export.names), bool)
        self._export = export
        self._definitions = Streams(self.trace, "definitions")
        self._defining = {n: self._definitions.declare(n, f) for n, f in _DEFINITIONS.items()}
        self._intervals = Streams(self.trace, "spans")
        for kind in Kind:
            for form in _INTERVAL_FORMS:
                self._intervals.declare(kind.label, form)
        self._points = {table: Streams(self.trace, table) for table in _POINTS}
        for table, payload in _POINTS.items():
            self._points[table].declare(table.removesuffix("s"), payload)

    def spans(self, process: int) -> Iterator[Columns]:
        """A process's spans, each with its `end`."""
        for spans in self._export.rows("spans", process):
            self.is_name_used[spans["name"]] = True
            yield spans | {"end": spans["start"] + spans["dur"]}

    def args(self, ids: Column) -> Strings:
        return Strings.of(self._export.args(ids))

    def write_intervals(self, spans: Columns) -> None:
        if not len(spans["start"]):
            return
        args = self.args(spans["id"])
        event = form_of(spans, args) + spans["kind"] * np.int64(len(_INTERVAL_FORMS))
        self._intervals.write({**spans, "args": args}, closing=event)

    def finish_process(self, process: int) -> None:
        """Writes all but its spans."""
        self._intervals.close()
        for table, streams in self._points.items():
            for rows in self._export.rows(table, process):
                if table == "operations":
                    names = rows["event"][rows["operation"] == Operation.COLLECTIVE]
                    self.is_name_used[names[(names >= 0) & (names < len(self.is_name_used))]] = True
                if table == "instants":
                    self.is_name_used[rows["name"]] = True
                    streams.write({**rows, "args": self.args(rows["id"])}, 0)
                else:
                    streams.write(rows, 0)
            streams.close()

    def finish(self, env: dict[str, int | str]) -> None:
        export, ids, define = self._export, self._defining, self._definitions.define_each
        processes = list(enumerate(export.processes))
        define(ids["process"], [vars(process) | {"process": n} for n, process in processes])
        devices: list[Record] = [
            {"process": n, "device": device, "name": name}
            for n, process in processes
            for device, name in process.device_names.items()
        ]
        define(ids["device"], devices)
        define(ids["track"], [vars(track) | {"track": n} for n, track in enumerate(export.tracks)])
        used = np.flatnonzero(self.is_name_used)
        names: Rows = {"name_id": used, "text": self.names.take(used)}
        self._definitions.define(ids["name"], names, len(used))
        communicators = [
            vars(communicator) | {"communicator": n, "size": len(communicator.ranks)}
            for n, communicator in enumerate(export.communicators)
        ]
        define(ids["communicator"], communicators)
        self._definitions.close()
        self.trace.write_metadata(env)


def picked(spans: Columns, is_wanted: Column) -> Columns:
    """Often a batch is all of one sort, and need not be copied."""
    return spans if is_wanted.all() else take(spans, np.flatnonzero(is_wanted))
