"""The CUDA source, through `longpole record`, on the stand-in driver and CUPTI of tests/cuda/."""

import json
import signal

import pytest
from cuda_programs import (
    CUPTI_VERSIONS,
    SOURCES,
    cuda_program,
    cupti,
    linked_to,
    record_cuda,
    scenes,
)
from recorded import record
from recordings import counted, load_checked, problems, processes_in
from support import MS, by_name, tuples

import longpole

GPU_WORK = "(SELECT * FROM spans WHERE kind IN ('kernel', 'copy', 'fill'))"
CALLS = "(SELECT * FROM spans WHERE kind = 'api')"


def play(parent, *scene, options=(), **choices):
    options = ["--sources", "cuda,markers", *options]
    return record_cuda(parent, scenes(), *scene, options=options, **choices)


def trace_of(parent, *scene, **choices):
    done, folder = play(parent, *scene, **choices)
    assert (done.returncode, done.stderr) == (0, "")
    return longpole.load(folder)


def edges(trace, *kinds):
    """Those of these kinds. Only a wait between threads may be inferred."""
    assert tuples(trace, "FROM edges WHERE evidence = 'inferred' AND kind != 'wake up'") == []
    query = """SELECT a.name, b.name, e.kind FROM edges e
               JOIN spans a ON a.id = source JOIN spans b ON b.id = target"""
    return {(source, target) for source, target, kind in tuples(trace, query) if kind in kinds}


@pytest.mark.parametrize("major", CUPTI_VERSIONS)
def test_calls_and_their_work(tmp_path, babeltrace2, major):
    versions = {
        "STAND_IN_CUPTI_VERSION": CUPTI_VERSIONS[major],
        "STAND_IN_DRIVER_VERSION": 1000 * major,
    }
    done, folder = play(tmp_path, "calls", env=versions)
    assert (done.returncode, done.stdout, done.stderr) == (3, "finished\n", "")
    trace = load_checked(babeltrace2, folder)
    assert problems(trace) == {}
    # The runtime's own calls of the driver are not second calls.
    assert counted(trace, CALLS) == {
        "cudaStreamCreateWithFlags": 2,
        "cudaStreamCreate": 1,
        "cudaMalloc": 1,
        "cudaMemsetAsync": 1,
        "cudaMemcpyAsync": 2,
        "cudaLaunchKernel": 2,
        "cuLaunchKernel": 1,
        "cudaStreamSynchronize": 1,
        "cuStreamSynchronize": 1,
    }
    query = f"""SELECT c.name, w.full_name, w.dur, w.bytes, w.start > c.start FROM {GPU_WORK} w
                JOIN {CALLS} c USING (correlation) ORDER BY w.start"""
    assert tuples(trace, query) == [
        ("cudaMemsetAsync", "Memset (Device)", 4096, 4096, True),
        ("cudaMemcpyAsync", "Memcpy HtoD (Pinned -> Device)", 1 << 20, 1 << 20, True),
        ("cudaLaunchKernel", "void axpy<float>(float*, int)", 2 * MS, 0, True),
        ("cuLaunchKernel", "direct", MS, 0, True),
        ("cudaMemcpyAsync", "Memcpy DtoH (Device -> Pinned)", 512, 512, True),
    ]
    [(args,)] = tuples(trace, "SELECT args FROM args JOIN spans USING (id) WHERE name = 'direct'")
    shape = {"grid": [2, 3, 4], "block": [32, 2, 1], "registers": 16, "shared_bytes": 0}
    assert json.loads(args) == shape
    assert edges(trace, "sync") >= {("Memcpy DtoH (Device -> Pinned)", "cudaStreamSynchronize")}


def test_calls_and_kinds_are_chosen(tmp_path):
    options = ["--calls", "cudaGetDevice", "--skip", "*Stream*", "--kinds", "api,copy"]
    _, folder = play(tmp_path, "calls", options=options)
    assert set(counted(longpole.load(folder))) == {
        *("cudaGetDevice", "cudaMalloc", "cudaMemsetAsync", "cudaMemcpyAsync"),
        *("cudaLaunchKernel", "cuLaunchKernel"),
        *("Memcpy HtoD (Pinned -> Device)", "Memcpy DtoH (Device -> Pinned)"),
    }


def test_events_join_streams(tmp_path):
    trace = trace_of(tmp_path, "events")
    assert edges(trace, "event") == {("first", "beside"), ("beside", "last")}
    assert edges(trace, "sync") == {("last", "cudaEventSynchronize")}


def test_a_captured_graph_gives_its_edges_and_no_waits(tmp_path):
    trace = trace_of(tmp_path, "graph")
    assert counted(trace, GPU_WORK) == dict.fromkeys(("first", "second", "beside", "last"), 2)
    assert edges(trace, "graph") == {("first", "beside"), ("beside", "last")}
    assert edges(trace, "event") == set()
    stated = (
        f"SELECT name FROM operations JOIN {CALLS} USING (correlation) WHERE operation = 'call'"
    )
    assert counted(trace, f"({stated})") == {
        "cudaGraphLaunch": 2, "cudaEventRecord": 1, "cudaEventSynchronize": 1
    }  # fmt: skip
    assert "second" not in by_name(trace.path())


def test_each_stream_has_its_flags(tmp_path):
    trace = trace_of(tmp_path, "default_streams")
    query = f"""SELECT DISTINCT name, o.event FROM {GPU_WORK} JOIN tracks t USING (track)
                LEFT JOIN operations o ON o.stream = t.stream AND operation = 'stream flags'"""
    assert dict(tuples(trace, query)) == {
        "beside": 0, "legacy": 0, "blocking": 1, "own": 1, "compiled for its own": 1
    }  # fmt: skip
    turns = {("blocking", "legacy"), ("legacy", "own"), ("own", "legacy")}
    between = edges(trace, "default stream")
    assert between >= turns | {("legacy", "compiled for its own")}
    assert not any("beside" in edge for edge in between)


