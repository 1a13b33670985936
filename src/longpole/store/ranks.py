"""Gives a rank to the processes that state none."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from longpole.model.kinds import TrackType
from longpole.model.problems import Problems
from longpole.model.tracks import Process
from longpole.store.manifest import Manifest
from longpole.store.sources import ReadSource

_ALL_TIME = (-(2**63), 2**63)


class _Recorded(NamedTuple):
    process: Process
    uses_gpu: bool
    start: int
    end: int


def number_ranks(
    manifest: Manifest, processes_of: Mapping[ReadSource, Sequence[int]], problems: Problems
) -> None:
    """Where a trace states no rank, each process that uses a GPU is one, or else each file."""
    processes = manifest.processes
    with_gpu = {t.process for t in manifest.tracks if t.type is TrackType.STREAM}
    stated = {process.rank for process in processes} - {None}
    free = (rank for rank in range(len(processes) + 1) if rank not in stated)
    for host in _recorded_hosts(processes, processes_of, with_gpu):
        _number_on_host(host, free)
    for index in sorted(with_gpu):
        if processes[index].rank is None:
            processes[index].rank = next(free)
    earlier: tuple[ReadSource, int] | None = None
    for source, own in processes_of.items():
        ranks = (processes[i].rank for i in sorted(own, key=lambda i: i not in with_gpu))
        rank = next((rank for rank in ranks if rank is not None), None)
        # The kernel's trace and the programs' traces of one session are no ranks of a job.
        if rank is None and earlier and source.shares_boot_with(earlier[0]):
            rank = earlier[1]
        for index in own:
            if processes[index].rank is None:
                rank = processes[index].rank = next(free) if rank is None else rank
        earlier = earlier if rank is None else (source, rank)
    ranks_in_all = {process.rank for process in processes}
    if len(ranks_in_all) > 1:
        problems.add("guessed_rank", len(ranks_in_all - stated))


def _recorded_hosts(
    processes: Sequence[Process],
    processes_of: Mapping[ReadSource, Sequence[int]],
    with_gpu: set[int],
) -> list[list[_Recorded]]:
    """The processes of each recorded run on each host. Hosts may share a name, but not a boot."""
    hosts: list[list[_Recorded]] = []
    by_name: dict[object, list[tuple[ReadSource, list[_Recorded]]]] = {}
    for source, own in processes_of.items():
        if source.intake.recording is None:
            continue
        named = by_name.setdefault((source.intake.recording, source.host), [])
        is_boot_known = source.intake.boot_at_epoch_ns is not None
        same = (each for one, each in named if not is_boot_known or source.shares_boot_with(one))
        if (host := next(same, None)) is None:
            hosts.append(host := [])
            named.append((source, host))
        extent = source.extent() or _ALL_TIME
        host += [_Recorded(processes[index], index in with_gpu, *extent) for index in own]
    return hosts


def _number_on_host(host: list[_Recorded], free: Iterator[int]) -> None:
    """Only processes that use GPUs at the same time are ranks. Launchers and workers join one."""
    guessed = [each for each in host if each.process.rank is None]
    busy_until: dict[int, int] = {}
    for each in sorted(guessed, key=lambda each: each.start):
        if each.uses_gpu and (each.start, each.end) != _ALL_TIME:
            rank = next((rank for rank, end in busy_until.items() if end <= each.start), None)
            each.process.rank = rank = next(free) if rank is None else rank
            busy_until[rank] = each.end
    known = [each.process.rank for each in host if each.process.rank is not None]
    lowest = min(known) if known else next(free, 0)
    for each in guessed:
        if each.process.rank is None:
            each.process.rank = lowest
