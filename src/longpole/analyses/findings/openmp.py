"""OpenMP threads with nothing to do: in serial code, or while the slowest finishes."""

from collections.abc import Iterator

from longpole.analyses.constructs import LOCK_WAITS, LOCKS, REGIONS, TASKS, TEAM_WAITS, Constructs
from longpole.analyses.findings.finding import Finding, Scene, listed
from longpole.analyses.layout import quoted
from longpole.analyses.overhead import tracer_spans
from longpole.analyses.replay import Edit
from longpole.model.arrays import Column, Columns, sum_by, take
from longpole.model.kinds import EdgeKind, Kind
from longpole.model.states import RUNNABLE
from longpole.model.units import duration, plural, share

_MOST_REGIONS = 5


def _on_one_thread(constructs: Constructs) -> Column:
    """What `single` and `masked` run, but for the tasks and regions that they start."""
    alone = constructs.of("single", "masked")
    chosen: Column = alone[constructs.innermost(alone | constructs.of(*TASKS, *REGIONS))]
    return chosen & ~constructs.of(*TEAM_WAITS)


def idle_threads(scene: Scene) -> Iterator[Finding]:
    contexts, constructs = scene.contexts, scene.constructs
    offloaded = contexts.with_host_callees(constructs.of("target"))
    regions = constructs.of(*REGIONS) & ~offloaded
    if not regions.any():
        return
    parallel = contexts.with_host_callees(regions)
    # A program that only touches OpenMP, or whose work is on a GPU, is not held up by idle threads.
    if not scene.matters(scene.on_path(parallel), 10 if scene.devices.rows else 2):
        return
    _, heaviest = scene.heaviest(regions, contexts.total, 1)[0]
    threads = round(constructs.team_size(heaviest))
    calls = contexts.of_kind(Kind.API, Kind.MPI) | (contexts.of_kind(Kind.OPENMP) & ~parallel)
    serial = (contexts.all_host_time() & ~parallel) | (_on_one_thread(constructs) & ~offloaded)
    serial &= ~contexts.with_host_callees(calls)
    serial &= ~tracer_spans(scene.graph) & ~contexts.in_state(RUNNABLE)
    if threads < 2 or not scene.matters(ns := scene.on_path(serial), 10):
        return
    parts = scene.heaviest(serial, scene.path.by_context, 3)
    parts = [(name, chosen) for name, chosen in parts if 10 * scene.on_path(chosen) >= ns]
    told = [
        f"{duration(scene.on_path(chosen))} in {quoted(name) if name else 'no span'}"
        for name, chosen in parts
    ]
    yield Finding(
        "idle_threads",
        f"Idle threads: {threads - 1} of {threads} have nothing to do during serial code",
        f"{scene.portion(ns)} of the critical path runs on one OpenMP thread"
        + (f": {listed(told)}." if told else "."),
        "Run that code in parallel too, or beside the parallel work as a task.",
        f"the {threads} threads share it",
        (Edit(serial, 1 / threads),),
        [name for name, _ in parts if name],
        "run the serial code in parallel",
    )


def _waits_on_path(scene: Scene, inside: Column) -> Columns:
    """The waits in these contexts, of the process whose run of them the path goes through."""
    charges = take(scene.path.charges, inside[scene.path.charges["context"]])
    process = sum_by(charges["process"], charges["ns"], len(scene.graph.store.processes)).argmax()
    waits = scene.thread_waits
    return take(
        waits, inside[waits["context"]] & (scene.graph.process_of[waits["track"]] == process)
    )


def _who_is_last(scene: Scene, waits: Columns) -> str:
    known = take(waits, (waits["kind"] == EdgeKind.BARRIER) & (waits["awaited_track"] >= 0))
    if not known["ns"].any():
        return ""
    caused = sum_by(known["awaited_track"], known["ns"], len(scene.graph.store.tracks))
    track, total = int(caused.argmax()), int(caused.sum())
    if 3 * caused[track] < 2 * total:
        return " No one thread is always the last."
    name = scene.graph.store.tracks[track].name
    thread = quoted(name) if name.startswith("omp ") else "thread 0"
    return f" The last to arrive is {thread}, for {share(int(caused[track]), total)} of that."


