"""Restores the processes, tracks and communicators that Longpole's writer described."""

import json
from collections.abc import Sequence
from typing import Any

from longpole.model.kinds import TimeBase, TrackType
from longpole.model.sink import Sink
from longpole.model.tracks import Communicator, Process, Track
from longpole.readers.perfetto.descriptors import Descriptor, Slot

_DAMAGE = (ValueError, TypeError, KeyError, AttributeError, RecursionError)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value.encode(errors="replace").decode()


def _integer(value: object, least: int = 0, most: int = 2**31 - 1) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(value)
    return value


def _count(value: object) -> int | None:
    return None if value is None else _integer(value)


def _id(value: object) -> int | None:
    return None if value is None else _integer(value, -(2**63), 2**64 - 1)


class OwnTracks:
    """A description that is damaged is passed over, and its track read like any other."""

    def __init__(self, sink: Sink, descriptors: Sequence[Descriptor], where: str) -> None:
        self._sink = sink
        # The writer's numbers count within one trace, and traces may have been joined.
        self._processes: dict[int, int] = {}
        self._tracks: dict[int, tuple[int, TrackType]] = {}
        self._by_descriptor: dict[int, tuple[int, TrackType]] = {}
        for index, descriptor in enumerate(descriptors):
            try:
                if descriptor.own:
                    self._add(index, json.loads(descriptor.own))
            except _DAMAGE:
                sink.problems.add("unreadable_record", detail=f"{where}: a track's description")
                if descriptor.own.startswith('{"longpole":"communicator"'):
                    sink.add_communicator(Communicator("", []))

    def track_of(self, slot: Slot) -> int | None:
        if slot.track not in self._by_descriptor:
            return None
        track, track_type = self._by_descriptor[slot.track]
        return None if slot.is_work and track_type is not TrackType.STREAM else track

    def _add(self, index: int, stated: dict[str, Any]) -> None:
        match stated["longpole"]:
            case "trace":
                self._processes, self._tracks = {}, {}
                self._sink.is_converted = True
                self._sink.clock = TimeBase[stated["clock"]]
                self._sink.time_base = -_integer(stated["shift_ns"], most=2**60)
            case "communicator":
                ranks = [_integer(rank, least=-1) for rank in stated["ranks"]]
                name, key = _text(stated["name"]), _text(stated["key"])
                self._sink.add_communicator(Communicator(name, ranks, key))
            case "process":
                number = _integer(stated["number"])
                self._processes[number] = self._sink.add_process(self._process(stated))
            case "track" if stated["type"] != TrackType.PATH.name:
                number = _integer(stated["number"])
                if number not in self._tracks:
                    track = self._track(stated)
                    self._tracks[number] = self._sink.add_track(track), track.type
                self._by_descriptor[index] = self._tracks[number]

    def _process(self, stated: dict[str, Any]) -> Process:
        return Process(
            _id(stated["pid"]),
            _text(stated["name"]),
            _text(stated["host"]),
            _count(stated["rank"]),
            _id(stated["world_size"]),
            {int(device): _text(name) for device, name in stated["device_names"].items()},
        )

    def _track(self, stated: dict[str, Any]) -> Track:
        track_type = TrackType[stated["type"]]
        return Track(
            self._processes[stated["process"]],
            track_type,
            _text(stated["name"]),
            _id(stated["tid"]),
            (_integer if track_type is TrackType.STREAM else _count)(stated["device"]),
            _id(stated["stream"]),
            bool(stated["default_stream"]),
        ).with_counter_facts(lambda key: _text(stated.get(key, "")))
