"""Threads that queue for a lock: OpenMP's, or a mutex that `--threads` recorded."""

import re
from collections.abc import Iterator

import numpy as np

from longpole.analyses.constructs import LOCK_WAITS, LOCKS, split_name
from longpole.analyses.findings.finding import Finding, Scene, listed
from longpole.analyses.layout import quoted
from longpole.analyses.replay import Edit
from longpole.model.arrays import Column, Columns, sum_by, take
from longpole.model.kinds import Kind
from longpole.model.units import duration, plural
from longpole.waits.contexts import ROOT

_MUTEX_CALL = re.compile(r"pthread_mutex_(?:timed|clock|un)?lock")
_MOST_LOCKS = 3
_ADVICE = {
    "ordered": "Shorten the ordered part, or store the results and go through them afterwards.",
    "atomic": "Use a reduction, or a type that the processor can update without a lock.",
}


def _sites(scene: Scene) -> dict[int, str]:
    """By context that takes, holds or releases a lock, what stands for that place in the code."""
    contexts, sites = scene.contexts, {}
    for context in np.flatnonzero(scene.constructs.of(*LOCKS, *LOCK_WAITS)).tolist():
        construct, place = split_name(contexts.label(context))
        sites[context] = f"omp {construct.removesuffix(' wait')} in {place}"
    calls = [name for name, text in enumerate(scene.graph.names) if _MUTEX_CALL.fullmatch(text)]
    for context in np.flatnonzero(contexts.named(calls) & contexts.of_kind(Kind.FUNCTION)).tolist():
        caller = int(contexts.parent[context])
        sites[context] = "pthread_mutex_lock" + f" in {contexts.label(caller)}" * (caller != ROOT)
    return sites


def _locks(scene: Scene, sites: dict[int, str], waits: Columns) -> list[Column]:
    """The contexts of each lock. Two places take the same one if a thread waited at one for the
    other. The locks that were waited for longest come first."""
    together = {site: {site} for site in sites.values()}
    pairs = zip(waits["context"].tolist(), waits["awaited_context"].tolist(), strict=True)
    for waiter, holder in {(sites[a], sites[b]) for a, b in pairs if b in sites}:
        if together[waiter] is not together[holder]:
            merged = together[waiter] | together[holder]
            together |= dict.fromkeys(merged, merged)
    members: dict[int, list[int]] = {}
    for context, site in sites.items():
        members.setdefault(id(together[site]), []).append(context)
    waited = sum_by(waits["context"], waits["ns"], scene.contexts.size)
    longest = sorted(members.values(), key=lambda each: -waited[each].sum())[:_MOST_LOCKS]
    return [np.isin(np.arange(scene.contexts.size), each) for each in longest]


def _convoy(scene: Scene, lock: Column, sites: dict[int, str], waits: Columns) -> Finding:
    contexts = scene.contexts
    waited: dict[str, int] = {}
    for context, ns in zip(waits["context"].tolist(), waits["ns"].tolist(), strict=True):
        waited[sites[context]] = waited.get(sites[context], 0) + ns
    first, *others = sorted(waited, key=lambda site: -waited[site])
    threads = len({*waits["awaited_track"].tolist(), *waits["track"].tolist()} - {-1})
    evidence = (
        f"{plural(threads, 'thread')} wait for it {plural(int(waits['count'].sum()), 'time')}, "
        f"{duration(int(waits['ns'].sum()))} in all"
    )
    if others:
        evidence += f", also at {listed(map(quoted, others[:2]))}"
    holds = lock & scene.constructs.of(*LOCKS)
    if held := scene.on_path(contexts.with_host_callees(holds)):
        evidence += f". {scene.portion(held)} of the critical path is spent holding it"
    return Finding(
        "lock_convoy",
        f"Lock convoy: threads queue at {quoted(first)}",
        f"{evidence}.",
        _ADVICE.get(
            split_name(first)[0],
            "Move work out of the lock, split the lock, or give each thread its own copy.",
        ),
        "no thread has to wait for it",
        (Edit(lock, releases=True),),
        [first, *others],
        f"relieve {quoted(first)}",
    )


def lock_convoys(scene: Scene) -> Iterator[Finding]:
    if not (sites := _sites(scene)):
        return
    waits = take(scene.thread_waits, np.isin(scene.thread_waits["context"], list(sites)))
    for lock in _locks(scene, sites, waits):
        own = take(waits, lock[waits["context"]])
        if scene.matters(int(own["ns"].sum()), 2):
            yield _convoy(scene, lock, sites, own)
