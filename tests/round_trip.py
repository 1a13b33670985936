"""Compares a trace with what comes back from a writer."""

import json

import pytest
from support import by_name, tuples

import longpole

_KEPT_TOTALS = ("ranks", "kernels", "kernel_ns", "gpu_busy_ns", "messages", "message_bytes")
FACTS = {
    "kernels": """
        SELECT rank, full_name, start - (SELECT min(start) FROM spans WHERE kind = 'kernel'), dur
        FROM spans WHERE kind = 'kernel'""",
    "sends": "SELECT rank, peer, tag, bytes FROM messages WHERE step IN ('send', 'isend')",
    "receives": "SELECT rank, peer, tag, bytes FROM messages WHERE step IN ('receive', 'irecv')",
    "durations": "SELECT rank, dur FROM spans",
    "spans": """
        SELECT rank, full_name, kind, start - (SELECT min(start) FROM spans), dur, bytes
        FROM spans""",
    "messages": """
        SELECT rank, step, peer, tag, bytes, received, collective, ranks
        FROM messages LEFT JOIN communicators USING (communicator)""",
    "counters": """
        SELECT rank, name, value, type, unit, scope, scope_id
        FROM counters WHERE isfinite(value)""",
    "instants": "SELECT rank, name FROM instants",
}
LEAST = ("kernels", "sends", "receives", "durations")
"""What every format must keep."""


def facts(trace, name):
    return tuples(trace, f"FROM ({FACTS[name]}) ORDER BY ALL")


def assert_survives(trace, output, kept=tuple(FACTS), same_path=True, **conversion):
    """Converts, loads the result, compares the `kept` facts, and gives the loaded trace."""
    shifted = any(p["code"].endswith("clock_shifted") for p in trace.path().problems)
    # Clocks are aligned along with the path, and aligned times would not compare.
    trace.convert(output, critical_path=not shifted, **conversion)
    back = longpole.load(output)
    before, after = trace.stats().totals, back.stats().totals
    for total in _KEPT_TOTALS:
        assert after[total] == before[total] or (total == "ranks" and not before["spans"]), total
    for name in kept:
        assert facts(back, name) == facts(trace, name), name
    if same_path:
        length = trace.path().length_ns
        assert back.path().length_ns == length
        was, now = by_name(trace.path()), by_name(back.path())
        for name in was | now:
            assert now.get(name, 0) == pytest.approx(was.get(name, 0), abs=length / 100), name
    return back


def sample_names(samples):
    return list(json.loads((samples / "expected.json").read_text()))
