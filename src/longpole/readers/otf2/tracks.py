"""Gives the sink the processes and tracks that the importers filled."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from longpole.model.kinds import TrackType
from longpole.model.sink import Sink
from longpole.model.tracks import Scope, Track
from longpole.readers.otf2.conventions import LocationType
from longpole.readers.otf2.places import Places
from longpole.readers.otf2.plan import Metric

OWN_TRACK, ASIDE_TRACK = -1, -2
"""With a location, these or a metric's number name a track; see `native/core/otf2/importer.hpp`."""
LEFT_OUT = -1


class Tracks:
    def __init__(
        self, places: Places, metrics: Sequence[Metric], used: Iterable[tuple[int, int]], sink: Sink
    ) -> None:
        self._places, self._metrics, self._sink = places, metrics, sink
        self._processes = {
            group: sink.add_process(process)
            for group, process in places.processes.items()
            if not places.is_absent(group)
        }
        self._threads = Counter(
            t.process for t in places.tracks.values() if t.type == TrackType.THREAD
        )
        self._numbers: dict[tuple[int, int], int] = {}
        self._of_markers: dict[int, int] = {}
        # A thread or stream with no events is still part of the run.
        declared = {
            (number, OWN_TRACK)
            for number, location in places.locations.items()
            if number not in places.stand_ins
            if location.locationType != LocationType.METRIC
            or places.tracks[number].type == TrackType.COUNTER
        }
        for key in sorted(
            declared.union(used), key=lambda key: (places.tracks[key[0]].process, key)
        ):
            self.number(*key)

    def __bool__(self) -> bool:
        return bool(self._processes)

    def number(self, location: int, which: int) -> int:
        location = self._places.continued.get(location, location)
        if self._places.tracks[location].type == TrackType.COUNTER:
            which = OWN_TRACK
        if (location, which) not in self._numbers:
            self._numbers[location, which] = self._add(self._track(location, which))
        return self._numbers[location, which]

    def of_markers(self, location: int | None) -> int:
        """In the location's process, or else in the first."""
        track = None if location is None else self._places.tracks.get(location)
        process = (
            track.process
            if track and track.process in self._processes
            else next(iter(self._processes))
        )
        if process not in self._of_markers:
            self._of_markers[process] = self._add(Track(process, TrackType.ASIDE, "Markers"))
        return self._of_markers[process]

    def _track(self, location: int, which: int) -> Track:
        own = self._places.tracks[location]
        if which == OWN_TRACK:
            return own
        if which == ASIDE_TRACK:
            return Track(own.process, TrackType.ASIDE, f"{own.name} regions")
        name, unit, counter_type, scope, scope_id = self._metrics[which]
        if own.type == TrackType.THREAD:
            scope = scope or Scope.THREAD
        is_one_of_many = own.type == TrackType.THREAD and self._threads[own.process] > 1
        if is_one_of_many or own.type == TrackType.STREAM:
            name = f"{name} ({own.name})"
        return Track(
            own.process,
            TrackType.COUNTER,
            name,
            tid=own.tid,
            device=own.device,
            unit=unit,
            counter_type=counter_type,
            scope=scope,
            scope_id=scope_id,
        )

    def _add(self, track: Track) -> int:
        if track.type == TrackType.PATH or track.process not in self._processes:
            return LEFT_OUT
        return self._sink.add_track(replace(track, process=self._processes[track.process]))
