"""Takes the tracer's own cost out of a replay, given how long the run takes untraced."""

import numpy as np

from longpole.analyses.replay import Edit, Scenario, predict
from longpole.model.arrays import Column
from longpole.model.errors import LongpoleError
from longpole.model.kinds import Kind
from longpole.model.units import duration
from longpole.waits.graph import Graph, Window

_FINE_STRETCH_NS = 200_000
_LEAST_FACTOR = 0.2
_TOLERANCE = 0.02


def finely_traced(graph: Graph) -> Column:
    """Host time that comes in short stretches. A tracer's cost is by the event, so it lies here."""
    contexts = graph.contexts
    fine: Column = contexts.on_host & (contexts.mean_stretch < _FINE_STRETCH_NS)
    return fine & ~contexts.of_kind(Kind.OVERHEAD)


def tracer_spans(graph: Graph) -> Column:
    """CUPTI also files the lazy loading of modules as overhead, which an untraced run pays too."""
    contexts = graph.contexts
    chosen = contexts.of_kind(Kind.OVERHEAD)
    for context in np.flatnonzero(chosen).tolist():
        chosen[context] = "loading" not in contexts.label(context).lower()
    return chosen


def without_overhead(graph: Graph, window: Window, untraced_ns: int) -> Scenario:
    """Drops the tracer's spans, and shrinks finely traced time until the replay takes so long."""
    spans, fine = Edit(tracer_spans(graph), 0), finely_traced(graph)
    low, high = _LEAST_FACTOR, 1.0
    for _ in range(2):
        factors = np.linspace(low, high, 12)
        lengths = predict(graph, window, [(spans, Edit(fine, f)) for f in factors.tolist()])
        above = min(max(int(np.searchsorted(lengths, untraced_ns)), 1), len(factors) - 1)
        low, high = factors[above - 1], factors[above]
    factor = float(np.interp(untraced_ns, lengths, factors))
    if not lengths[0] * (1 - 5 * _TOLERANCE) <= untraced_ns <= window.length * (1 + _TOLERANCE):
        cause = (
            f"cannot be the untraced time of {window.label}, which took "
            f"{duration(window.length)} traced"
        )
        hint = "Time the same work without the profiler, or choose it with --within"
        raise LongpoleError(duration(untraced_ns), cause, hint)
    return spans, Edit(fine, factor)
