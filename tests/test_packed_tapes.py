"""A long trace's graph takes its times from the facts. Here small ones are made to."""

import shutil

import kineto
import pyarrow.parquet as pq
import pytest
from mpi_traces import random_program, simulate
from rough_recordings import Rough
from support import ROOT, run_here, tuples

import longpole
from longpole.store import draining
from longpole.waits import link, packed

FIXTURES = ROOT / "tests" / "fixtures"
RECORDINGS = FIXTURES / "recordings" / "h100"
GPT2 = ROOT / "examples" / "gpt2-recording"


def stored(source, folder):
    assert run_here("import", source, "-o", folder).returncode == 0
    return folder


def pack(monkeypatch):
    """Several blocks, each of which reaches over several files."""
    monkeypatch.setattr(packed, "LEAST_ROWS", 1)
    monkeypatch.setattr(link, "_POINTS_HELD", 1 << 10)
    monkeypatch.setattr(link, "_LEAST_BLOCK_POINTS", 4097)
    monkeypatch.setattr(draining, "ROW_GROUP_ROWS", 500)


def answers(store):
    trace = longpole.load(store)
    queries = ("SELECT * FROM edges", "SELECT * FROM slack")
    results = [*map(trace.sql, queries), trace.path(), trace.whatif({"host": 0.5}), trace.report()]
    return [result.to_json() for result in results]


def assert_packing_changes_nothing(source, folder, monkeypatch):
    pack(monkeypatch)
    store = stored(source, folder / "store")
    with_rows = answers(store)
    assert sum(file.stat().st_size for file in store.glob("derived/graph-*/packed-*")) > 0
    assert sum(file.stat().st_size for file in store.glob("derived/graph-*/tape-*")) == 0
    shutil.rmtree(store / "derived")
    monkeypatch.setattr(packed, "LEAST_ROWS", 1 << 40)
    assert answers(store) == with_rows


@pytest.mark.parametrize("source", [GPT2, RECORDINGS / "mpi-cuda-loop", RECORDINGS / "jax"])
def test_packing_changes_no_answer_on_recordings(source, tmp_path, monkeypatch):
    assert_packing_changes_nothing(source, tmp_path, monkeypatch)


@pytest.mark.parametrize("seed", range(2))
def test_packing_changes_no_answer_on_ranks_whose_clocks_drift(seed, tmp_path, monkeypatch):
    clocks = {1: (9_000_000, 200), 2: (-4_000_000, -150)}
    source = simulate(random_program(seed)).write(tmp_path, clocks)
    assert_packing_changes_nothing(source, tmp_path, monkeypatch)


def answers_of_a_rough_one(store):
    trace = longpole.load(store)
    scales = [
        {"kernel_1": 0.3},
        {"cudaGetDevice": 2, "range_2": 0.5},
        {"host": 0.5},
        {"kernel_*": 2, "launch delay": 0.2},
    ]
    results = [
        trace.sql("FROM edges ORDER BY ALL"),
        trace.sql("FROM slack ORDER BY id"),
        trace.path(),
        trace.path(within="range_1:3", include_gpu=True),
        trace.whatif({"kernel_*": 3}, within="range_1:5"),
        *map(trace.whatif, scales),
        trace.report(),
        trace.stats(by="top-down"),
    ]
    return [result.to_dict() for result in results]


@pytest.mark.parametrize("seed", range(12))
def test_calls_that_run_ahead_of_the_gpu_change_no_answer(seed, tmp_path, monkeypatch):
    store = stored(Rough(seed).write(tmp_path / "run"), tmp_path / "store")
    in_order_of_time = answers_of_a_rough_one(store)
    shutil.rmtree(store / "derived")
    monkeypatch.setattr(packed, "LEAST_ROWS", 1)
    monkeypatch.setattr(link, "_POINTS_HELD", 1 << 13)
    assert answers_of_a_rough_one(store) == in_order_of_time
    assert sum(file.stat().st_size for file in store.glob("derived/graph-*/tape-*")) == 0


def test_calls_do_not_run_ahead_of_the_rows_that_are_read(load_records, monkeypatch):
    """The GPU's other work would fill the lookahead long before the calls fill a page."""
    monkeypatch.setattr(packed, "LEAST_ROWS", 1)
    monkeypatch.setattr(link, "LOOKAHEAD_ROWS", 1 << 14)
    calls = range(1, 601)
    trace = load_records(
        [
            *(kineto.call("vendorCall", 70 * n, 30, n) for n in calls),
            *(kineto.kernel("own", 70 * n + 60, 1, n, stream=8) for n in (300, 600)),
            *(kineto.kernel("other", 70 + n, 0.5, 0) for n in range(70 * len(calls))),
        ]
    )
    assert tuples(trace, "SELECT count(*) FROM edges WHERE kind = 'launch'") == [(2,)]


@pytest.mark.parametrize("seed", range(12))
def test_a_walk_in_parts_finds_the_same_path(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(link, "_POINTS_HELD", 256)
    store = stored(Rough(seed).write(tmp_path / "run"), tmp_path / "store")

    def walked(walkers):
        monkeypatch.setattr(packed, "_MOST_WALKERS", walkers)
        trace = longpole.load(store)
        return [trace.path().to_dict(), trace.report().to_dict()]

    assert walked(4) == walked(1)


def test_facts_that_differ_from_the_graphs_are_refused(tmp_path, monkeypatch):
    pack(monkeypatch)
    store = stored(GPT2, tmp_path / "store")
    assert run_here("path", store).returncode == 0
    for file in store.glob("spans/*/gpu*.parquet"):
        table = pq.read_table(file)
        place = table.schema.get_field_index("dur")
        pq.write_table(table.set_column(place, "dur", [table["dur"].to_numpy() + 1]), file)
    refused = run_here("whatif", store, "--scale", "host=0.5")
    assert refused.returncode == 2
    assert "damaged" in refused.stderr


def test_a_damaged_block_is_refused(tmp_path, monkeypatch):
    pack(monkeypatch)
    store = stored(GPT2, tmp_path / "store")
    assert run_here("path", store).returncode == 0
    (file,) = store.glob("derived/graph-*/packed-0")
    whole = file.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:200] + bytes(50) + whole[250:], b"\xff" * 99):
        file.write_bytes(damaged)
        refused = run_here("whatif", store, "--scale", "host=0.5")
        assert refused.returncode == 2
        assert "damaged" in refused.stderr
