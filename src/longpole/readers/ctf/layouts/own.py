"""Longpole's own layout, also as it lies within the others that Longpole writes."""

from collections.abc import Sequence
from pathlib import Path

from longpole._core.ctf import Action, Naming, Place
from longpole.model.errors import LongpoleError
from longpole.model.kinds import Kind, TimeBase, TrackType
from longpole.model.sink import Sink
from longpole.model.tables import UNKNOWN
from longpole.model.tracks import Communicator, Process, Track
from longpole.readers.ctf.classes import TraceClass
from longpole.readers.ctf.layouts.layout import LEFT_OUT, Layout, Record, TrackKey
from longpole.readers.ctf.rules import STREAM_NUMBER, Event, Rule

_VERSION = 1
_SMALL = 2**31
_KINDS = {kind.label: kind for kind in Kind}
_DEFINITIONS = ("process", "device", "track", "name", "communicator")
_SPAN_INPUTS = ("duration", "depth", "correlation", "bytes", "span_kind")
_OPERATION_INPUTS = ("correlation", "stream", "event", "awaited_stream", "awaited_correlation")
_MESSAGE_INPUTS = ("peer", "communicator", "tag", "bytes", "received", "request", "collective")


class Own(Layout):
    pairs_across_streams = False

    def __init__(self, trace: TraceClass, folder: Path, sink: Sink) -> None:
        super().__init__(trace, folder, sink)
        if trace.env["longpole_layout"] != _VERSION:
            cause = "is in a layout that a later Longpole wrote"
            raise LongpoleError(folder, cause, "Upgrade Longpole")
        self._defined: dict[str, dict[tuple[int, int], Record]] = {n: {} for n in _DEFINITIONS}
        self._names: dict[int, str] = {}
        self._communicators: dict[int, int] = {}

    def rule(self, event: Event) -> Rule:
        fields = event.fields
        track = fields.integer("track", default=event.packet.integer("track"))
        rule = Rule(Action.NONE, "name", Place.DEFINED, (track,))
        rule.naming, inputs = Naming.NUMBERED, {"number": fields.integer("name_id")}
        named: Sequence[str] = ()
        if "span_kind" in fields or "span_end" in fields:
            rule.action = Action.ENTER if "span_kind" in fields else Action.LEAVE
            rule.kind, named, inputs["match"] = Kind(0), _SPAN_INPUTS, STREAM_NUMBER
        elif event.name in _KINDS:
            rule.action, rule.kind, named = Action.INTERVAL_AT_END, _KINDS[event.name], _SPAN_INPUTS
        elif event.name == "instant":
            rule.action = Action.INSTANT
        elif event.name == "counter":
            rule.action, inputs["value"] = Action.COUNTER, fields.number("value")
        elif event.name == "operation":
            rule.action, named = Action.OPERATION, _OPERATION_INPUTS
            inputs["code"] = fields.integer("operation")
        elif event.name == "message":
            rule.action, named = Action.MESSAGE, _MESSAGE_INPUTS
            inputs["code"] = fields.integer("step")
        elif event.name in _DEFINITIONS:
            return Rule(Action.NONE, event.name, arguments=fields, is_definition=True)
        rule.inputs = inputs | {name: fields.integer(name) for name in named}
        if rule.action != Action.LEAVE:
            rule.json = fields.text("args")
        return rule

    def set_clock(self) -> None:
        bases = {base.label: base for base in TimeBase}
        self.sink.clock = bases.get(str(self.trace.env.get("time_base")), TimeBase.UNKNOWN)
        boot = Record(self.trace.env).integer("boot_at_epoch_ns")
        self.sink.boot_at_epoch_ns = boot if 0 < boot < 2**62 else None

    def define(self, name: str, record: Record) -> None:
        if name == "name":
            self._names[record.integer("name_id")] = record.text("text")
        else:
            scope = record.integer("process") if name == "device" else 0
            self._defined[name][scope, record.integer(name)] = record

    def numbered_name(self, scope: str, number: int) -> str:
        if number not in self._names:
            self.sink.problems.add("missing_name", detail=self.folder.name)
        return self._names.setdefault(number, super().numbered_name(scope, number))

    def _add_communicators(self) -> None:
        for (_, number), record in sorted(self._defined["communicator"].items()):
            ranks = [rank if 0 <= rank < _SMALL else UNKNOWN for rank in record.integers("ranks")]
            communicator = Communicator(record.text("name"), ranks, record.text("key"))
            self._communicators[number] = self.sink.add_communicator(communicator)

    def communicator(self, number: int) -> int:
        self.sink.problems.add("unknown_reference", number not in self._communicators)
        return self._communicators.get(number, UNKNOWN)

    def add_tracks(self, keys: Sequence[TrackKey]) -> list[int]:
        self._add_communicators()
        processes = {
            n: _process(record) for (_, n), record in sorted(self._defined["process"].items())
        }
        for (owner, device), record in self._defined["device"].items():
            if owner in processes and 0 <= device < _SMALL:
                processes[owner].device_names[device] = record.text("name")
        process_ids = {number: self.sink.add_process(each) for number, each in processes.items()}
        tracks = {number: record for (_, number), record in self._defined["track"].items()}
        numbers = {}
        for number in sorted(tracks.keys() | {key.a for key in keys}):
            record = tracks.get(
                number, Record(name=f"track {number}", tid=-1, device=-1, stream=-1)
            )
            process = process_ids.get(
                record.integer("process", UNKNOWN if number not in tracks else 0)
            )
            if record.integer("type") == TrackType.PATH:
                numbers[number] = LEFT_OUT
                continue
            if process is None:
                self.sink.problems.add("unknown_reference", detail=f"track {number}")
                process = self.process(UNKNOWN)
            numbers[number] = self.sink.add_track(_track(process, record))
        return [numbers[key.a] for key in keys]


def _process(record: Record) -> Process:
    rank, size = (record.optional(name, _SMALL) for name in ("rank", "world_size"))
    return Process(
        record.optional("pid"), record.text("name"), record.text("host"), rank, size or None
    )


def _track(process: int, record: Record) -> Track:
    types = {each.value: each for each in TrackType}
    track = Track(process, types.get(record.integer("type"), TrackType.ASIDE), record.text("name"))
    track.tid, track.stream = record.optional("tid"), record.optional("stream")
    track.device = record.optional("device", _SMALL)
    track.default_stream = bool(record.integer("default_stream"))
    if track.type == TrackType.STREAM and track.device is None:
        track.device = 0
    return track.with_counter_facts(record.text)
