"""Longpole against a simulator that really runs the changed program."""

import random
from functools import cache

import pytest
from simulator import (
    ALL_REDUCE,
    EVENTS,
    EVERYTHING,
    HOST_WORK,
    KERNELS,
    LEGACY,
    STREAMS,
    Program,
    Step,
    random_program,
    simulate,
)
from support import US, assert_path_covers, tuples

import longpole

FAMILIES = {
    "streams": {"actions": STREAMS},
    "events": {"actions": EVENTS},
    "copies and graphs": {"actions": EVERYTHING},
    "legacy stream": {"actions": EVERYTHING, "legacy": True},
    "ranks": {"actions": EVERYTHING, "ranks": 3},
}
SEEDS = range(8)
LATENCY_US = 25
"""The model estimates a latency for each wait that did not bind; a path holds a few of those."""


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    @cache
    def trace(family, seed, sync_records):
        program = random_program(seed, **FAMILIES[family])
        folder = simulate(program).write(tmp_path_factory.mktemp("run"), sync_records)
        return program, longpole.load(folder)

    return trace


def random_changes(program, seed):
    numbers = random.Random(seed)
    families = {name.partition("_")[0] for name in program.work()} & {*KERNELS, *HOST_WORK}
    names = [f"{family}_*" for family in sorted(families)] + [ALL_REDUCE] * (len(program.ranks) > 1)
    for count in (1, 1, 2, 2, 2):
        yield {name: numbers.choice([0.25, 0.5, 2, 4]) for name in numbers.sample(names, count)}


def true_slack(program):
    """By name, found by making each span so long that it must move the end."""
    length, growth = simulate(program).length, 10**6
    return {
        name: growth - (simulate(program, {name: 1 + growth / dur}).length - length)
        for name, dur in program.work().items()
        if name.startswith(KERNELS + HOST_WORK)
    }


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_with_records_whatif_and_slack_equal_a_rerun(traced, family, seed):
    program, trace = traced(family, seed, True)
    assert not trace.path().problems
    for scale in random_changes(program, seed):
        rerun = simulate(program, scale).length
        assert trace.whatif(scale).predicted_ns / US == pytest.approx(rerun, abs=LATENCY_US), scale
    slack = {row["name"]: row["min_slack_ns"] / US for row in trace.slack().rows}
    expected = true_slack(program)
    assert {name: slack[name] for name in expected} == pytest.approx(expected, abs=LATENCY_US)


SHORT = Step("launch", 20, work=(("gemm_0", 1000),))
SHORT_ON_LEGACY = Step("launch", LEGACY, work=SHORT.work)
PAUSE = Step("host", work=(("load_0", 2000),))


@pytest.mark.parametrize(
    "steps",
    [
        [SHORT, PAUSE, Step("stream_sync", LEGACY)],
        [SHORT, Step("record", LEGACY), PAUSE, Step("event_sync")],
        [SHORT_ON_LEGACY, Step("record", 20), PAUSE, Step("event_sync")],
        [Step("launch", 21, work=SHORT.work), Step("record", 21), Step("wait", LEGACY), PAUSE,
         Step("launch", 20, work=(("norm_0", 500),)), Step("stream_sync", 20)],
    ],
    ids=["sync", "record on it", "record beside it", "wait"],
)  # fmt: skip
def test_not_only_kernels_take_turns_with_the_legacy_stream(tmp_path, steps):
    warm_up = [Step("launch", s, work=(("warm_up", 500),)) for s in (21, 20, LEGACY)]
    ending = [Step("host", work=(("log_0", 3000),)), Step("device_sync")]
    program = Program([[[*warm_up, Step("device_sync"), *steps, *ending]]], frozenset({20}))
    whatif = longpole.load(simulate(program).write(tmp_path)).whatif({"gemm_0": 4})
    rerun = simulate(program, {"gemm_0": 4}).length
    assert whatif.predicted_ns / US == pytest.approx(rerun, abs=LATENCY_US)


@pytest.mark.parametrize("sync_records", [True, False])
@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize("family", FAMILIES)
def test_what_holds_with_or_without_records(traced, tmp_path, family, seed, sync_records):
    program, trace = traced(family, seed, sync_records)
    run, numbers = simulate(program), random.Random(seed)
    path = assert_path_covers(trace)
    assert path.length_ns == run.length * US
    for within in ("gemm_*:2", "cudaDeviceSynchronize:2", "l*_*:1", "softmax_*"):
        for include_gpu in (False, True):
            assert_path_covers(trace, within=within, include_gpu=include_gpu)
        assert trace.whatif({"*": 1}, within=within).saving_ns == 0
    assert trace.whatif({"*": 1}).saving_ns == 0
    assert tuples(trace, "SELECT bool_and(source_time <= target_time) FROM edges") == [(True,)]

    durations = program.work()
    kernels = [row for row in trace.slack().rows if row["name"].startswith(KERNELS)]
    for row in numbers.sample(kernels, 3):
        for excess in (0, 50):
            factor = 1 + (row["min_slack_ns"] / US + excess) / durations[row["name"]]
            assert trace.whatif({row["name"]: factor}).saving_ns == -excess * US

    for records in run.records:
        numbers.shuffle(records)
    shuffled = longpole.load(run.write(tmp_path, sync_records))
    assert shuffled.path().rows == path.rows
    assert shuffled.slack().rows == trace.slack().rows


@pytest.mark.parametrize(
    ("family", "floor"),
    [
        ("streams", 36),
        ("events", 36),
        ("copies and graphs", 38),
        ("legacy stream", 40),
        ("ranks", 39),
    ],
)
def test_without_records_most_whatifs_are_within_two_percent(traced, family, floor):
    """The floors are as measured. These programs choose streams and events at random, so a wait
    that did not bind leaves no sign of what it was for, and inference cannot be always right."""
    close = []
    for seed in SEEDS:
        program, trace = traced(family, seed, False)
        for scale in random_changes(program, seed):
            whatif = trace.whatif(scale)
            error = whatif.predicted_ns - simulate(program, scale).length * US
            close.append(abs(error) <= 0.02 * whatif.baseline_ns)
    assert len(close) == 40
    assert sum(close) >= floor
