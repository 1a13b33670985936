"""Every event of a recording, as today's recorder writes it and as format 1 was released."""

import json
import re
import shutil
import struct

import pytest
from recordings import counted, load_checked, problems, processes_in, run_sources
from support import FIXTURES, MS, assert_path_covers, problem_codes, tuples

import longpole

RELEASED = FIXTURES / "recordings" / "format-1"
WIDE = 2**40
NOTED = {"discarded_events": 3, "measurement_off": 1, "stepped_aside": 1, "recorder_note": 1}
OF_A_KILL = {"unclosed_span": 3, "undelivered_gpu_records": 1}
SPANS = [
    ("outer", "range", 0, 0),
    ("cudaLaunchKernel", "api", 1, 0),
    ("cudaGraphLaunch", "api", 2, 0),
    ("cudaMemcpyAsync", "api", 3, 0),
    ("cudaMemsetAsync", "api", 4, 0),
    ("cudaLaunchKernel", "api", WIDE, 0),
    ("plain", "kernel", 1, 0),
    ("node", "kernel", 2, 0),
    ("Memcpy HtoD (Pinned -> Device)", "copy", 3, 4096),
    ("Memset (Device)", "fill", 4, 64),
    ("wide", "kernel", WIDE, 0),
    ("numbered", "range", 0, 0),
    ("inner", "range", 0, 0),
    ("free", "range", 0, 0),
    ("last free", "range", 0, 0),
    ("cudaDeviceSynchronize", "api", 6, 0),
]
OPERATIONS = [
    ("stream flags", 0, 7, 1),
    ("graph edge", 0, -1, 5),
    *(("call", correlation, 7, -1) for correlation in range(1, 5)),
    ("call", WIDE, WIDE, -1),
    ("graph node", 2, -1, 5),
]
OPEN_EVENT = struct.Struct("<qHBBIqq")
FIRST_SLOT = 32


def operations(trace):
    query = "SELECT operation, correlation, stream, event FROM operations ORDER BY start"
    return tuples(trace, query)


def copy_of(ending, tmp_path):
    return shutil.copytree(RELEASED / ending, tmp_path / ending)


@pytest.mark.parametrize("is_fresh", [False, True])
@pytest.mark.parametrize("ending", ["clean", "killed"])
def test_every_event(tmp_path, babeltrace2, ending, is_fresh):
    if is_fresh:
        assert "ThreadSanitizer" not in run_sources(tmp_path, ending).stderr
    trace = load_checked(babeltrace2, tmp_path if is_fresh else RELEASED / ending)
    query = "SELECT full_name, kind, correlation, bytes FROM spans ORDER BY start"
    assert tuples(trace, query) == SPANS
    assert operations(trace) == OPERATIONS
    query = "SELECT dur, device, track_name FROM spans WHERE device IS NOT NULL ORDER BY start"
    assert tuples(trace, query) == [(dur, 0, "stream 7") for dur in (10, 20, 30, 40, 50)]
    query = "SELECT name FROM spans JOIN operations USING (track, start)"
    assert tuples(trace, query) == [("node",)]
    query = """SELECT name, args FROM args
               JOIN (SELECT name, id FROM spans UNION SELECT name, id FROM instants) USING (id)"""
    shape = {"grid": [2, 1, 1]}
    expected = {"plain": shape, "node": shape, "wide": {"a": 1}, "mark": {"b": 2}}
    expected |= {"outer": {"step": 3}} if ending == "clean" else {}
    assert {name: json.loads(args) for name, args in tuples(trace, query)} == expected
    assert tuples(trace, "SELECT name, value, unit FROM counters") == [("clock", 1980.5, "MHz")]
    assert problems(trace) == NOTED | (OF_A_KILL if ending == "killed" else {})
    messages = " ".join(problem["message"] for problem in trace.stats().problems)
    assert "another profiler has the GPU" in messages
    assert "from_the_future: a note" in messages
    assert_path_covers(trace)