def _imbalance_of(scene: Scene, name: str, own: Column, regions: Column) -> Iterator[Finding]:
    contexts, constructs = scene.contexts, scene.constructs
    threads = constructs.team_size(regions)
    if threads <= 1:
        return
    waits = _waits_on_path(scene, own)
    at_locks = waits["kind"] == EdgeKind.LOCK
    queued = int(waits["ns"][at_locks].sum())
    waits = take(waits, constructs.of(*TEAM_WAITS)[waits["context"]])

    # The others also wait while one thread is alone, holds a lock that they want, is being woken,
    # or has less of a CPU than they. No sharing out would cure that.
    inside = contexts.with_host_callees(regions)
    delays = constructs.of(*REGIONS, *TEAM_WAITS, *LOCK_WAITS)
    other_causes = inside & (delays | (contexts.is_part & delays[contexts.parent]))
    other_causes |= inside & _on_one_thread(constructs)
    holds = inside & contexts.with_host_callees(constructs.of(*LOCKS))
    if 10 * queued > scene.on_path(holds):
        other_causes |= holds
    starved = inside & ~other_causes & contexts.in_state(RUNNABLE)
    work = inside & ~other_causes & ~starved
    # Totals are of the whole trace and every process.
    in_view = scene.on_path(inside) / max(int(contexts.total[regions].sum()), 1)
    more_starved = threads * scene.on_path(starved) - in_view * contexts.total[starved].sum()
    idle, on_path = int(waits["ns"].sum()), scene.on_path(work)
    explained = max((threads - 1) * scene.on_path(other_causes) - queued, 0) + max(more_starved, 0)
    gain = int(min(idle - explained, (threads - 1) * on_path) / threads)
    if not scene.matters(gain, 2) or 20 * gain < on_path:
        return

    by_wait = sum_by(waits["context"], waits["ns"], contexts.size)
    where, _ = scene.heaviest(by_wait > 0, by_wait, 1)[0]
    heaviest, _ = scene.heaviest(work, scene.path.by_context, 1)[0]
    in_tasks = 2 * scene.on_path(work & contexts.with_host_callees(constructs.of(*TASKS))) > on_path
    yield Finding(
        "imbalance",
        f"Load imbalance in {quoted(name)}",
        f"Its {plural(round(threads), 'thread')} wait {duration(int(idle / threads))} each, most "
        f"of it in {quoted(where)}, while the slowest works for {scene.portion(on_path)}, mostly "
        f"in {quoted(heaviest)}.{'' if in_tasks else _who_is_last(scene, waits)}",
        "Too few tasks are ready at a time: split the long ones, or loosen their dependences."
        if in_tasks
        else "Share the work out evenly: try schedule(dynamic) or smaller chunks, or nowait.",
        "every thread does an equal share",
        (Edit(work, 1 - gain / on_path),),
        [name, *[heaviest] * (5 * gain >= on_path and not in_tasks)],
        f"balance {quoted(name)}",
    )


def imbalance(scene: Scene) -> Iterator[Finding]:
    contexts, constructs = scene.contexts, scene.constructs
    regions = constructs.of(*REGIONS)
    if not regions.any():
        return
    around = constructs.innermost(regions)
    waits = scene.thread_waits
    idle = sum_by(around[waits["context"]], waits["ns"], contexts.size)
    idle[contexts.inclusive(scene.path.by_context) == 0] = 0
    for name, chosen in scene.heaviest(regions, idle, _MOST_REGIONS):
        yield from _imbalance_of(scene, name, chosen[around], chosen)
