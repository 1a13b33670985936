"""The wait graph of recordings, against a simulator that really runs the changed program."""

import random

import pytest
from recording_simulator import Node, Run, Step, random_program
from simulator import HOST_WORK, KERNELS
from support import US, assert_path_covers, by_name, tuples

import longpole
from longpole.waits import link

LATENCY_US = 25
"""The model estimates a latency for each wait that did not bind; a path holds a few of those."""
EDGES = """SELECT kind, evidence, source_time, target_time FROM edges ORDER BY ALL"""


def inferred(trace):
    return tuples(trace, "SELECT kind FROM edges WHERE evidence = 'inferred'")


def assert_predicts(trace, steps, scale, blocking=()):
    rerun = Run(steps, blocking, scale).now
    assert trace.whatif(scale).predicted_ns / US == pytest.approx(rerun, abs=LATENCY_US), scale


@pytest.mark.parametrize("seed", range(12))
def test_whatif_and_slack_equal_a_rerun_with_no_guess(tmp_path, seed):
    steps, blocking = random_program(seed)
    run = Run(steps, blocking)
    trace = longpole.load(run.write(tmp_path / "run"))
    assert not assert_path_covers(trace).problems
    assert not inferred(trace)

    slack = {row["name"]: row["min_slack_ns"] / US for row in trace.slack().rows}
    numbers, growth = random.Random(seed), 10**6
    families = sorted({name.partition("_")[0] for name in slack} & {*KERNELS, *HOST_WORK})
    for _ in range(4):
        scale = {
            f"{name}_*": numbers.choice([0.25, 0.5, 2, 4]) for name in numbers.sample(families, 2)
        }
        assert_predicts(trace, steps, scale, blocking)
    for name, ns in by_name(trace.stats(), "total_ns").items():
        if name.startswith(KERNELS + HOST_WORK):
            delay = Run(steps, blocking, {name: 1 + growth * US / ns}).now - run.now
            assert slack[name] == pytest.approx(growth - delay, abs=LATENCY_US), name


@pytest.mark.parametrize("form", ["ctf", "chrome", "perfetto", "otf2"])
def test_statements_survive_conversion(tmp_path, form):
    trace = longpole.load(Run(*random_program(0)).write(tmp_path / "run"))
    trace.convert(tmp_path / "converted", to=form)
    assert tuples(longpole.load(tmp_path / "converted"), EDGES) == tuples(trace, EDGES)


def test_a_stretch_of_a_recording_keeps_what_was_stated_before_it(tmp_path):
    on_legacy = Step("launch", work=("norm_0", 1000))
    steps = [
        Step("host", work=("load_0", 5000)),
        Step("launch", 20, work=("gemm_0", 1000)),
        on_legacy,
        Step("device_sync"),
    ]
    trace = longpole.load(Run(steps, {20}).write(tmp_path / "run"))
    trace.convert(tmp_path / "part", to="ctf", since_ns=4000 * US)
    part = longpole.load(tmp_path / "part")
    assert tuples(part, "SELECT evidence FROM edges WHERE kind = 'default stream'") == [
        ("implied",)
    ]


def test_a_poll_loop_longer_than_the_lookahead_is_one_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "LOOKAHEAD_ROWS", 2048)
    steps = [
        Step("poll_stream", 20, work=("gemm_0", 50_000), polls=6000),
        Step("host", work=("log_0", 1000)),
    ]
    trace = longpole.load(Run(steps).write(tmp_path / "run"))
    assert by_name(trace.path())["gemm_0"] == 50_000 * US
    assert by_name(trace.stats(by="top-down"), "count")["cudaStreamQuery"] == 6001
    assert not inferred(trace)


def test_a_graph_with_more_leaves_than_a_stream_holds(tmp_path):
    nodes = tuple(Node(n, (), (f"gemm_{n}", 500 + n), 100 + n) for n in range(1, 101))
    steps = [
        Step("graph", 20, nodes=nodes),
        Step("launch", 20, work=("norm_0", 500)),
        Step("stream_sync", 20),
    ]
    trace = longpole.load(Run(steps).write(tmp_path / "run"))
    for scale in ({"gemm_100": 3}, {"gemm_50": 3}, {"gemm_*": 0.5}):
        assert_predicts(trace, steps, scale)