def test_gpu_processes_that_ran_in_turn_are_one_rank_and_keep_their_own_ids(tmp_path):
    trace = longpole.load(RELEASED)
    assert tuples(trace, "SELECT rank, count(*) FROM spans GROUP BY 1") == [(0, 2 * len(SPANS))]
    assert not {"guessed_rank", "disjoint_ranks"} & set(problem_codes(assert_path_covers(trace)))
    trace.convert(tmp_path / "again", to="ctf")
    again = longpole.load(tmp_path / "again")
    assert (counted(again), operations(again)) == (counted(trace), 2 * OPERATIONS)


def test_gpu_processes_that_ran_at_once_are_ranks(tmp_path):
    clean, killed = (copy_of(ending, tmp_path) for ending in ("clean", "killed"))
    first, second = (
        tuples(longpole.load(each), "SELECT min(start) FROM spans")[0][0]
        for each in (clean, killed)
    )
    text = (clean / "metadata").read_text()
    later = re.sub(r"offset = (\d+)", lambda old: f"offset = {int(old[1]) + second - first}", text)
    (clean / "metadata").write_text(later)
    trace = longpole.load(tmp_path)
    ranks = tuples(trace, "SELECT rank, count(*) FROM spans GROUP BY 1 ORDER BY 1")
    assert ranks == [(0, len(SPANS)), (1, len(SPANS))]
    assert problems(trace)["guessed_rank"] == 2


@pytest.mark.parametrize("was_committed", [False, True])
def test_a_span_that_was_being_ended_counts_once(tmp_path, was_committed):
    query = "SELECT start, dur FROM spans WHERE name = 'inner'"
    whole = longpole.load(RELEASED / "killed")
    ((start, duration),) = tuples(whole, query)
    ((outer_start,),) = tuples(whole, "SELECT start FROM spans WHERE name = 'outer'")

    # Turns the open call into `inner` at its last moment, or into a range like it just after.
    path = copy_of("killed", tmp_path) / "open-thread0"
    data = bytearray(path.read_bytes())
    outer_time = OPEN_EVENT.unpack_from(data, FIRST_SLOT)[0]
    definitions = (path.parent / "definitions").read_bytes()
    (name_id,) = struct.unpack_from("<I", definitions, definitions.index(b"inner\0") - 4)
    delay = 0 if was_committed else duration + 1
    time = outer_time + start - outer_start + delay
    OPEN_EVENT.pack_into(data, FIRST_SLOT + OPEN_EVENT.size, time, 1, 4, 1, name_id, 0, duration)
    path.write_bytes(data)
    trace = longpole.load(path.parent)
    assert sorted(tuples(trace, query)) == sorted({(start, duration), (start + delay, duration)})
    assert problems(trace)["unclosed_span"] == 2


def test_a_flight_recording_keeps_what_holds_for_the_whole_process(tmp_path):
    run_sources(tmp_path, "clean", LONGPOLE_KEEP_LAST=str(149 * MS))
    trace = longpole.load(processes_in(tmp_path)[0])
    assert operations(trace) == OPERATIONS[:2]
    assert set(counted(trace)) == {"outer", "last free", "cudaDeviceSynchronize"}
    ((start, extent),) = tuples(
        trace, "SELECT min(start), max(start + dur) - min(start) FROM spans"
    )
    assert tuples(trace, "SELECT max(start) FROM operations")[0][0] < start
    assert trace.stats().totals["extent_ns"] == assert_path_covers(trace).length_ns == extent


def test_a_later_recorder_is_refused(tmp_path):
    metadata = copy_of("clean", tmp_path) / "metadata"
    metadata.write_text(metadata.read_text().replace("recorder = 1", "recorder = 2"))
    with pytest.raises(longpole.LongpoleError, match="later Longpole"):
        longpole.load(metadata.parent)


def test_a_lost_status_costs_no_span(tmp_path):
    (copy_of("killed", tmp_path) / "status").unlink()
    trace = longpole.load(tmp_path)
    assert counted(trace).total() == len(SPANS)
    assert problems(trace)["missing_file"] == 1
