"""Tells the native importer what the ids in events stand for."""

from collections import Counter
from typing import NamedTuple

from longpole import _core
from longpole.model.kinds import TimeBase, TrackType
from longpole.model.sink import Sink
from longpole.model.tables import UNKNOWN
from longpole.model.tracks import CounterType, Scope
from longpole.readers.otf2 import conventions
from longpole.readers.otf2.conventions import CALL_SITE, OWN, UNDEFINED, Domain, Meaning, Type
from longpole.readers.otf2.definitions import Definitions, Properties, whole_number
from longpole.readers.otf2.places import Places

_SECOND = 10**9
_EPOCH_TIMES = range(10**18, 3 * 10**18)  # from 2001 to 2065
_SCOPES = ("Location", "LocationGroup", "SystemTreeNode", "Group")
_DOMAIN_SCOPES: dict[int, Scope] = {
    Domain.SOCKET: Scope.SOCKET,
    Domain.ACCELERATOR_DEVICE: Scope.DEVICE,
}
# Of OTF2_MetricMode. The last two count since the last sample, and until the next.
_VALUE_BITS, _ACCUMULATED, _ACCUMULATED_BETWEEN_SAMPLES = 0x0F, 0, (0x20, 0x30)
_NAMED = {
    Type.ATTRIBUTE: ("Attribute",),
    Type.LOCATION: ("Location",),
    Type.REGION: ("Region",),
    Type.GROUP: ("Group",),
    Type.COMM: ("Comm", "InterComm"),
    Type.PARAMETER: ("Parameter",),
    Type.RMA_WIN: ("RmaWin",),
    Type.INTERRUPT_GENERATOR: ("InterruptGenerator",),
    Type.IO_FILE: ("IoRegularFile", "IoDirectory"),
    Type.LOCATION_GROUP: ("LocationGroup",),
}


class Metric(NamedTuple):
    name: str
    unit: str
    counter_type: str
    scope: str  # empty if it is that of the location that records it
    scope_id: str


def _own_properties(definitions: Definitions) -> Properties:
    of_nodes = definitions.properties("SystemTreeNode").values()
    return {key: value for each in of_nodes for key, value in each.items() if key.startswith(OWN)}


def time_origin(definitions: Definitions) -> tuple[int, TimeBase]:
    """The time at the clock's global offset, and what it counts from."""
    stated, clock = _own_properties(definitions), definitions.all("ClockProperties")[-1]
    if (start := whole_number(stated.get(f"{OWN}start"), -(2**59), 2**62)) is not None:
        bases = {base.label: base for base in TimeBase}
        return start, bases.get(str(stated.get(f"{OWN}clock")), TimeBase.UNKNOWN)
    offset = clock.globalOffset * _SECOND // clock.timerResolution
    for origin in (clock.realtimeTimestamp, offset):
        if origin in _EPOCH_TIMES:
            return origin, TimeBase.EPOCH
    return offset if offset < _EPOCH_TIMES.start else 0, TimeBase.UNKNOWN


def make_plan(definitions: Definitions, places: Places, sink: Sink) -> _core.otf2.Plan:
    stated, clock = _own_properties(definitions), definitions.all("ClockProperties")[-1]
    origin, sink.clock = time_origin(definitions)
    plan = _core.otf2.Plan(clock.timerResolution, clock.globalOffset, origin)

    for number, track in places.tracks.items():
        rank = places.rank(number)
        plan.add_location(
            number,
            track.type == TrackType.STREAM,
            UNKNOWN if rank is None else rank,
            UNKNOWN if track.stream is None else track.stream,
        )
    _add_labels(definitions, plan)
    _add_meanings(definitions, plan, is_own=bool(stated))
    _add_contexts(definitions, plan)
    prefix = f"{OWN}collective "
    plan.name_ids = sink.name_ids(
        str(v) for k, v in stated.items() if k.startswith(prefix)
    ).tolist()
    return plan


