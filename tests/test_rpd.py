"""What the records of rocmProfileData's files become."""

import json

import pytest
from nsight_files import ask, unpacked
from rpd_files import BOOT, Rpd
from support import MS, US, assert_path_covers, problem_codes, tuples

import longpole

EDGES = """SELECT s.name, t.name, evidence FROM edges e JOIN spans s ON s.id = source
    JOIN spans t ON t.id = target WHERE e.kind = '{}' ORDER BY ALL"""


@pytest.fixture
def load(tmp_path):
    return lambda rpd: longpole.load(rpd.write(tmp_path / "trace.rpd"))


@pytest.mark.parametrize("name", ["rpd/matmul/matmul_result.rpd", "rpd/raptor/mytrace.rpd.gz"])
def test_samples_agree_with_their_own_views(samples, tmp_path, name):
    trace, plain = longpole.load(samples / name), unpacked(samples / name, tmp_path)
    expected = json.loads((samples / "expected.json").read_text())[name]["totals"]
    assert trace.stats().totals.items() >= expected.items()
    assert not trace.stats().problems
    links = """SELECT o.start, o.end - o.start, apiName, a.start FROM op o
        JOIN rocpd_api_ops ON op_id = o.id JOIN api a ON a.id = api_id"""
    assert sorted(ask(plain, links)) == tuples(
        trace,
        """SELECT w.start, w.dur, c.name, c.start FROM spans w JOIN spans c USING (correlation)
        WHERE w.kind IN ('kernel', 'copy', 'fill') AND c.kind = 'api' ORDER BY ALL""",
    )
    for sums, theirs, ours in [
        ("sum(bytes)", "(SELECT size AS bytes FROM copyop)", "spans"),
        ("count(*), sum(value)", "rocpd_monitor", "counters"),
        ("count(*)", "api WHERE apiName LIKE 'hip%'", "spans WHERE kind = 'api'"),
    ]:
        assert tuples(trace, f"SELECT {sums} FROM {ours}") == ask(
            plain, f"SELECT {sums} FROM {theirs}"
        )
    assert_path_covers(trace)


def test_a_database_beside_its_json_export_counts_once(samples):
    stats = longpole.load(samples / "rpd" / "matmul").stats()
    alone = longpole.load(samples / "rpd" / "matmul" / "matmul_result.rpd").stats()
    assert stats.totals == alone.totals
    assert problem_codes(stats) == {"duplicate_run": 1}


@pytest.mark.parametrize("version", [2, 3])
def test_markers_calls_and_the_tracers_own_work(load, version):
    rpd = Rpd(version)
    rpd.call("UserMarker", 100, 900, "step")
    rpd.call("UserMarker", 200, 800, "aten::mm, seq = 4, op_id = 9")
    rpd.call("hipMalloc", 300, 400, "ptr=0x1 | size=0x40")
    rpd.call("UserMarker", 950, 950, "converged")
    rpd.call("run_to_completion", 1000, 1100)
    rpd.call("OpTable::writeRows", 1200, 1300, "count=1")
    trace = load(rpd)
    rows = tuples(
        trace, "SELECT name, kind, args FROM spans LEFT JOIN args USING (id) ORDER BY start"
    )
    assert [(name, kind, args and json.loads(args)) for name, kind, args in rows] == [
        ("step", "range", {}),
        ("aten::mm", "op", {"details": "seq = 4, op_id = 9"}),
        ("hipMalloc", "api", {"args": "ptr=0x1 | size=0x40"}),
        ("run_to_completion", "range", None),
        ("OpTable::writeRows", "overhead", {"args": "count=1"}),
    ]
    assert tuples(trace, "SELECT name, start FROM instants") == [("converged", BOOT + 950)]


