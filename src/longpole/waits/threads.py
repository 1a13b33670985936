"""Tells the threads that drive a run from those that only stand by."""

import re
from collections.abc import Sequence

import numpy as np

from longpole.model.arrays import Column, Columns, Groups, sum_by
from longpole.model.kinds import SUBMIT_ROLES, SYNC_ROLES, Kind, Role, Standing, TrackType
from longpole.store.store import Store

_SLEEPS = re.compile(
    r"(?:sys_)?(?:p?poll|p?select6?|epoll_p?wait2?|futex|accept4?|pause|wait(?:pid|id|3|4)?"
    r"|(?:clock_nano|nano|u)?sleep|sig(?:timed)?wait(?:info)?|sigsuspend"
    r"|sem_(?:timed|clock)?wait|pthread_(?:cond_(?:timed|clock)?wait|join))"
)
WAITS, RELEASES, QUEUES_CALLBACK = 1, 2, 3
"""What a recorded call does between threads."""
_THREAD_CALLS = {
    WAITS: r"sem_(?:try|timed|clock)?wait|pthread_cond_(?:timed|clock)?wait"
    r"|pthread_mutex_(?:timed|clock)?lock|pthread_(?:try|timed|clock)?join(?:_np)?|Future\.result",
    RELEASES: r"sem_post|pthread_(?:create|cond_signal|cond_broadcast|mutex_unlock)"
    r"|thread (?:start|exit)|Queue\.(?:put|get)|Future\.set_result",
    QUEUES_CALLBACK: r"(?:cuda|cu|hip)(?:LaunchHostFunc|StreamAddCallback)\w*",
}


def thread_calls_of(names: Sequence[str], sums: Columns) -> Column:
    calls = np.zeros(len(names), np.uint8)
    used = set(sums["name"][np.isin(sums["kind"], [Kind.FUNCTION, Kind.API])].tolist())
    for call, pattern in _THREAD_CALLS.items():
        fits = re.compile(pattern).fullmatch
        calls[[name for name in used if fits(names[name])]] = call
    return calls


def _sleeping(store: Store, sums: Columns) -> Column:
    """By track, the time in calls in which the operating system puts a thread to sleep."""
    is_function = sums["kind"] == Kind.FUNCTION
    used = set(sums["name"][is_function].tolist())
    sleeps = np.isin(sums["name"], [name for name in used if _SLEEPS.fullmatch(store.names[name])])
    return sum_by(sums["track"], sums["total"] * (is_function & sleeps), len(store.tracks))


def scheduled_tracks(store: Store, sums: Columns) -> Column:
    """Those whose time off the CPU a kernel trace has recorded."""
    scheduled: Column = sum_by(sums["track"], sums["kind"] == Kind.SCHED, len(store.tracks)) > 0
    return scheduled


def standings_of(
    store: Store, sums: Columns, roles: Column, launching: set[int], with_handoffs: set[int]
) -> Column:
    """`launching` holds tracks that were seen to launch GPU work, by whatever call, and
    `with_handoffs` the processes whose hand-offs between threads were recorded."""
    size, track = len(store.tracks), sums["track"]
    driving_roles = [*SUBMIT_ROLES, *SYNC_ROLES, Role.DELEGATED]
    drives = sum_by(track, np.isin(roles[sums["name"]], driving_roles), size) > 0
    drives[list(launching)] = True

    # Idle threads sit in Python frames and runtime waits, but not in ranges or operators.
    is_work = np.isin(sums["kind"], [Kind.RANGE, Kind.OP, Kind.MPI, Kind.OPENMP])
    working = sum_by(track, sums["self"] * is_work, size)
    groups, extent = Groups(track), np.zeros(size, np.int64)
    extent[groups.keys] = groups.max(sums["last_end"]) - groups.min(sums["first_start"])
    spans = sum_by(track, sums["count"], size)

    threads: dict[int, list[int]] = {}
    for index, each in enumerate(store.tracks):
        if each.type is TrackType.THREAD and spans[index]:
            threads.setdefault(each.process, []).append(index)
    standings = np.zeros(size, np.uint8)
    scheduled, sleeping = scheduled_tracks(store, sums), _sleeping(store, sums)
    kernel_traces = {
        store.processes[store.tracks[t].process].source for t in np.flatnonzero(scheduled)
    }
    is_marked = drives | (sum_by(track, is_work, size) > 0)
    for process, own in threads.items():
        # Beside the program, a kernel trace holds every other process, and Nsight's its launcher.
        is_beside = store.processes[process].source in kernel_traces
        may_stand_by = is_beside or sleeping[own].any() or process in with_handoffs
        if is_marked.any() and may_stand_by and not is_marked[own].any():
            continue
        has_driver, pid = drives[own].any(), store.processes[process].pid
        for index in own:
            is_helper = store.tracks[index].tid != pid and not scheduled[index]
            idles = has_driver or (is_helper and 2 * sleeping[index] > extent[index])
            idles &= is_helper or process not in with_handoffs
            if not idles or drives[index] or 2 * working[index] >= extent[index] > 0:
                standings[index] = Standing.WORKER
        main = max(own, key=lambda t: (standings[t], store.tracks[t].tid == pid, extent[t]))
        standings[main] = Standing.MAIN
    return standings
