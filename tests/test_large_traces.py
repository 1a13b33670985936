"""With its buffers made tiny, Longpole gives the answers that it gives when everything fits."""

import errno
import json
import os
import random
import resource

import kineto
import pytest
from rough_recordings import Rough
from simulator import EVERYTHING, random_program, simulate
from support import assert_path_covers, by_name, run, tuples

import longpole
from longpole.model import memory
from longpole.store import draining, intake
from longpole.waits import link, packed


def answers(trace):
    return [
        trace.stats().to_dict(),
        trace.stats(by="top-down").rows,
        trace.path().to_dict(),
        trace.path(within="load_*:9", include_gpu=True).to_dict(),
        trace.whatif({"gemm_*": 0.5, "log_*": 3}).predicted_ns,
        trace.why("norm_*:70").to_dict(),
        tuples(trace, "FROM spans JOIN slack USING (id) ORDER BY id"),
        tuples(trace, "FROM edges ORDER BY ALL"),
    ]


@pytest.mark.parametrize("ranks", [1, 2])
def test_spilling_and_partitions_change_no_answer(tmp_path, monkeypatch, ranks):
    run = simulate(random_program(0, EVERYTHING, legacy=True, ranks=ranks, length=2000))
    for records in run.records:
        random.Random(0).shuffle(records)
    folder = run.write(tmp_path / "run")
    expected = answers(longpole.load(folder))

    monkeypatch.setattr(intake, "BLOCK_ROWS", 50)
    monkeypatch.setattr(draining, "ROW_GROUP_ROWS", 150)
    monkeypatch.setattr(link, "LOOKAHEAD_ROWS", 512)
    monkeypatch.setattr(link, "WORKERS", 4)
    trace = longpole.import_trace(folder, store=tmp_path / "store")
    assert len(list(trace.store_path.glob("spans/*/*.parquet"))) > 6
    assert answers(trace) == expected


def test_begins_and_ends_pair_across_spills(load_records, monkeypatch):
    monkeypatch.setattr(intake, "BLOCK_ROWS", 50)
    events = [
        {"ph": phase, "name": "tick", "ts": 1 + n + (phase == "E")}
        for n in range(2000)
        for phase in "BE"
    ]
    trace = load_records(events)
    assert tuples(trace, "SELECT dur, depth, count(*) FROM spans GROUP BY ALL") == [(1000, 0, 2000)]


@pytest.mark.parametrize("host_rows_between", [20, 2000])
def test_work_that_runs_far_behind_its_launch_is_still_linked(
    load_records, monkeypatch, host_rows_between
):
    monkeypatch.setattr(link, "LOOKAHEAD_ROWS", 512)
    trace = load_records(
        [
            kineto.call("cudaLaunchKernel", 0, 5, 1),
            kineto.span("backward", 5, 5),
            kineto.call("cudaLaunchKernel", 5, 5, 2),
            *(kineto.span("op", 10 + n, 1, "cpu_op") for n in range(host_rows_between)),
            kineto.call("cudaDeviceSynchronize", 2010, 7005, 3),
            kineto.kernel("long", 10, 5000, 1),
            kineto.kernel("queued", 5011, 4000, 2),
        ]
    )
    path = assert_path_covers(trace)
    assert (by_name(path)["queued"], path.problems) == (4_000_000, [])
    assert by_name(trace.stats(by="flat"), "gpu_ns")["backward"] == 4_000_000
    assert trace.whatif({"queued": 0.5}).saving_ns == 2_000_000


@pytest.mark.parametrize("spacing", [1, 1 << 9, 1 << 17, (1 << 40) + 1])
def test_work_finds_its_call_among_many_threads_whatever_the_ids(
    load_records, monkeypatch, spacing
):
    monkeypatch.setattr(link, "LOOKAHEAD_ROWS", 2048)
    choose, records, expected = random.Random(spacing), [], []
    for turn in range(12):
        # Each round uses the same ids again, in another order.
        for thread, number in enumerate(choose.sample(range(1, 101), 100)):
            start, lag = 1000 * turn + choose.randrange(300), choose.randrange(310, 600)
            name, kernel = f"call_{turn}_{thread}", f"kernel_{turn}_{thread}"
            records += [
                kineto.call(name, start, choose.randrange(1, 300), number * spacing, tid=thread),
                kineto.kernel(kernel, start + lag, 50, number * spacing, stream=thread),
            ]
            expected.append((name, kernel))
    query = """SELECT s.name, t.name FROM edges e JOIN spans s ON s.id = e.source
        JOIN spans t ON t.id = e.target WHERE e.kind = 'launch'"""
    assert sorted(tuples(load_records(records), query)) == sorted(expected)


def test_a_full_disk_stops_linking_and_loses_nothing(tmp_path, monkeypatch):
    path = kineto.write(tmp_path / "trace.json", kineto.steps(3000))
    monkeypatch.setattr(link, "WORKERS", 2)
    monkeypatch.setattr(link, "_POINTS_HELD", 1 << 13)
    monkeypatch.setattr(packed, "LEAST_ROWS", 1)

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(packed.Packer, "keep", refuse)
        with pytest.raises(longpole.LongpoleError, match="No space left"):
            longpole.load(path).path()
    assert by_name(longpole.load(path).path())["second"] == 3000 * 480_000


@pytest.mark.parametrize("is_large", [False, True])
def test_only_a_trace_that_crowds_the_memory_leaves_the_cache(tmp_path, monkeypatch, is_large):
    source, advised = Rough(0).write(tmp_path / "run"), []
    size = (source / "channel0_0").stat().st_size
    monkeypatch.setattr(memory, "of_the_machine", lambda: size * (1 if is_large else 10))
    monkeypatch.setattr(os, "posix_fadvise", lambda _, *advice: advised.append(advice))
    longpole.import_trace(source, store=tmp_path / "store")
    assert set(advised) == ({(0, size, os.POSIX_FADV_DONTNEED)} if is_large else set())


def test_more_ranks_than_the_soft_limit_on_open_files(tmp_path):
    for rank in range(40):
        kineto.write(tmp_path / f"{rank}.json", kineto.steps(1), distributedInfo={"rank": rank})
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    done = run(
        "stats",
        tmp_path,
        "--json",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, hard)),
    )
    assert json.loads(done.stdout)["totals"]["ranks"] == 40
