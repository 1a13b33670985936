"""Predicts a window's length after a change."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from longpole.analyses import selection
from longpole.analyses.contention import stretching_kernels
from longpole.analyses.findings.mpi import UNLINKED_RANKS, has_unlinked_ranks
from longpole.analyses.layout import Block, Field, Heading, Note, Table
from longpole.analyses.overhead import without_overhead
from longpole.analyses.path import CriticalPath
from longpole.analyses.replay import Edit, Scenario, predict
from longpole.analyses.result import Result
from longpole.model.arrays import Column
from longpole.model.errors import LongpoleError
from longpole.model.kinds import Kind
from longpole.model.problems import Problem
from longpole.model.units import duration, share
from longpole.waits.contexts import GAPS
from longpole.waits.graph import Graph, Window

MOST_FACTOR = 1e6
NOT_MODELLED = (
    "Not modelled: contention (work that newly overlaps keeps its traced duration), clock and "
    "cache effects, and waits that left no mark in the trace."
)


def _class_of_time(graph: Graph, pattern: str) -> Column | None:
    contexts = graph.contexts
    classes = {f"kind:{kind.label}": contexts.of_kind(kind) for kind in Kind}
    classes |= {gap.label: contexts.only(index) for index, gap in enumerate(GAPS)}
    classes["host"] = classes["kind:host"] = contexts.all_host_time()
    return classes.get(pattern)


def edits_for(graph: Graph, pattern: str, factor: float = 1, releases: bool = False) -> Scenario:
    """A host span is changed with all that it calls; GPU work that it launches is not."""
    contexts = graph.contexts
    names = np.array(selection.matching_names(graph, pattern), np.int64)
    if not len(names):
        chosen = _class_of_time(graph, pattern)
        if chosen is None or not chosen.any():
            raise selection.no_match(graph, pattern)
        return (Edit(chosen, factor, releases),)

    def edit(path_names: Column, during: tuple[int, int] | None = None) -> Edit:
        return Edit(
            contexts.with_host_callees(contexts.named(path_names)), factor, releases, during
        )

    # Numbered ranges share one call path, so some of a family are told from the rest by time.
    others = np.delete(graph.path_names, names)
    partial = np.isin(graph.path_names[names], others)
    whole = edit(graph.path_names[names[~partial]])
    if not partial.any():
        return (whole,)
    spans = selection.occurrences(graph, names[partial].tolist())
    timed = []
    for name in names[partial].tolist():
        own = spans["name"] == name
        during = int(spans["start"][own].min()), int(spans["end"][own].max())
        timed.append(edit(graph.path_names[[name]], during))
    return (whole, *timed)


def _caveats(graph: Graph, walked: CriticalPath, scenario: Scenario, calibrated: bool) -> list[str]:
    caveats = [NOT_MODELLED]
    if has_unlinked_ranks(graph):
        caveats.insert(0, UNLINKED_RANKS)
    if stretched := stretching_kernels(graph):
        caveats.append(
            f"{stretched[0].describe()}: streams share the GPU here, so a change that alters "
            "their overlap will differ from this."
        )
    fine = walked.short_ns(graph.contexts.all_host_time())
    if not calibrated and 5 * fine > walked.window.length:
        caveats.append(
            f"Short host calls, which tracing slows, are {share(fine, walked.window.length)} of "
            "the path. Give the untraced time (--untraced) to take that overhead out."
        )
    if any(edit.releases for edit in scenario):
        caveats.append("A wait is removed on trust: the trace cannot show who needs the result.")
    return caveats


def whatif(
    graph: Graph,
    window: Window,
    scale: Sequence[tuple[str, float]],
    no_wait: Sequence[str],
    untraced_ns: int | None,
    problems: Sequence[Problem],
) -> Result:
    for pattern, factor in scale:
        if not (math.isfinite(factor) and 0 <= factor <= MOST_FACTOR):
            cause = f"the factor is not between 0 and {MOST_FACTOR:,.0f}"
            raise LongpoleError(f"{pattern}={factor}", cause, "Give 0.5 for twice as fast")
    changes = [(f"{name} × {factor:g}", edits_for(graph, name, factor)) for name, factor in scale]
    changes += [(f"no wait in {name}", edits_for(graph, name, releases=True)) for name in no_wait]
    if not changes:
        raise LongpoleError(
            "whatif", "no change was given", "Add --scale NAME=FACTOR or --no-wait NAME"
        )

    base = () if untraced_ns is None else without_overhead(graph, window, untraced_ns)
    together = tuple(edit for _, edits in changes for edit in edits)
    scenarios = [base, base + together, *(base + edits for _, edits in changes)]
    baseline, predicted, *alone = predict(graph, window, scenarios)
    trusting_less = predict(graph, window, scenarios[:2], with_inferred=False)
    without_inference = baseline + trusting_less[1] - trusting_less[0]
    walked = CriticalPath.of(graph, window)

    def on_path(edits: Scenario) -> int:
        chosen = graph.contexts.with_folded(np.logical_or.reduce([e.contexts for e in edits]))
        return int(walked.by_own_context[chosen].sum())

    rows = [
        {"change": text, "on_path_ns": on_path(edits), "predicted_alone_ns": ns}
        | {"baseline_ns": baseline, "predicted_ns": predicted}
        for (text, edits), ns in zip(changes, alone, strict=True)
    ]
    figures = {
        "baseline_ns": baseline,
        "predicted_ns": predicted,
        "saving_ns": baseline - predicted,
        "traced_ns": window.length,
        "predicted_without_inference_ns": without_inference,
        "caveats": _caveats(graph, walked, together, untraced_ns is not None),
    }
    return Result(figures, list(rows[0]), rows, problems, lambda _: _layout(window, figures, rows))


def _layout(window: Window, figures: Mapping[str, Any], rows: list[dict[str, Any]]) -> list[Block]:
    baseline, predicted = figures["baseline_ns"], figures["predicted_ns"]

    def change(ns: int) -> str:
        if ns == baseline:
            return "no change"
        gap = abs(ns - baseline)
        return (
            f"{duration(gap)} ({share(gap, baseline)}) {'shorter' if ns < baseline else 'longer'}"
        )

    times = f"{duration(baseline)} → {duration(predicted)}"
    heading = f"What-if on {window.label}: {times}, {change(predicted)}"
    fields = [
        Field("change", "change"),
        Field("now on the path", "on_path_ns", duration),
        Field("alone", "predicted_alone_ns", change),
    ]
    notes = list(figures["caveats"])
    trusting_less = figures["predicted_without_inference_ns"]
    if abs(trusting_less - predicted) * 1000 > baseline:
        notes.insert(
            0, f"This rests on inferred waits: without them it would be {duration(trusting_less)}."
        )
    else:
        notes.insert(0, "Inferred waits do not affect this answer.")
    if baseline != window.length:
        notes.insert(
            0, f"The tracer's overhead is taken out; traced, it took {duration(window.length)}."
        )
    return [
        Heading(heading),
        Table(fields, rows),
        Heading("How far to trust it"),
        *map(Note, notes),
    ]