@pytest.mark.parametrize(
    "spell",
    [json.dumps, lambda given: " | ".join(f"{key} = {value}" for key, value in given.items())],
    ids=["json", "text"],
)
def test_streams_and_events_come_from_the_arguments(load, spell):
    rpd = Rpd(3)
    rpd.launch("produce", 10 * US, 1 * MS, "0xa0", queue=1)
    rpd.call("hipEventRecord", 12 * US, 13 * US, spell({"event": "0xe0", "stream": "0xa0"}))
    rpd.launch("prepare", 20 * US, 30 * US, "0xb0", queue=2)
    rpd.launch("decoy", 40 * US, 900 * US, "0xc0", queue=3)
    rpd.call("hipStreamWaitEvent", 50 * US, 51 * US, spell({"stream": "0xb0", "event": "0xe0"}))
    rpd.launch("consume", 2 * MS, 3 * MS, "0xb0", queue=2)
    rpd.call("hipStreamSynchronize", 4 * MS, 4 * MS + US, spell({"stream": "0xc0"}))
    trace = load(rpd)
    assert tuples(trace, EDGES.format("event")) == [("produce", "consume", "recorded")]
    assert tuples(trace, EDGES.format("sync")) == [("decoy", "hipStreamSynchronize", "recorded")]


def test_work_goes_to_its_callers_process_or_else_its_sessions(load):
    rpd = Rpd(3)
    for session, (pid, gpu) in enumerate([(10, 0), (10_000_020, 1003)]):
        rpd.launch(f"linked{session}", 10 * US, 20 * US, pid=pid, session=session, gpu=gpu)
        rpd.op("Task", f"unlinked{session}", 30 * US, 40 * US, gpu=gpu, session=session)
    query = """SELECT s.name, pid, s.device FROM spans s JOIN tracks USING (track)
        WHERE kind = 'kernel' ORDER BY 1"""
    assert tuples(load(rpd), query) == [
        ("linked0", 10, 0), ("linked1", 20, 3), ("unlinked0", 10, 0), ("unlinked1", 20, 3)
    ]  # fmt: skip


def test_copies_of_each_source(load):
    rpd = Rpd(3)
    rpd.launch("gemm", 10 * US, 20 * US, gpu=5)
    split = rpd.call("hipMemcpyAsync", 30 * US, 31 * US)
    rpd.add("copyapi", api_ptr_id=split, stream="0x0", size="", width=8, height=4, kind=1)
    for start in (40 * US, 50 * US):
        rpd.op("CopyHostToDevice", "", start, start + US, split, gpu=5)
    unplaced = rpd.call("hipMemcpyAsync", 60 * US, 61 * US)
    rpd.add("copyapi", api_ptr_id=unplaced, stream="0x0", size=100, kind=2)
    rpd.op("Memcpy", "DeviceToHost", 70 * US, 71 * US, unplaced)
    rpd.op("FillBuffer", "", 80 * US, 81 * US, gpu=5)
    query = """SELECT s.name, kind, bytes, t.track_name FROM spans s JOIN tracks t USING (track)
        WHERE kind IN ('copy', 'fill') ORDER BY start"""
    assert tuples(load(rpd), query) == [
        ("CopyHostToDevice", "copy", 32, "GPU 5 queue 0"),
        ("CopyHostToDevice", "copy", 0, "GPU 5 queue 0"),
        ("CopyDeviceToHost", "copy", 100, "GPU 5 copies"),
        ("FillBuffer", "fill", 0, "GPU 5 queue 0"),
    ]


def test_a_reading_that_is_no_number_is_left_out(load):
    rpd = Rpd()
    rpd.launch("gemm", 10 * US, 20 * US)
    for start, value in enumerate(["212.5", "N/A"]):
        rpd.add("monitor", deviceType="gpu", deviceId=1, monitorType="power", start=BOOT + start,
                value=value)  # fmt: skip
    trace = load(rpd)
    assert tuples(trace, "SELECT name, value FROM counters") == [("SMI gpu 1 power", 212.5)]
    assert tuples(trace, "SELECT scope, scope_id FROM counters") == [("device", "SMI gpu 1")]
    assert problem_codes(trace.stats()) == {"no_reading": 1}
