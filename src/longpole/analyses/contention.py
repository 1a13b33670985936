"""Finds kernels that stretch when another stream's kernels run beside them."""

from dataclasses import dataclass

from longpole.model.arrays import Groups, take
from longpole.model.kinds import Role
from longpole.model.units import duration
from longpole.waits.graph import Graph

_LEAST_STRETCH = 1.3
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Stretch:
    name: str
    alone_ns: int
    shared_ns: int

    def describe(self) -> str:
        return (
            f"{self.name} takes {duration(self.alone_ns)} alone and {duration(self.shared_ns)} "
            "beside another stream's kernels"
        )


def stretching_kernels(graph: Graph) -> list[Stretch]:
    """Those whose shared runs are a tenth of all kernel time or more, the largest first."""
    # A collective's duration is set by its size and by other ranks, not by its neighbours.
    sums = take(graph.sums, graph.roles[graph.sums["name"]] != Role.COLLECTIVE)
    groups = Groups(sums["name"])
    alone, alone_count, shared, shared_count = (
        groups.sum(sums[column]) for column in ("alone", "alone_count", "shared", "shared_count")
    )
    least = _LEAST_SHARE * graph.totals.summary["totals"]["kernel_ns"]
    found = []
    for index in (-shared).argsort().tolist():
        if shared[index] <= least:
            break
        if alone_count[index]:
            means = (
                int(alone[index] // alone_count[index]),
                int(shared[index] // shared_count[index]),
            )
            if means[1] >= _LEAST_STRETCH * means[0]:
                found.append(Stretch(graph.names[groups.keys[index]], *means))
    return found
