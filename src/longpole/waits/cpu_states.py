"""Finds the tracks on which a recording keeps, beside each thread, its states and its samples."""

import numpy as np

from longpole.model.arrays import Column, Columns, take
from longpole.model.kinds import Kind, TrackType
from longpole.model.states import holds_states
from longpole.store.store import Store


def watched_threads(store: Store, sums: Columns) -> Column:
    """By track: for such a track its thread's, or itself where that has none; for others -1."""
    threads = {
        (track.process, track.tid): index
        for index, track in enumerate(store.tracks)
        if track.type is TrackType.THREAD
    }
    others = set(sums["track"][~np.isin(sums["kind"], [Kind.SCHED, Kind.FUNCTION])].tolist())
    watched = np.full(len(store.tracks), -1, np.int32)
    for index, track in enumerate(store.tracks):
        if holds_states(track) and index not in others:
            watched[index] = threads.get((track.process, track.tid), index)
    return watched


def without_states(store: Store, sums: Columns) -> Columns:
    is_beside = watched_threads(store, sums)[sums["track"]] >= 0
    return take(sums, ~is_beside) if is_beside.any() else sums


def state_name(store: Store, sums: Columns, state: str) -> int:
    """Its id, or -1."""
    is_state = (sums["kind"] == Kind.SCHED) & (watched_threads(store, sums)[sums["track"]] >= 0)
    return next((n for n in set(sums["name"][is_state].tolist()) if store.names[n] == state), -1)
