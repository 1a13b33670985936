"""Records programs that play on a stand-in for rocprofiler-sdk (tests/rocm/)."""

import json
import signal
from collections import Counter

import numpy as np
import pytest
from recorded import record
from rocm_programs import command, library, play
from support import problem_codes, tuples

import longpole
from longpole.model.kinds import Kind
from longpole.waits.roles import roles_of

MS = 1_000_000
CODE = b"\x7fELF" + bytes(range(256)) * 40
SOME_CALLS = """
hipMemcpy2D hipDrvMemcpy3D hipMemcpyDtoH_spt hipMemsetD8 hipLaunchByPtr hipFree
hipExtLaunchMultiKernelMultiDevice hipLaunchHostFunc hipEventRecordWithFlags hipCtxSynchronize
hipStreamQuery_spt hipFreeHost hipFreeArray hipFreeAsync hipHostFree hipMallocManaged
hipMallocAsync hipMallocFromPoolAsync hipExtMallocWithFlags hipHostMalloc hipHostAlloc
hipExtHostAlloc hipMemAllocPitch hipGraphAddMemcpyNode hipGetDevice hipEventElapsedTime
hipStreamIsCapturing hipMemGetInfo __hipPushCallConfiguration hsa_memory_copy hsa_queue_create
hsa_amd_memory_async_copy_on_engine hsa_amd_signal_wait_any hsa_signal_group_wait_any_relaxed
hsa_signal_load_relaxed hsa_signal_store_relaxed
"""
NAMED_EDGES = """select e.kind, s.name, t.name, e.evidence from edges e
    join spans s on s.id = e.source join spans t on t.id = e.target"""


def played(parent, *program, status=0, **choices):
    done, folder = play(parent, *program, **choices)
    assert done.returncode == status, done.stderr
    return longpole.load(folder)


def names(trace, kind):
    return [
        n for (n,) in tuples(trace, f"select name from spans where kind = '{kind}' order by start")
    ]


@pytest.mark.parametrize("version", [400, 500, 600, 10000, 10201])
def test_each_version_gives_the_same_recording(version, tmp_path, babeltrace2):
    done, folder = play(tmp_path, "everything", version=version, env={"HSA_XNACK": 1})
    assert (done.returncode, done.stdout, done.stderr) == (3, "finished\n", "")
    trace = longpole.load(folder)
    assert problem_codes(trace.stats()) == {}

    late = "select full_name, track_name, dur, bytes from spans where device is not null"
    assert sorted(tuples(trace, late)) == [
        ("MEMORY_COPY_HOST_TO_DEVICE", "GPU 0 stream 1", 995_000, 1 << 20),
        ("page fault", "GPU 1 paging", 900, 0),
        ("page migration", "GPU 1 paging", 900, 8192),
        ("queue eviction", "GPU 1 paging", 900, 0),
        ("scratch alloc", "GPU 1 scratch memory", 700, 0),
        ("second", "GPU 0 stream 2 (side)", 2 * MS, 0),
        ("unmap from GPU", "GPU 1 paging", 0, 8192),
        ("void axpy<float>(float*, int)", "GPU 0 stream 1", 4 * MS, 0),
    ]
    calls = "Malloc MemcpyAsync LaunchKernel EventRecord EventQuery StreamWaitEvent"
    calls += " ModuleLaunchKernel StreamSynchronize EventQuery"
    assert names(trace, "api") == [f"hip{call}" for call in calls.split()]
    ranges = "select name, track_name, dur // 10000 from spans where kind = 'range' order by start"
    assert tuples(trace, ranges) == [("epoch", "ranges", 701), ("step", "trainer", 701)]
    assert tuples(trace, "select name from instants") == [("done",)]
    assert set(tuples(trace, NAMED_EDGES)) >= {
        ("launch", "hipMemcpyAsync", "MEMORY_COPY_HOST_TO_DEVICE", "recorded"),
        ("launch", "hipLaunchKernel", "axpy", "recorded"),
        ("event", "axpy", "second", "recorded"),
        ("sync", "second", "hipStreamSynchronize", "recorded"),
    }
    assert tuples(trace, "select count(*) from edges where evidence = 'inferred'") == [(0,)]
    queries = """select operation from operations join spans using (correlation)
        where name = 'hipEventQuery' order by spans.start"""
    assert tuples(trace, queries) == [("call",), ("found done",)]

    [code] = (folder / "code-objects").iterdir()
    assert code.read_bytes() == CODE
    [(args,)] = tuples(trace, "select args from args join spans using (id) where name = 'axpy'")
    assert json.loads(args) == {
        "grid": [1024, 2, 1],
        "workgroup": [256, 1, 1],
        "queue": 1,
        "code_object": code.name,
        "lds_bytes": 4096,
        "scratch_bytes": 24,
        "vgprs": 40,
        "accum_vgprs": 4,
        "sgprs": 16,
    }
    listed = babeltrace2(folder)
    assert (listed.returncode, listed.stdout.count(" kernel: ")) == (0, 2)
    assert 'device = 0, name = "AMD Instinct MI300X"' in listed.stdout
    assert 'device = 1, name = "gfx942"' in listed.stdout


