"""The tree of call paths. GPU work hangs under the call that launched it."""

from functools import cached_property

import numpy as np

from longpole.model.arrays import Column, Columns
from longpole.model.kinds import Cause, Kind
from longpole.model.states import RUNNABLE

GAPS = (Cause.UNTRACED_HOST_TIME, Cause.LAUNCH_DELAY, Cause.UNEXPLAINED_WAIT)
"""The first contexts are these, and no spans. The first is the root."""
ROOT = 0


class Contexts:
    """Columns by context. A parent is numbered before its children."""

    def __init__(self, columns: Columns, names: list[str], roles: Column) -> None:
        self.parent = columns["parent"]
        self.name = columns["name"]
        self.kind = columns["kind"]
        self.count = columns["count"]
        self.total = columns["total"]
        self.self_time = columns["self"]
        self.blocked = columns["blocked"]
        self.part_of = columns["part_of"]
        self.is_part = self.part_of >= 0
        """It is a part of its parent's own time: a state of the thread, or a sampled function."""
        self.size = len(self.parent)
        self.is_span = np.arange(self.size) >= len(GAPS)
        self.on_device = self.is_span & (self.kind <= Kind.FILL)
        self.on_host = self.is_span & ~self.on_device
        self.role = np.zeros(self.size, np.uint8)
        self.role[self.is_span] = roles[self.name[self.is_span]]
        self._names = names
        self.is_folded = self.is_part & ~self.in_state(RUNNABLE)
        """It only says how its parent spends its time, and findings and edits leave it that."""

    def in_state(self, state: str) -> Column:
        chosen = self.of_kind(Kind.SCHED)
        return chosen & self.named([n for n in set(self.name[chosen]) if self._names[n] == state])

    def label(self, context: int) -> str:
        return self._names[self.name[context]] if self.is_span[context] else GAPS[context].label

    def of_kind(self, *kinds: Kind) -> Column:
        return self.is_span & np.isin(self.kind, kinds)

    def named(self, names: Column | list[int]) -> Column:
        return self.is_span & np.isin(self.name, names)

    def only(self, context: int) -> Column:
        chosen: Column = np.arange(self.size) == context
        return chosen

    def all_host_time(self) -> Column:
        return self.on_host | self.only(ROOT)

    def callers(self, context: int) -> list[int]:
        """Innermost first."""
        chain = []
        while (context := int(self.parent[context])) != ROOT:
            chain.append(context)
        return chain

    @cached_property
    def levels(self) -> list[Column]:
        """The span contexts at each depth."""
        depth, ancestor = self.is_span.astype(np.int64), self.parent
        while ancestor.any():
            depth, ancestor = depth + depth[ancestor], ancestor[ancestor]
        order = np.argsort(depth, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(depth[order])) + 1)[1:]

    def with_host_callees(self, chosen: Column) -> Column:
        """Adds what runs inside the chosen spans on the host, but not the GPU work they launch."""
        inside = chosen.copy()
        for level in self.levels[1:]:
            inside[level] |= inside[self.parent[level]] & self.on_host[level]
        return inside

    def with_folded(self, chosen: Column) -> Column:
        return chosen | (self.is_folded & chosen[self.parent]) if self.is_folded.any() else chosen

    def inclusive(self, values: Column) -> Column:
        """Each context's value plus those of all beneath it."""
        sums = values.astype(np.int64)
        for level in reversed(self.levels):
            np.add.at(sums, self.parent[level], sums[level])
        return sums
