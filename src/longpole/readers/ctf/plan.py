"""Compiles a trace's metadata, and its layout's rules, to a native plan."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from longpole._core import ctf
from longpole._core.ctf import Action, Code, Slot, Type
from longpole.readers.ctf import classes
from longpole.readers.ctf.classes import ClockClass, Scope, StreamClass, TraceClass
from longpole.readers.ctf.layouts.layout import Layout, Record, origin_ns
from longpole.readers.ctf.rules import ZERO, Event, Fields, Rule
from longpole.readers.ctf.steps import Compiler, Load, Step, Survey, walk

_ALL_IDS = (1 << 64) - 1
_NO_SHAPE, _VERBATIM_SHAPE = -1, 0
_STATELESS = {
    Action.NONE,
    Action.INSTANT,
    Action.INTERVAL_AT_END,
    Action.INTERVAL_AT_START,
    Action.OPERATION,
    Action.COUNTER,
    Action.MESSAGE,
}

Key = TypeVar("Key", bound=Hashable)


class ShortHeader(NamedTuple):
    size: int
    alignment: int
    id: Load
    time: Load
    ids: int


class StreamPlan(NamedTuple):
    packet_context: list[Step]
    event_header: list[Step]
    short_header: ShortHeader | None
    frequency: int
    origin: int


class Form(NamedTuple):
    """A rule in numbers."""

    body: int
    work_name: int
    shape: int
    arguments: list[int]
    owner: list[int]
    inputs: dict[str, int]
    value_type: Type
    rule: Rule


class EventPlan(NamedTuple):
    id: int
    form: int
    name: int
    family: int


@dataclass(frozen=True)
class Plan:
    native: ctf.Plan
    names: list[str]
    in_order: bool
    """Whether an event's meaning can depend on those of other streams."""
    is_divisible: bool
    """Whether reading can start at any packet."""

    def named(self, definitions: list[tuple[int, bytes, int]]) -> list[tuple[str, Record]]:
        named = []
        for name, fields, time in definitions:
            named.append((self.names[name], record := Record(json.loads(fields))))
            record.time = time
        return named

    def leading_definitions(self, stream: ctf.Portion) -> list[tuple[str, Record]]:
        return self.named(self.native.leading_definitions(stream))


def _number(numbers: dict[Key, int], key: Key) -> int:
    return numbers.setdefault(key, len(numbers))


def _short_header(header: classes.Structure | None) -> ShortHeader | None:
    """The header as it is for the lowest ids, if that is only an id and a time."""
    if not header or not header.members:
        return None
    *first, last = header.members
    ids = _ALL_IDS
    if isinstance(variant := last.field, classes.Variant):
        ranges = sorted((*each, n) for n, o in enumerate(variant.options) for each in o.ranges)
        selects_by_first = first and variant.selector.path == (first[0].name,)
        if not selects_by_first or variant.selector.scope != Scope.EVENT_HEADER:
            return None
        if not ranges or ranges[0][0] != 0:
            return None
        ids = min(ranges[0][1] + 1, ranges[1][0] if ranges[1:] else ids)
        last = replace(last, field=variant.options[ranges[0][2]].field)
    compiler = Compiler(Survey())
    fields = compiler.add_root(Scope.EVENT_HEADER, replace(header, members=(*first, last)))
    run, *uses = compiler.steps()
    by_use = {(step.code, step.slot): step.source for step in uses}
    if len(uses) != 2 or by_use.keys() != {(Code.COPY, Slot.EVENT_CLASS), (Code.CLOCK, Slot.ZERO)}:
        return None
    loads = {load.slot: load for load in run.loads}
    id_slot, time = by_use[Code.COPY, Slot.EVENT_CLASS], loads[by_use[Code.CLOCK, Slot.ZERO]]
    selector = fields.get(header.members[0].name, ZERO).slot
    if run.size % 8 or run.alignment % 8 or loads[id_slot].signed or time.signed:
        return None
    if ids != _ALL_IDS and selector != id_slot:
        return None
    return ShortHeader(run.size, run.alignment, loads[id_slot], time, ids)


def _knows_time_at_each_packet(stream: StreamPlan) -> bool:
    def sizes(steps: list[Step]) -> set[int]:
        return {step.size for step in walk(steps) if step.code == Code.CLOCK}

    return 64 in sizes(stream.packet_context) or sizes(stream.event_header) == {64}


