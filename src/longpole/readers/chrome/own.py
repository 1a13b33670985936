"""Longpole's own files, whose header describes the processes, tracks and communicators."""

from collections.abc import Iterable
from typing import Any, TypeVar

from longpole import _core
from longpole.model.errors import LongpoleError
from longpole.model.kinds import CollectiveKind, Labelled, Operation, Step, TimeBase, TrackType
from longpole.model.sink import Sink
from longpole.model.tracks import Communicator, Process, Track
from longpole.readers.chrome.rows import add_rows
from longpole.readers.chrome.stream import EventStream
from longpole.readers.inputs import InputFile

VERSION = 1

Value = TypeVar("Value")


def _members(enumeration: Iterable[Labelled]) -> dict[str, int]:
    return {member.label: member.value for member in enumeration}


def _checked(value: object, expected: type[Value]) -> Value:
    if type(value) is not expected:
        raise TypeError(value)
    return value


def _integer(value: object, low: int = -(2**63), high: int = 2**63) -> int:
    if not low <= (number := _checked(value, int)) < high:
        raise ValueError(value)
    return number


def _optional(fields: dict[str, Any], key: str, *limits: int) -> int | None:
    return None if fields.get(key) is None else _integer(fields[key], *limits)


def _text(fields: dict[str, Any], key: str) -> str:
    return _checked(fields.get(key, ""), str)


def _process(fields: dict[str, Any]) -> Process:
    devices = _checked(fields.get("device_names", {}), dict)
    return Process(
        pid=_optional(fields, "pid"),
        name=_text(fields, "name"),
        host=_text(fields, "host"),
        rank=_optional(fields, "rank", 0, 2**31),
        world_size=_optional(fields, "world_size"),
        device_names={int(device): _text(devices, device) for device in devices},
    )


def _track(fields: dict[str, Any], processes: int) -> Track:
    track = Track(
        process=_integer(fields["process"], 0, processes),
        type=TrackType[_text(fields, "type").upper()],
        name=_text(fields, "name"),
        tid=_optional(fields, "tid"),
        device=_optional(fields, "device", 0, 2**31),
        stream=_optional(fields, "stream"),
        default_stream=fields.get("default_stream") is True,
    ).with_counter_facts(lambda key: _text(fields, key))
    if track.type is TrackType.STREAM and track.device is None:
        raise ValueError(track)
    return track


def _communicator(fields: dict[str, Any]) -> Communicator:
    ranks = [_integer(rank, -1, 2**31) for rank in _checked(fields.get("ranks", []), list)]
    return Communicator(_text(fields, "name"), ranks, _text(fields, "key"))


def read(file: InputFile, stream: EventStream, sink: Sink) -> None:
    properties = stream.properties("longpole", "baseTimeNanoseconds")
    try:
        header = properties["longpole"]
        if _integer(header["version"]) > VERSION:
            raise LongpoleError(file, "was written by a later Longpole", "Upgrade Longpole")
        processes = [_process(fields) for fields in header["processes"]]
        tracks = [_track(fields, len(processes)) for fields in header["tracks"]]
        communicators = [_communicator(fields) for fields in header["communicators"]]
        sink.clock = TimeBase[_text(header, "clock").upper()]
        layout = _core.chrome.OwnLayout(
            _integer(properties["baseTimeNanoseconds"]),
            _integer(header["first_tid"], 0),
            [track.type.value for track in tracks],
            len(communicators),
            *map(_members, (Step, CollectiveKind, Operation)),
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise LongpoleError(file, "has a damaged header", "Convert the trace again") from error
    sink.is_converted = True
    for communicator in communicators:
        sink.add_communicator(communicator)
    found = add_rows(stream, sink, lambda: _core.chrome.OwnRows(layout))

    # Tracks are added in the header's order, so that the store numbers them as the first did.
    kept = {
        number: track for number, track in enumerate(tracks) if track.type is not TrackType.PATH
    }
    for process in processes:
        sink.add_process(process)
    ids = {number: sink.add_track(track) for number, track in kept.items()}
    own_ids = [ids.get(int(key.split("\0")[2]), -1) for key in found.track_keys]
    _core.chrome.renumber_tracks(sink.collector, own_ids)
