"""Where a store keeps its wait graph. Light to import, as even `stats` looks for its problems."""

from pathlib import Path

from longpole.model.problems import Problem
from longpole.model.progress import Progress
from longpole.store.store import read_json
from longpole.store.totals import Totals

VERSION = "graph-11"
"""Raised whenever the rules or the tape's layout change."""
SMALL_TRACE_SPANS = 2_000_000
"""Up to here a graph takes about a second, which its warnings are worth on any command."""


def is_at_hand(totals: Totals) -> bool:
    is_small: bool = totals.summary["totals"]["spans"] <= SMALL_TRACE_SPANS
    return not totals.store.is_summary and (is_small or totals.store.has_derived(VERSION))


def graph_folder(totals: Totals, progress: Progress) -> Path:
    def build(folder: Path) -> None:
        from longpole.waits.build import write_graph

        write_graph(totals, folder, progress)

    totals.store.require_events()
    return totals.store.derived(VERSION, build)


def graph_problems(folder: Path) -> list[Problem]:
    return [Problem(**each) for each in read_json(folder / "problems.json")["problems"]]
