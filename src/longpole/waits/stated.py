"""Finds what each process's trace states about its waits, which then need not be guessed."""

from dataclasses import dataclass

import numpy as np

from longpole.model.arrays import Column, Columns
from longpole.model.kinds import Kind, Operation, Role
from longpole.model.tracks import Clock
from longpole.store.store import Store
from longpole.waits.threads import RELEASES

FIRST_STATEMENT = Operation.STREAM_FLAGS
"""From here on, operations are about streams and graphs, and may lie on a device's clock."""


@dataclass
class Stated:
    waits: bool
    full_queues: bool
    handoffs: bool


def operations_used(store: Store) -> dict[Clock, set[int]]:
    used: dict[Clock, set[int]] = {}
    for clock, partitions in store.clocks("operations").items():
        for batch in store.scan(partitions, ("operation",)):
            codes = np.flatnonzero(np.bincount(batch["operation"]))
            used.setdefault(clock, set()).update(codes.tolist())
    return used


def stated_by(operations: set[int], sums: Columns, roles: Column, thread_calls: Column) -> Stated:
    """Takes one process's operations and sums."""
    waits = Operation.STREAM_FLAGS in operations
    return Stated(
        waits,
        full_queues=waits and bool((roles[sums["name"]] == Role.QUEUE_FULL).any()),
        # Where the kernel says who woke whom, that covers every kind of wait.
        handoffs=Operation.FLOW_OUT in operations
        and bool((thread_calls[sums["name"]] == RELEASES).any())
        and not (sums["kind"] == Kind.SCHED).any(),
    )
