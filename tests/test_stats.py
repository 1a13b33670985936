"""Counts, self time, percentiles and call paths."""

import kineto
import numpy as np
import pytest
from kineto import call, kernel, span
from support import US, by_name

import longpole


@pytest.mark.parametrize(
    "draw",
    [
        lambda numbers: numbers.lognormal(10, 2, 3000),
        lambda numbers: numbers.uniform(1, 300, 3000),
        lambda numbers: np.append(numbers.normal(1e4, 100, 2950), numbers.normal(1e8, 1e6, 51)),
        lambda numbers: numbers.uniform(1e3, 1e6, 7),
        lambda _: np.array([123_457]),
    ],
    ids=["wide", "tiny", "two peaks", "few", "one"],
)
def test_percentiles_are_within_one_percent(load_records, draw):
    durations = draw(np.random.default_rng(0)).astype(np.int64)
    records = [
        kernel("k", n * 2e5, ns / US, 0, stream=n % 3) for n, ns in enumerate(durations.tolist())
    ]
    trace = load_records(records)
    for grouping in ("name", "kind", "device"):
        [row] = trace.stats(by=grouping).rows
        assert (row["min_ns"], row["max_ns"]) == (durations.min(), durations.max())
        assert (row["count"], row["total_ns"]) == (len(durations), durations.sum())
        for percent in (50, 90, 99):
            exact = np.percentile(durations, percent, method="inverted_cdf")
            assert row[f"p{percent}_ns"] == pytest.approx(exact, rel=0.01)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Two ranges call one operator, whose kernels run after both have ended."""
    records = [
        span("forward", 0, 100),
        span("aten::mm", 10, 30, "cpu_op"),
        call("cudaLaunchKernel", 20, 5, 1),
        span("backward", 100, 200),
        span("aten::mm", 110, 100, "cpu_op"),
        span("aten::mm", 120, 40, "cpu_op"),
        call("cudaLaunchKernel", 130, 5, 2),
        call("cudaMemcpyAsync", 250, 5, 3),
        kernel("gemm", 400, 1000, 1),
        kernel("gemm", 400, 2000, 2, device=1),
        kernel("Memcpy HtoD (Pinned -> Device)", 1200, 500, 3, 8, "gpu_memcpy", bytes=10**6),
    ]
    return longpole.load(kineto.write(tmp_path_factory.mktemp("stats") / "run.json", records))


def paths(result, column):
    """Each row's value in microseconds, by the names that lead to it."""
    names = []
    for row in result.rows:
        above = () if row["parent"] is None else names[row["parent"]]
        names.append((*above, row["name"]))
    return {" > ".join(n): row[column] / US for n, row in zip(names, result.rows, strict=True)}


def test_totals(trace):
    expected = {"spans": 11, "events": 11, "ranks": 1, "extent_ns": 2400 * US, "kernels": 2,
                "kernel_ns": 3000 * US, "gpu_busy_ns": 3300 * US}  # fmt: skip
    assert {key: trace.stats().totals[key] for key in expected} == expected


def test_self_time_leaves_out_what_runs_inside(trace):
    own = by_name(trace.stats(), "self_ns")
    assert [own[name] / US for name in ("forward", "backward", "aten::mm")] == [70, 95, 120]


@pytest.mark.parametrize("seed", range(6))
def test_each_moment_is_the_own_time_of_the_span_that_started_last(load_records, seed):
    """However the spans cross. Of two that start together, the shorter is the inner."""
    numbers = np.random.default_rng(seed)
    starts, lengths = numbers.integers(1, 3000, 600), numbers.geometric(0.3 ** (1 + seed % 3), 600)
    spans = sorted({(int(start), -int(dur)) for start, dur in zip(starts, lengths, strict=True)})
    owner = np.full(10_000, -1)
    for number, (start, less) in enumerate(spans):
        owner[start : start - less] = number % 20
    trace = load_records(
        [span(f"s{n % 20}", start, -less) for n, (start, less) in enumerate(spans)]
    )
    assert by_name(trace.stats(), "self_ns") == {
        f"s{n}": (owner == n).sum() * US for n in range(20)
    }


def test_groupings_share_out_the_same_time(trace):
    tracks = by_name(trace.stats(by="track", kind="kernel"), "total_ns")
    assert tracks == {"GPU 0 stream 7": 1000 * US, "GPU 1 stream 7": 2000 * US}
    assert sum(row["total_ns"] for row in trace.stats(by="device").rows) == 3500 * US
    assert by_name(trace.stats(by="kind"), "count")["op"] == 3


def test_copies_have_bytes_and_bandwidth(trace):
    [copy] = trace.stats().copies
    assert (copy["bytes"], copy["bytes_per_s"]) == (10**6, 2 * 10**9)
    assert "2.00 GB/s" in trace.stats().to_text()


def test_top_down_charges_gpu_time_to_what_launched_it(trace):
    gpu = paths(trace.stats(by="top-down"), "gpu_ns")
    assert (gpu["forward"], gpu["backward"], gpu["backward > aten::mm"]) == (1000, 2500, 2000)
    assert gpu["forward > aten::mm > cudaLaunchKernel > gemm"] == 1000


def test_bottom_up_splits_own_time_among_callers(trace):
    own = paths(trace.stats(by="bottom-up"), "self_ns")
    callers = ("forward", "backward", "aten::mm")
    assert [own[f"aten::mm > {caller}"] for caller in callers] == [25, 60, 35]
    assert own["gemm > cudaLaunchKernel > aten::mm > forward"] == 1000


def test_flat_counts_recursive_time_once(trace):
    [row] = trace.stats(by="flat", kind="op").rows
    assert (row["count"], row["total_ns"], row["gpu_ns"]) == (3, 130 * US, 3000 * US)


def test_top_down_of_a_kind_finds_it_beneath_other_kinds(trace):
    gpu = paths(trace.stats(by="top-down", kind="op"), "gpu_ns")
    assert gpu["aten::mm"] == 3000
    assert "forward" not in gpu


def test_kernel_names_are_demangled_and_shortened_with_the_full_name_kept(load_records):
    trace = load_records([kernel("_ZN4math5scaleIfEEvPT_i", 0, 10, 1)])
    [row] = trace.stats().rows
    assert row["full_name"] == "void math::scale<float>(float*, int)"
    assert "scale" in row["name"]
    assert "void" not in row["name"]
    for name in (row["name"], row["full_name"], "_ZN4math5scaleIfEEvPT_i", "*scale*"):
        assert trace.whatif({name: 0.5}).saving_ns == 5 * US


def test_a_range_is_not_charged_to_the_python_frame_that_opened_it(load_records):
    records = [
        span("main", 0, 1000, "python_function"),
        span("__enter__", 10, 20, "python_function"),
    ]
    records += [
        span("forward", 20, 900),
        call("cudaLaunchKernel", 100, 5, 1),
        kernel("k", 110, 50, 1),
    ]
    rows = load_records(records).stats(by="top-down").rows
    found = {row["name"]: (row["depth"], row["gpu_ns"]) for row in rows}
    assert found["forward"] == (1, 50 * US)
    assert found["__enter__"] == (1, 0)
