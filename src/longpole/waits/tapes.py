"""Keeps linked tapes in a folder, and opens them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from longpole import _core
from longpole.model import memory
from longpole.model.arrays import Column, concatenate, to_table
from longpole.model.concurrency import WORKERS
from longpole.model.kinds import EdgeKind
from longpole.store.parquet import write_table
from longpole.store.store import read_columns
from longpole.waits.packed import Unpacker

if TYPE_CHECKING:
    from longpole.waits.link import Linked

_KINDS_IN_A_TAPE = EdgeKind.LOCK + 1
_MOST_BLOCKS_AHEAD = 4
_READ_AHEAD_BYTES = 64 << 20
"""For a block of every packed tape."""


def keep_tapes(folder: Path, linked: "Linked", contexts: Sequence[Column]) -> dict[str, Any]:
    """`contexts` numbers each shard's in the graph. Gives what `open_tapes` needs to be told."""
    tracks = len(linked.shards[0]["last_spans"])
    shards, slots = [], tracks
    for number, (shard, numbers) in enumerate(zip(linked.shards, contexts, strict=True)):
        shard["blocks"]["shard"][:] = number
        write_table(folder / f"contexts-{number}.parquet", to_table({"number": numbers}))
        shards.append({"refuted": shard["refuted"].tolist(), "slot_shift": slots - tracks})
        slots += shard["slots"] - tracks
    blocks = concatenate([shard["blocks"] for shard in linked.shards])
    write_table(folder / "blocks.parquet", to_table(blocks))
    lags = np.zeros((len(linked.tape_of), _KINDS_IN_A_TAPE), np.int64)
    for process, own in linked.typical_lags.items():
        lags[process] = own
    return {
        "shards": shards,
        "slots": slots,
        "long_clocks": linked.long_clocks,
        "tape_of": linked.tape_of.tolist(),
        "last_spans": np.max([shard["last_spans"] for shard in linked.shards], axis=0).tolist(),
        "typical_lags": lags.ravel().tolist(),
    }


def open_tapes(
    folder: Path,
    described: dict[str, Any],
    process_of: Column,
    contexts: int,
    unpacker: Unpacker,
) -> _core.Graph:
    shards = [
        (
            str(folder / f"tape-{number}"),
            partial(unpacker.fetch, folder / f"packed-{number}"),
            np.array(shard["refuted"], np.uint8),
            read_columns(folder / f"contexts-{number}.parquet")["number"],
            shard["slot_shift"],
        )
        for number, shard in enumerate(described["shards"])
    ]
    return _core.Graph(
        shards,
        read_columns(folder / "blocks.parquet"),
        process_of,
        np.array(described["tape_of"], np.int32),
        np.array(described["typical_lags"], np.int64),
        described["slots"],
        contexts,
        memory.fitting(min(WORKERS + 1, _MOST_BLOCKS_AHEAD), _READ_AHEAD_BYTES)
        if WORKERS > 1
        else 0,
        unpacker.walkers,
    )
