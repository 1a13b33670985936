"""Chooses the processes that tell something, and the time for which they do.

Beside processes that recorded spans, those are themselves and any that wake them. Where there are
none, they are all but the shells and launchers that only wait for the others.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from longpole.model.arrays import Column, Columns, sum_by
from longpole.model.tracks import KnownProcess
from longpole.readers.ctf.scheduling.files import Definitions, Other, State

NEVER = 1 << 62
_BRIEF_NS = 20_000_000
_MOSTLY_ASLEEP = 10


@dataclass
class Survey:
    """By process, and on the boot clock."""

    first: Column
    last: Column
    on_cpu: Column
    wakers: dict[int, set[int]]

    @classmethod
    def of(cls, batches: Iterable[Columns], defined: Definitions, start: int, end: int) -> "Survey":
        size, owner = len(defined.processes), np.array([each.owner for each in defined.threads])
        survey = cls(np.full(size, NEVER), np.full(size, -1), np.zeros(size, np.int64), {})
        for rows in batches:
            process = owner[rows["thread"]]
            np.minimum.at(survey.first, process, rows["start"])
            np.maximum.at(survey.last, process, rows["end"])
            runs = rows["state"] >= State.RUNNING
            survey.on_cpu += sum_by(process, rows["duration"] * runs, size)
            is_woken = was_woken(rows) & (rows["end"] >= start) & (rows["end"] <= end)
            pairs = np.unique(process[is_woken] * size + owner[rows["other"][is_woken]])
            for woken, waker in (divmod(pair, size) for pair in pairs.tolist()):
                survey.wakers.setdefault(woken, set()).add(waker)
        return survey


def was_woken(rows: Columns) -> Column:
    by_thread = np.isin(rows["other_is"], [Other.THREAD, Other.LIKELY_THREAD])
    chosen: Column = by_thread & (rows["state"] == State.BLOCKED)
    return chosen


def images_of(defined: Definitions, marked: Sequence[KnownProcess]) -> dict[int, KnownProcess]:
    """An exec keeps the pid, so a recorded process is the last image that started before it."""
    by_pid: defaultdict[int | None, list[int]] = defaultdict(list)
    for number, image in enumerate(defined.processes):
        by_pid[image.id].append(number)
    images = {}
    for known in marked:
        own = [n for n in by_pid[known.process.pid] if defined.processes[n].born <= known.start]
        if own:
            images[own[-1]] = known
    return images


def _ancestors(defined: Definitions, processes: Iterable[int]) -> set[int]:
    found = {0}
    for number in processes:
        while (number := defined.processes[number].owner) not in found:
            found.add(number)
    return found


def with_wakers(defined: Definitions, survey: Survey, marked: Iterable[int]) -> set[int]:
    chosen, unasked = set(marked), list(marked)
    wrappers = _ancestors(defined, chosen)
    while unasked:
        new = survey.wakers.get(unasked.pop(), set()) - chosen - wrappers
        chosen |= new
        unasked += new
    return chosen


def without_wrappers(defined: Definitions, survey: Survey) -> set[int]:
    life = survey.last - survey.first
    lasting = set(np.flatnonzero(life >= _BRIEF_NS).tolist()) or {int(life.argmax())}
    waiting = {
        n for n in _ancestors(defined, lasting) if life[n] > _MOSTLY_ASLEEP * survey.on_cpu[n]
    }
    return {number for number in lasting - waiting if number and life[number] >= 0}
