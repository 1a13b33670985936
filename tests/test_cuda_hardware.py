"""What a real GPU makes of tests/cuda/features.cu: kept from an H100, and live if there is one."""

import json
import shutil
import signal
import subprocess

import pytest
from recorded import record
from support import FIXTURES, MS, ROOT, by_name, problem_codes, tuples

import longpole

KEPT = FIXTURES / "recordings" / "cuda"
MIB = 1 << 20


@pytest.fixture(scope="module")
def live_program(tmp_path_factory):
    if not (shutil.which("nvcc") and shutil.which("nvidia-smi")):
        pytest.skip("needs an NVIDIA GPU and nvcc")
    program = tmp_path_factory.mktemp("cuda") / "features"
    source = ROOT / "tests" / "cuda" / "features.cu"
    subprocess.run(["nvcc", "-O2", "-arch=native", source, "-o", program, "-lcuda"], check=True)
    return program


@pytest.fixture(scope="module", params=["cupti-12", "cupti-13", "live"])
def folder(request, tmp_path_factory):
    if request.param != "live":
        return KEPT / request.param
    program = request.getfixturevalue("live_program")
    done, recording = record(tmp_path_factory.mktemp("live"), program)
    assert done.returncode == 0, done.stderr
    return recording


@pytest.fixture(scope="module")
def trace(folder):
    return longpole.load(folder)


def edges_in(trace, name):
    """Those between kernels of different streams."""
    return set(
        tuples(
            trace,
            f"""SELECT s.name, t.name, e.kind, e.evidence
                FROM spans r, edges e
                JOIN spans s ON s.id = e.source JOIN spans t ON t.id = e.target
                WHERE r.name = '{name}' AND s.kind = 'kernel' AND t.kind = 'kernel'
                  AND s.track != t.track AND s.start >= r.start AND t.start < r.start + r.dur""",
        )
    )


def test_every_kernel_is_there_once_and_babeltrace2_agrees(trace, folder, babeltrace2):
    counts = by_name(trace.stats(kind="kernel"), "count")
    assert counts == {"first": 7, "second": 6, "beside": 5, "last": 5, "increment": 1}
    assert babeltrace2(folder).stdout.count(") kernel: ") == 24
    assert problem_codes(trace.stats()) == {}


def test_copies_are_named_by_their_memory(trace):
    query = "SELECT name, bytes FROM spans WHERE kind IN ('copy', 'fill') ORDER BY start LIMIT 4"
    assert tuples(trace, query) == [
        ("Memset (Device)", MIB),
        ("Memcpy DtoH (Device -> Pageable)", MIB),
        ("Memcpy HtoD (Pinned -> Device)", MIB),
        ("Memcpy DtoD (Device -> Device)", MIB // 2),
    ]


@pytest.mark.parametrize(
    ("name", "kind", "evidence"),
    [
        ("events", "event", "recorded"),
        ("graph", "graph", "recorded"),
        ("nested graph", "graph", "inferred"),
    ],
)
def test_a_fork_and_its_join_are_edges(trace, name, kind, evidence):
    assert edges_in(trace, name) == {
        ("first", "beside", kind, evidence),
        ("beside", "last", kind, evidence),
    }
    path = by_name(trace.path(within=name))
    assert "second" not in path and path["beside"] == pytest.approx(3 * MS, rel=0.02)
    # The branch that did not bind is known too: at 4 ms it outlasts the other by 1 ms.
    assert trace.whatif({"second": 4}, within=name).saving_ns == pytest.approx(-MS, rel=0.05)


def test_only_blocking_streams_take_turns_with_the_legacy_stream(trace):
    assert edges_in(trace, "default streams") == {
        ("first", "second", "default stream", "implied"),
        ("second", "last", "default stream", "implied"),
    }


def test_polling_is_a_recorded_wait(trace):
    path = trace.path(within="polling")
    assert path.inferred_ns == 0
    assert by_name(path)["first"] + by_name(path)["second"] > 0.9 * path.length_ns


def test_a_driver_launch_has_its_shape(trace):
    [(args,)] = tuples(
        trace,
        """SELECT args FROM spans k JOIN args USING (id), spans c
           WHERE k.kind = 'kernel' AND c.name = 'cuLaunchKernel'
             AND c.correlation = k.correlation""",
    )
    shape = json.loads(args)
    assert (shape["grid"], shape["block"], shape["shared_bytes"]) == ([2, 3, 4], [32, 2, 1], 512)


def test_unified_memory_moves_there_and_back(trace):
    query = "SELECT name, sum(bytes) FROM spans WHERE name LIKE 'page migration%' GROUP BY name"
    assert dict(tuples(trace, query)) == {"page migration HtoD": MIB, "page migration DtoH": MIB}


def test_the_clocks_are_noted(trace):
    clocks = dict(
        tuples(trace, "SELECT name, min(value) FROM counters WHERE unit = 'MHz' GROUP BY name")
    )
    assert clocks["SM clock"] > 100 and clocks["memory clock"] > 100


@pytest.mark.parametrize("source", ["kept", "live"])
def test_a_killed_program_shows_where_it_hung(source, request, tmp_path, babeltrace2):
    folder = KEPT / "hang"
    if source == "live":
        done, folder = record(tmp_path, request.getfixturevalue("live_program"), "hang")
        assert done.returncode == -signal.SIGKILL
    trace = longpole.load(folder)
    stats = trace.stats()
    assert stats.totals["kernels"] == 24
    assert problem_codes(stats) == {"unclosed_span": 2, "undelivered_gpu_records": 1}
    times = by_name(trace.path(within="hang"))
    assert 400 * MS < sum(times.values()) < 600 * MS
    last = "SELECT name FROM spans WHERE kind = 'api' ORDER BY start DESC LIMIT 1"
    assert tuples(trace, last) == [("cudaDeviceSynchronize",)]
    assert babeltrace2(folder).stdout.count(") open: ") == 2
