"""What the scheduler's events and CPU samples add to the evidence on some host time."""

from collections import Counter

import numpy as np

from longpole.analyses.findings.finding import Scene, listed
from longpole.analyses.layout import quoted
from longpole.model.arrays import Column
from longpole.model.kinds import Kind
from longpole.model.states import BLOCKED, RUNNING, thread_label
from longpole.model.units import share

_MOST_NAMED = 3
_LEAST_PERCENT = 5


class Parts:
    """Of the time that the chosen contexts have on the path."""

    def __init__(self, scene: Scene, chosen: Column) -> None:
        contexts, tracks = scene.contexts, scene.graph.store.tracks
        times = scene.path.by_own_context * (contexts.is_folded & chosen[contexts.parent])
        self._whole = scene.on_path(chosen)
        self._blocked = int(times[contexts.in_state(BLOCKED)].sum())
        self._functions: Counter[str] = Counter()
        self._threads: Counter[str] = Counter()
        for context in np.flatnonzero(times).tolist():
            track = tracks[contexts.part_of[context]]
            if contexts.kind[context] == Kind.FUNCTION:
                self._functions[contexts.label(context)] += int(times[context])
            elif contexts.label(context) == RUNNING:
                self._threads[thread_label(track.name, track.tid)] += int(times[context])

    def _heaviest(self, times: Counter[str]) -> dict[str, int]:
        most = times.most_common(_MOST_NAMED)
        return {name: ns for name, ns in most if 100 * ns >= _LEAST_PERCENT * self._whole}

    @property
    def functions(self) -> list[str]:
        return list(self._heaviest(self._functions))

    def evidence(self) -> str:
        """Sentences, each after a space."""
        text = ""
        for lead, times in (
            ("Samples find it in", self._functions),
            ("It is run by", self._threads),
        ):
            if named := self._heaviest(times):
                shares = (
                    f"{quoted(name)} ({share(ns, self._whole)})" for name, ns in named.items()
                )
                text += f" {lead} {listed(shares)}."
        if 100 * self._blocked >= _LEAST_PERCENT * self._whole > 0:
            text += f" The thread is blocked for {share(self._blocked, self._whole)} of it."
        return text

    def advice(self) -> str:
        """Empty where they have none."""
        if 2 * self._blocked > self._whole:
            return "It sleeps: look for I/O, a timer, or a wait for another thread (--threads)."
        if self.functions:
            return f"Start with {quoted(self.functions[0])}."
        return "Record with --sample to see its functions." if self._threads else ""
