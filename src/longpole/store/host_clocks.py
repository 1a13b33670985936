"""Puts a job's hosts on one clock, by the offsets that were measured while it ran."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from longpole.model.problems import Problems
from longpole.model.tracks import ClockOffset
from longpole.store.sources import ReadSource, may_be_one_host

_PLAUSIBLE_TIMES = range(4 * 10**18)
_MOST_DRIFT = 10  # a clock that loses or gains one part in so many was stopped, or the data damaged


class _Correction(NamedTuple):
    offset: int
    start: int = 0
    length: int = 1
    gain: int = 0


def _correction(measured: Sequence[ClockOffset]) -> _Correction:
    """A drift counts only if the measurements' uncertainty cannot explain it."""
    first, last = min(measured), max(measured)
    length, gain = last.time - first.time, last.offset - first.offset
    if first.uncertainty + last.uncertainty < abs(gain) < length // _MOST_DRIFT:
        return _Correction(first.offset, first.time + first.offset, length, gain)
    return _Correction(min(measured, key=lambda each: each.uncertainty).offset)


def _is_sound(each: ClockOffset) -> bool:
    times = (each.time, each.time + each.offset, each.uncertainty)
    return all(time in _PLAUSIBLE_TIMES for time in times)


def _by_host(sources: Sequence[ReadSource]) -> dict[int, list[ReadSource]]:
    """The recorded hosts by their boot times, each with other tools' traces of it."""
    hosts: defaultdict[int, list[ReadSource]] = defaultdict(list)
    for source in sources:
        if source.intake.recording and source.intake.boot_at_epoch_ns:
            hosts[source.intake.boot_at_epoch_ns].append(source)
    for source in (each for each in sources if not each.intake.recording):
        for boot, (recorded, *_) in hosts.items():
            is_same_boot = source.shift == boot or source.shares_boot_with(recorded)
            if is_same_boot and may_be_one_host(source.host, recorded.host):
                hosts[boot].append(source)
                break
    return hosts


def align_hosts(sources: Sequence[ReadSource], problems: Problems) -> None:
    """All sources of a host get the same correction, so that its processes stay in step."""
    hosts = _by_host(sources)
    offsets = {
        boot: [each for s in own for each in s.intake.clock_offsets if _is_sound(each)]
        for boot, own in hosts.items()
    }
    references = Counter(each.reference for own in offsets.values() for each in own)
    reference = max(sorted(references), key=references.__getitem__, default=None)
    of_jobs = {boot for boot, own in hosts.items() if any(s.intake.communicators for s in own)}
    for boot, own in hosts.items():
        if measured := [each for each in offsets[boot] if each.reference == reference]:
            correction = _correction(measured)
            for source in own:
                source.shift += correction.offset
                source.intake.collector.correct(*correction[1:])
        elif boot in of_jobs and len(of_jobs) > 1:
            problems.add("unmeasured_clock", detail=own[0].host)