def test_only_a_query_that_finds_its_work_done_has_waited(tmp_path):
    trace = trace_of(tmp_path, "polling")
    query = f"SELECT name, operation FROM operations JOIN {CALLS} USING (correlation)"
    assert sorted(tuples(trace, f"{query} WHERE name LIKE '%Query'")) == [
        ("cudaEventQuery", "found done"),
        ("cudaStreamQuery", "found done"),
    ]


def test_two_gpus_and_a_reset(tmp_path):
    trace = trace_of(tmp_path, "two_gpus")
    query = f"SELECT name, device, count(*) FROM {GPU_WORK} GROUP BY ALL ORDER BY name"
    assert tuples(trace, query) == [("after reset", 1, 1), ("on 0", 0, 3), ("on 1", 1, 3)]
    assert edges(trace, "sync") == {
        (name, "cudaDeviceSynchronize") for name in ("on 0", "on 1", "after reset")
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_late_and_scattered_records_are_all_kept_in_order(tmp_path, babeltrace2, seed):
    done, folder = play(
        tmp_path, "threads", 1500, env={"STAND_IN_SEED": seed}, options=["--flush-every", "3ms"]
    )
    assert (done.returncode, done.stderr) == (0, "")
    trace = load_checked(babeltrace2, folder)
    launched = f"(SELECT w.name FROM {GPU_WORK} w JOIN {CALLS} USING (correlation))"
    assert counted(trace, launched) == dict.fromkeys("abc", 1500)
    assert problems(trace) == {}


def test_kept_and_dropped_add_up(tmp_path):
    trace = trace_of(tmp_path, "threads", 700, env={"STAND_IN_DROP_EVERY": 8})
    assert counted(trace, GPU_WORK).total() == 2100 - 262
    assert problems(trace)["discarded_events"] == 262


def test_work_that_has_not_finished_at_exit_is_counted(tmp_path):
    trace = trace_of(tmp_path, "unfinished")
    assert counted(trace, GPU_WORK) == {"finished": 5}
    assert problems(trace)["discarded_events"] == 3


@pytest.mark.parametrize("how", [(), ("cudaProfilerStart",)])
def test_work_is_kept_if_it_was_launched_while_recording(tmp_path, how):
    trace = trace_of(tmp_path, "pauses", *how, options=["--paused"])
    assert counted(trace, GPU_WORK) == {"slow": 1, "kept": 6}
    assert counted(trace, CALLS)["cudaLaunchKernel"] == 7


def test_what_was_delivered_survives_sigkill(tmp_path, babeltrace2):
    done, folder = play(tmp_path, "killed")
    assert done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
    trace = load_checked(babeltrace2, folder)
    assert counted(trace, GPU_WORK) == {"delivered": 50}
    assert counted(trace, CALLS) == {"cudaLaunchKernel": 51, "cudaDeviceSynchronize": 2}
    assert {"undelivered_gpu_records", "unclosed_span"} <= set(problems(trace))


def test_a_forked_child_leaves_its_parents_records_alone(tmp_path):
    done, folder = play(tmp_path, "forks")
    assert (done.returncode, done.stderr, len(processes_in(folder))) == (0, "", 2)
    trace = longpole.load(folder)
    assert counted(trace, GPU_WORK) == {"before": 3, "after": 2}
    assert counted(trace)["child"] == 1


@pytest.mark.parametrize(
    ("version", "driver", "cause"),
    [
        (140000, 14000, "only 12 and 13"),
        (17, 13000, "only 12 and 13"),
        (130001, 12080, "later than"),
    ],
)
def test_a_cupti_that_does_not_fit_is_declined(tmp_path, version, driver, cause):
    env = {"STAND_IN_CUPTI_VERSION": version, "STAND_IN_DRIVER_VERSION": driver}
    done, folder = play(tmp_path, "calls", env=env | {"LD_PRELOAD": cupti()})
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (3, "finished\n")
    assert "CUDA is not recorded" in line and cause in line
    trace = longpole.load(folder)
    assert (counted(trace), problems(trace)) == ({"step": 1}, {"source_unavailable": 1})


def test_without_cupti_the_rest_is_recorded(tmp_path):
    # No CUPTI fits a driver of CUDA 11, wherever this machine has one.
    hidden = ("env", "-u", "LONGPOLE_CUPTI", "STAND_IN_DRIVER_VERSION=11080")
    done, folder = record(
        tmp_path, *hidden, scenes(), "calls", options=["--sources", "cuda,markers"]
    )
    [line] = done.stderr.splitlines()
    assert done.returncode == 3 and "no libcupti" in line and "LONGPOLE_CUPTI" in line
    assert counted(longpole.load(folder)) == {"step": 1}


@pytest.mark.parametrize(("scene", "kept"), [("profile", {}), ("profile_later", {"before": 3})])
def test_the_programs_own_profiler_comes_first(tmp_path, scene, kept):
    profiler = cuda_program(
        SOURCES / "stand_in_profiler.c", "-shared", "-fPIC", *linked_to(cupti())
    )
    done, folder = play(tmp_path, scene, profiler)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (0, "status 0, 4 kernels\n")
    assert "a profiler of its own" in line
    trace = longpole.load(folder)
    assert counted(trace, GPU_WORK) == kept
    assert counted(trace)["profiled"] == problems(trace)["stepped_aside"] == 1