@pytest.mark.parametrize(("version", "shown"), [(300, "0.3"), (20000, "2.0")])
def test_an_unknown_version_is_declined(version, shown, tmp_path):
    done, folder = play(tmp_path, "everything", version=version)
    assert (done.returncode, done.stdout) == (3, "finished\n")
    assert f"rocprofiler-sdk {shown} is unknown" in done.stderr
    assert not list(folder.glob("*/gpu*"))


def test_special_and_reused_handles_mean_different_streams(tmp_path):
    trace = played(tmp_path, "streams", version=600)
    kernels = "select name, track, device from spans where kind = 'kernel'"
    places = set(tuples(trace, kernels))
    assert (
        len(places) == len({name for name, _, _ in places}) == len({t for _, t, _ in places}) == 7
    )
    assert [name for name, _, device in places if device == 1] == ["null of GPU 1"]
    assert tuples(trace, "select track_name from spans where name = 'plain HSA'") == [
        ("GPU 0 queue 3",)
    ]
    edges = set(tuples(trace, NAMED_EDGES))
    assert {edge[:3] for edge in edges if edge[3] != "inferred"} >= {
        ("default stream", "null", "own"),
        ("sync", "own", "hipStreamSynchronize_spt"),
        ("sync", "another thread's", "hipDeviceSynchronize"),
        ("sync", "null of GPU 1", "hipDeviceSynchronize"),
        ("launch", "hipMemcpy", "null of GPU 1"),
        ("launch", "hipLaunchKernelExC", "second at A"),
        ("launch", "hsa_signal_store_screlease", "plain HSA"),
    }
    hsa = [name for name in names(trace, "api") if name.startswith("hsa")]
    assert hsa == ["hsa_signal_store_screlease", "hsa_signal_wait_scacquire"]


def test_only_events_that_hold_work_make_edges(tmp_path):
    edges = tuples(played(tmp_path, "events"), NAMED_EDGES)
    assert sorted(edge for edge in edges if edge[0] in ("event", "sync")) == [
        ("event", "graph", "after", "recorded"),
        ("sync", "stopping", "hipEventSynchronize", "recorded"),
    ]


def test_ranks_agree_on_communicators_and_share_code_objects(tmp_path):
    ranks = 'for r in 0 1; do RANK=$r WORLD_SIZE=2 "$@" $r || exit; done'
    env = {"LD_PRELOAD": library("machine")}
    done, folder = record(tmp_path, "sh", "-c", ranks, "sh", *command("collectives"), env=env)
    assert (done.returncode, done.stderr) == (0, "")
    trace = longpole.load(folder)
    served = """select s.name, s.rank, o.event from operations o join tracks t using (track)
        join spans s on s.correlation = o.correlation and s.rank = t.rank
        where o.operation = 'collective' and s.kind = 'kernel'"""
    rows = tuples(trace, served)
    assert Counter(name for name, _, _ in rows) == {
        "ncclDevKernel_world": 4,
        "ncclDevKernel_part": 2,
    }
    # Both are in the first, and each is alone in its part.
    assert len({(name, group) for name, _, group in rows}) == len({row[2] for row in rows}) == 3
    calls = Counter(name for name in names(trace, "api") if name.startswith("nccl"))
    assert (calls["ncclAllReduce"], calls["ncclGroupEnd"], calls["ncclCommCount"]) == (4, 2, 0)
    assert [file.read_bytes() for file in (folder / "code-objects").iterdir()] == [CODE]


def test_work_is_kept_by_when_it_was_launched(tmp_path):
    trace = played(tmp_path, "pausing", version=400)
    assert names(trace, "kernel") == ["launched before", "launched after"]
    flags = "select stream, event from operations where operation = 'stream flags'"
    assert tuples(trace, flags) == [(0, 0), (1, 0)]


