"""Replays a window of the wait graph with changes made to it, many scenarios in one sweep."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

import numpy as np

from longpole import _core
from longpole.model.arrays import Column, Groups
from longpole.waits.graph import Graph, Window

_PROGRESS_STEPS = 16


class Stretches(Enum):
    """Host time between two points is long from 250 µs on; short time is the cost of calls."""

    SHORT = slice(0, 1)
    LONG = slice(1, 2)
    ANY = slice(0, 2)


@dataclass(frozen=True, eq=False)
class Edit:
    contexts: Column
    """A mask."""
    factor: float = 1.0
    """On their time that is not waiting."""
    releases: bool = False
    """They no longer wait for anything."""
    during: tuple[int, int] | None = None
    """Confines the edit to the points after the first time, up to and at the second."""
    stretches: Stretches = Stretches.ANY


Scenario: TypeAlias = tuple[Edit, ...]


def _classes(size: int, masks: Iterable[Column]) -> tuple[Column, Column]:
    """Groups contexts that every edit treats alike. Gives their classes, and one of each."""
    signature, numbers = np.zeros(size, np.uint64), random.Random(0)
    for mask in masks:
        signature[mask] ^= np.uint64(numbers.getrandbits(64))
    groups = Groups(signature)
    return np.searchsorted(groups.keys, signature).astype(np.int32), groups.min(np.arange(size))


def predict(
    graph: Graph, window: Window, scenarios: Sequence[Scenario], with_inferred: bool = True
) -> list[int]:
    """The window's length in each scenario."""
    if not scenarios:
        return []
    edits = list(dict.fromkeys(edit for scenario in scenarios for edit in scenario))
    masks = {edit: graph.contexts.with_folded(edit.contexts) for edit in edits}
    class_of, members = _classes(graph.contexts.size, masks.values())
    changed = {edit: masks[edit][members] for edit in edits}
    stops = {time for edit in edits for time in edit.during or ()}
    stops |= {
        window.end - window.length * step // _PROGRESS_STEPS for step in range(_PROGRESS_STEPS)
    }

    replay = _core.Replay(graph.native, window, len(scenarios), with_inferred)
    active = None
    for stop in sorted(stops):
        now = {e for e in edits if e.during is None or e.during[0] < stop <= e.during[1]}
        if now != active:
            active = now
            factors = np.ones((len(members), 2, len(scenarios)))
            released = np.zeros((len(members), len(scenarios)), np.uint8)
            for index, scenario in enumerate(scenarios):
                for edit in filter(now.__contains__, scenario):
                    factors[changed[edit], edit.stretches.value, index] *= edit.factor
                    released[changed[edit], index] |= edit.releases
        replay.advance(stop, class_of, factors.ravel(), released.ravel())
        graph.progress("Replaying", stop - window.start, window.length)
    return [window.length + round(shift) for shift in replay.end_shifts().tolist()]