def _add_labels(definitions: Definitions, plan: _core.otf2.Plan) -> None:
    text = definitions.text
    labels = {kind: definitions.names(*records) for kind, records in _NAMED.items()}
    labels[Type.SOURCE_CODE_LOCATION] = {
        each.self: f"{text(each.file)}:{each.lineNumber}"
        for each in definitions.all("SourceCodeLocation")
    }
    labels[Type.CALLING_CONTEXT] = {
        each.self: labels[Type.REGION].get(each.region, "")
        for each in definitions.all("CallingContext")
    }
    labels[Type.IO_HANDLE] = {
        each.self: labels[Type.IO_FILE].get(each.file) or text(each.name)
        for each in definitions.all("IoHandle")
    }
    plan.add_labels(Type.STRING, definitions.strings)
    for kind, names in labels.items():
        # What has no name shows as its id.
        keeps_empty = kind in (Type.REGION, Type.ATTRIBUTE)
        plan.add_labels(kind, {n: name for n, name in names.items() if name or keeps_empty})


def _add_meanings(definitions: Definitions, plan: _core.otf2.Plan, is_own: bool) -> None:
    text = definitions.text
    for each in definitions.all("Region"):
        name, description = text(each.name), text(each.description)
        kinds = conventions.region_kinds(name, description, each.paradigm, each.regionRole)
        plan.add_region(each.self, *kinds)
    for each in definitions.all("Attribute"):
        meaning = conventions.attribute_meaning(text(each.name), text(each.description), each.type)
        plan.add_attribute(each.self, meaning)
    meanings = {
        **conventions.OWN_MEANINGS,
        CALL_SITE: Meaning.LAUNCH if is_own else Meaning.CALL_SITE,
    }
    for number, name in definitions.names("Parameter").items():
        if name in meanings:
            plan.add_parameter(number, meanings[name])


def _add_contexts(definitions: Definitions, plan: _core.otf2.Plan) -> None:
    """Adds each after its parent. One that is its own ancestor becomes a root."""
    waiting, added = definitions.by_id("CallingContext"), set()
    for number in list(waiting):
        chain = []
        while number in waiting:
            chain.append(waiting.pop(number))
            number = chain[-1].parent
        for each in reversed(chain):
            plan.add_context(
                each.self, each.region, each.parent if each.parent in added else UNDEFINED
            )
            added.add(each.self)


def _counter_type(mode: int) -> CounterType:
    if mode & _VALUE_BITS != _ACCUMULATED:
        return CounterType.LEVEL
    return CounterType.DELTA if mode in _ACCUMULATED_BETWEEN_SAMPLES else CounterType.TOTAL


def _node_scopes(definitions: Definitions) -> dict[int, Scope]:
    domains = map(tuple, definitions.all("SystemTreeNodeDomain"))
    return {node: _DOMAIN_SCOPES[domain] for node, domain in domains if domain in _DOMAIN_SCOPES}


def add_metrics(definitions: Definitions, plan: _core.otf2.Plan) -> list[Metric]:
    """Gives the metrics by the numbers that the importer knows them by."""
    text, members = definitions.text, definitions.by_id("MetricMember")
    classes, instances = definitions.by_id("MetricClass"), definitions.by_id("MetricInstance")
    scope_names = [definitions.names(record) for record in _SCOPES]
    recorded = Counter((each.metricClass, each.recorder) for each in instances.values())
    node_scopes = _node_scopes(definitions)
    numbers: dict[Metric, int] = {}
    for number, each in (classes | instances).items():
        metric_class, suffix, scope, scope_id = each, "", "", ""
        if number in instances:
            metric_class = classes.get(each.metricClass)
            scope_kind = each.metricScope % len(_SCOPES)
            named = str(scope_names[scope_kind].get(each.scope) or each.scope)
            if recorded[each.metricClass, each.recorder] > 1:
                suffix = f" ({named})"
            if _SCOPES[scope_kind] == "SystemTreeNode":
                scope, scope_id = node_scopes.get(each.scope, Scope.HOST), named
            else:
                scope = Scope.THREAD if _SCOPES[scope_kind] == "Location" else Scope.PROCESS
        listed = metric_class.metricMembers if metric_class else []
        for member in (members[n] for n in listed) if members.keys() >= set(listed) else ():
            metric = Metric(
                text(member.name) + suffix,
                text(member.unit),
                _counter_type(member.metricMode),
                scope,
                scope_id,
            )
            scale = (10.0 if member.base else 2.0) ** max(-300, min(member.exponent, 300))
            plan.add_counter(number, numbers.setdefault(metric, len(numbers)), scale)
    return list(numbers)