def test_a_killed_program_keeps_its_work_and_its_blocking_call(tmp_path):
    done, folder = play(tmp_path, "killed", options=["--flush-every", "5ms"])
    assert done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
    trace = longpole.load(folder)
    assert set(tuples(trace, "select name from spans")) == {
        (name,) for name in ("step", "hipLaunchKernel", "delivered", "hipDeviceSynchronize")
    }
    assert "unclosed_span" in problem_codes(trace.stats())


def test_a_child_records_its_own_work_and_does_not_hang(tmp_path):
    trace = played(tmp_path, "forking", options=["--flush-every", "60s"])
    kernels = """select name, count(*), count(distinct pid) from spans join tracks using (track)
        where kind = 'kernel' group by name order by name"""
    assert tuples(trace, kernels) == [("child's", 1, 1), ("parent's", 2, 1)]


@pytest.mark.parametrize("when_full", ["wait", "drop"])
def test_kept_plus_lost_is_what_the_sdk_gave(when_full, tmp_path):
    options = ["--buffer-size", "4KiB", "--watermark", "100", "--flush-every", "60s"]
    options += ["--when-full", when_full, "--kinds", "kernel"]
    done, folder = play(tmp_path, "many", 300, options=options)
    assert (done.returncode, done.stderr.count("shorter than its version")) == (0, 1)
    stats = longpole.load(folder).stats()
    [lost] = (p["count"] for p in stats["problems"] if p["code"] == "discarded_events")
    assert stats["totals"]["kernels"] + lost == 302
    if when_full == "wait":
        assert (lost, stats["totals"]["kernel_ns"]) == (2, int(done.stdout))
    else:
        assert lost > 200


@pytest.mark.parametrize(
    ("options", "kinds", "some", "none"),
    [
        (
            "--calls hsa_* --calls hipGet*",
            "api copy kernel op range",
            "hipGetLastError",
            "hipStreamC",
        ),
        ("--sources hsa", "api copy kernel op", "hsa_signal_store_screlease", "hip"),
        ("--sources roctx", "range", "step", "hip"),
        ("--kinds kernel,paging", "kernel op", "page migration", "hip"),
        ("--skip hip*Launch*", "api copy kernel op range", "axpy", ("hipLaunch", "hsa", "page")),
    ],
)
def test_recording_less_or_more(options, kinds, some, none, tmp_path):
    trace = played(tmp_path, "everything", status=3, options=options.split())
    spans = tuples(trace, "select kind, name from spans")
    assert {kind for kind, _ in spans} == set(kinds.split())
    assert some in {name for _, name in spans}
    assert not [name for _, name in spans if name.startswith(none)]
    if "kernel" in kinds:
        kernels = "select track_name from spans where name = 'axpy'"
        assert tuples(trace, kernels) == [("GPU 0 stream 1",)]
    if "hsa_*" in options:
        assert names(trace, "api").count("hsa_signal_store_screlease") == 2
        assert ("launch", "hipLaunchKernel", "axpy", "recorded") in tuples(trace, NAMED_EDGES)


def test_the_driver_is_not_asked_for_events_where_that_would_abort(tmp_path):
    env = {"HSA_XNACK": 1, "STAND_IN_HAS_NO_DRIVER": 1}
    trace = played(tmp_path, "everything", status=3, env=env)
    assert names(trace, "op") == ["scratch alloc"]


def test_the_usual_calls_are_those_that_the_wait_rules_know(tmp_path):
    calls = SOME_CALLS.split()
    used = {"name": np.arange(len(calls)), "kind": np.full(len(calls), Kind.API)}
    known = [call for call, role in zip(calls, roles_of(calls, used), strict=True) if role]
    assert names(played(tmp_path, "each_call", *calls), "api") == known


def test_a_code_object_is_copied_from_its_part_of_a_file(tmp_path):
    (tmp_path / "a b.so").write_bytes(b"host code" + CODE + b"more")
    uri = f"file://{tmp_path}/a%20b.so#offset=0x9&size={len(CODE)}"
    done, folder = play(tmp_path, "code_in_a_file", uri)
    assert done.returncode == 0
    assert "file:///nonexistent/a.co was not kept" in done.stderr
    assert [file.read_bytes() for file in (folder / "code-objects").iterdir()] == [CODE]
    assert names(longpole.load(folder), "kernel") == ["kept", "not kept"]


def test_a_range_is_recorded_once_however_it_is_heard_of(tmp_path):
    done, folder = play(tmp_path, "linked_roctx")
    assert (done.returncode, done.stdout) == (0, "0 1\n1 0\n")
    ranges = tuples(longpole.load(folder), "select name, depth from spans order by start")
    assert ranges == [("linked", 0), ("looked up", 1)]
