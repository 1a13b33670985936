"""The OpenMP constructs of a recording, by call path."""

import re

import numpy as np

from longpole.model.arrays import Column
from longpole.model.kinds import Kind
from longpole.waits.contexts import ROOT, Contexts

_NAME = re.compile(r"omp ([a-z ]+?)(?: in (.*))?", re.DOTALL)
REGIONS = ("parallel", "teams")
TASKS = ("task", "target task")
LOCKS = ("critical", "lock", "ordered", "atomic")
LOCK_WAITS = tuple(f"{lock} wait" for lock in LOCKS)
TEAM_WAITS = ("barrier", "implicit barrier", "taskwait", "taskgroup wait")


def split_name(name: str) -> tuple[str, str]:
    """The construct and its place in the code; both empty for another tracer's name."""
    match = _NAME.fullmatch(name)
    return (match[1], match[2] or "") if match else ("", "")


class Constructs:
    def __init__(self, contexts: Contexts) -> None:
        self._contexts = contexts
        self._names: dict[str, list[int]] = {}
        own = np.flatnonzero(contexts.of_kind(Kind.OPENMP))
        names, first = np.unique(contexts.name[own], return_index=True)
        for name, context in zip(names.tolist(), own[first].tolist(), strict=True):
            self._names.setdefault(split_name(contexts.label(context))[0], []).append(name)

    def of(self, *constructs: str) -> Column:
        return self._contexts.named([n for each in constructs for n in self._names.get(each, ())])

    def innermost(self, chosen: Column) -> Column:
        """By context, the nearest chosen one that it is or runs in on the host, or else ROOT."""
        contexts = self._contexts
        nearest = np.where(chosen, np.arange(contexts.size), ROOT)
        for level in contexts.levels[1:]:
            inherits = level[~chosen[level] & contexts.on_host[level]]
            nearest[inherits] = nearest[contexts.parent[inherits]]
        return nearest

    def team_size(self, regions: Column) -> float:
        """The mean over their runs."""
        contexts = self._contexts
        shares = self.of("implicit task") & regions[contexts.parent]
        return float(contexts.count[shares].sum() / max(contexts.count[regions].sum(), 1))
