"""Longpole's own recordings from an H100, against what was measured there (see tests/hardware)."""

import json
from collections import Counter
from functools import cache

import pytest
from support import FIXTURES, MS, ROOT, assert_path_covers, by_name, problem_codes, tuples

import longpole

RECORDINGS = FIXTURES / "recordings" / "h100"


@pytest.fixture(scope="module")
def load():
    elsewhere = {"gpt2": ROOT / "examples" / "gpt2-recording"}
    return cache(lambda name: longpole.load(elsewhere.get(name, RECORDINGS / name)))


def kernels(trace):
    query = "SELECT full_name, count(*) FROM spans WHERE kind = 'kernel' GROUP BY ALL"
    return Counter(dict(tuples(trace, query)))


def profilers_kernels(program):
    return Counter(json.loads((RECORDINGS / f"{program}-kernels.json").read_text()))


def inferred_kinds(trace):
    return {kind for (kind,) in tuples(trace, "SELECT kind FROM edges WHERE evidence = 'inferred'")}


@pytest.mark.parametrize("program", ["gpt2", "torch-graph", "jax"])
def test_the_same_kernels_as_its_own_profiler(load, program):
    assert kernels(load(program)) == profilers_kernels(program) != Counter()
    assert not assert_path_covers(load(program)).problems


@pytest.mark.parametrize(
    ("program", "kernels_before"), [("profiler-first", 0), ("profiler-later", 5)]
)
def test_pytorchs_profiler_sees_its_kernels_under_longpole(load, program, kernels_before):
    [(name, count)] = profilers_kernels(program).items()
    assert "neg_kernel" in name and count == 5
    assert kernels(load(program)).total() == kernels_before
    assert "stepped_aside" in problem_codes(load(program).stats())


def test_a_captured_fork_and_join_is_recorded(load):
    trace = load("torch-graph")
    assert not inferred_kinds(trace)
    assert tuples(
        trace, "SELECT evidence, count(*) FROM edges WHERE kind = 'graph' GROUP BY ALL"
    ) == [("recorded", 2 * 4)]


def test_jax_waits_for_its_kernels_through_host_callbacks(load):
    trace = load("jax")
    on_path = sum(row["ns"] for row in trace.path().rows if row["kind"] == "kernel")
    assert on_path == pytest.approx(trace.stats().totals["kernel_ns"], rel=0.001)


def test_padding_the_vocabulary_of_gpt2_within_5_percent(load):
    trace = load("gpt2")
    old = by_name(
        longpole.load(FIXTURES / "h100" / "gpt2-16x1024-before.json.xz").stats(kind="kernel"),
        "total_ns",
    )
    new = by_name(
        longpole.load(FIXTURES / "h100" / "gpt2-16x1024-after.json.xz").stats(kind="kernel"),
        "total_ns",
    )
    slow = sum(ns for name, ns in old.items() if "align1" in name)
    replacements = sum(max(ns - old.get(name, 0), 0) for name, ns in new.items())
    answer = trace.whatif({"*align1*": replacements / slow}, within="run")
    real = json.loads((FIXTURES / "h100" / "models-ms.json").read_text())["gpt2-16x1024"]
    assert answer.predicted_ns / MS == pytest.approx(real["after"], rel=0.05)
    assert inferred_kinds(trace) == {"wake up"}


MEASURED = json.loads((RECORDINGS / "measured-ms.json").read_text())
# These miss 1 %, since tracing makes their runs 1 to 3.3 % longer. Given the untraced time,
# Longpole takes that out, and only one still misses.
LOOSER_BOUNDS = {
    "thread-handoff": 0.011,
    "backward": 0.033,
    "slow-producer": 0.024,
    "two-workers": 0.02,
}
LOOSER_BOUNDS_GIVEN_UNTRACED = {"slow-producer": 0.015}
FULL_QUEUE_SPIN_NS = 25_000


@cache
def true_factor(trace, program, name, factor):
    """A real change scales a kernel's spin, but not the microsecond that it takes to start and
    stop. That counts only in the 2,500 short kernels of `full-queue`."""
    if (program, name) != ("full-queue", "tick"):
        return factor
    [(ns,)] = tuples(trace, "SELECT avg(dur) FROM spans WHERE name = 'tick' AND dur < 100000")
    return 1 + (factor - 1) * FULL_QUEUE_SPIN_NS / ns


def worst_error(trace, program, **options):
    """Of the predicted change, as a share of the run."""
    measured, errors = MEASURED[program], []
    for case in measured.keys() - {"baseline"}:
        changes = (change.split("*") for change in case.split(","))
        scale = {name: true_factor(trace, program, name, float(factor)) for name, factor in changes}
        saving = trace.whatif(scale, within=program, **options).saving_ns / MS
        real = measured["baseline"] - measured[case]
        errors.append((abs(saving - real) / measured["baseline"], case))
    return max(errors)


@pytest.mark.parametrize("program", MEASURED)
def test_planted_programs_within_1_percent(load, program):
    error, case = worst_error(load("planted"), program)
    assert error <= LOOSER_BOUNDS.get(program, 0.01), case


@pytest.mark.parametrize("program", LOOSER_BOUNDS)
def test_the_untraced_time_takes_the_recorders_cost_out(load, program):
    untraced_ns = round(MEASURED[program]["baseline"] * MS)
    error, case = worst_error(load("planted"), program, untraced_ns=untraced_ns)
    assert error <= LOOSER_BOUNDS_GIVEN_UNTRACED.get(program, 0.01), case


def test_no_edge_of_the_planted_programs_is_inferred(load):
    trace = load("planted")
    assert not inferred_kinds(trace)
    assert not assert_path_covers(trace).problems
    stalls = by_name(trace.stats(), "count")["Command Buffer Full"]
    query = "SELECT count(*) FROM edges WHERE kind = 'full queue' AND evidence = 'recorded'"
    assert tuples(trace, query) == [(stalls,)]


def test_autograds_work_is_listed_under_the_range_that_waited_for_it(load):
    rows = load("planted").stats(by="top-down").rows
    on_autograds_thread = max(
        (row for row in rows if row["name"] == "differentiate"), key=lambda row: row["total_ns"]
    )
    step = rows[on_autograds_thread["parent"]]
    run = rows[step["parent"]]
    assert [step["name"], run["name"], rows[run["parent"]]["name"]] == ["step", "run", "backward"]