class _Builder:
    def __init__(self, trace: TraceClass, layout: Layout) -> None:
        self.survey = Survey()
        self.bodies: list[list[Step]] = []
        self.forms: list[Form] = []
        self._form_numbers: dict[str, int] = {}
        self.names: dict[str, int] = {}
        self.shapes: dict[tuple[tuple[str, Type], ...], int] = {(("\0json", Type.TEXT),): 0}
        self.header = Compiler(self.survey)
        self._header_fields = self.header.add_root(Scope.PACKET_HEADER, trace.packet_header)
        self._layout = layout

    def stream(self, stream: StreamClass) -> tuple[StreamPlan, list[EventPlan]]:
        context = Compiler(self.survey, self.header)
        packet = self._header_fields | context.add_root(Scope.PACKET_CONTEXT, stream.packet_context)
        header = Compiler(self.survey, context)
        header.add_root(Scope.EVENT_HEADER, stream.event_header)
        events = self._events(stream, header, Fields(packet))
        has_ids = any(step.slot == Slot.EVENT_CLASS for step in walk(header.steps()))
        if not has_ids and len(events) == 1:
            events = [events[0]._replace(id=0)]
        short = None if self.survey.events_refer_to_header else _short_header(stream.event_header)
        clock = stream.clock or ClockClass("")
        plan = StreamPlan(context.steps(), header.steps(), short, clock.frequency, origin_ns(clock))
        return plan, events

    def _events(self, stream: StreamClass, header: Compiler, packet: Fields) -> list[EventPlan]:
        compiled: dict[Hashable, tuple[int, Fields, Fields]] = {}
        events = []
        for each in stream.events:
            key = each.specific_context, each.payload
            if (known := compiled.get(key)) is None:
                body = Compiler(self.survey, header)
                context = body.add_root(Scope.COMMON_CONTEXT, stream.common_context)
                context |= body.add_root(Scope.SPECIFIC_CONTEXT, each.specific_context)
                payload = body.add_root(Scope.PAYLOAD, each.payload)
                known = compiled[key] = len(self.bodies), Fields(context), Fields(payload)
                self.bodies.append(body.steps())
            self.survey.count(len(known[1]) + len(known[2]))
            rule = self._layout.rule(Event.of(each.name, packet, known[1], known[2]))
            events.append(self._event(each.id, known[0], rule))
        return events

    def _event(self, event_id: int, body: int, rule: Rule) -> EventPlan:
        shape, arguments = _NO_SHAPE, [each.slot for each in rule.arguments.values()]
        if rule.json != ZERO:
            shape, arguments = _VERBATIM_SHAPE, [rule.json.slot]
        elif arguments:
            shape = _number(self.shapes, tuple((n, f.type) for n, f in rule.arguments.items()))
        name, work_name, family = (
            _number(self.names, text) for text in (rule.name, rule.work_name, rule.family)
        )
        owner = [each.slot for each in rule.owner]
        inputs = {name: each.slot for name, each in rule.inputs.items()}
        value_type = rule.inputs.get("value", ZERO).type
        unnamed = replace(rule, name="", family="", inputs={}, arguments={}, owner=())
        form = Form(body, work_name, shape, arguments, owner, inputs, value_type, unnamed)
        number = _number(self._form_numbers, repr(form))
        self.forms[number : number + 1] = [form]
        return EventPlan(event_id, number, name, family)


def compile_plan(trace: TraceClass, layout: Layout) -> Plan:
    builder = _Builder(trace, layout)
    streams = {stream.id: builder.stream(stream) for stream in trace.streams}
    header, names = builder.header.steps(), list(builder.names)
    has_magic = any(step.slot == Slot.MAGIC for step in header)
    slots, shapes = builder.survey.slots, list(builder.shapes)
    native = ctf.Plan(slots, header, has_magic, builder.bodies, builder.forms, shapes, names)
    for stream_id, (stream, events) in streams.items():
        native.add_stream(stream_id, stream, events)
    actions = {form.rule.action for form in builder.forms}
    is_timed = all(_knows_time_at_each_packet(stream) for stream, _ in streams.values())
    is_timed |= layout.starts_packets_with_full_time
    in_order = layout.pairs_across_streams and not actions <= _STATELESS
    return Plan(native, names, in_order, is_timed and layout.is_divisible)
