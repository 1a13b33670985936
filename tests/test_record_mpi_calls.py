"""Polls, pauses, filters, crashes and sessions, on a lone rank."""

import pytest
from mpi_jobs import MPICH, PROGRAMS, recorder, run_job, started
from support import problem_codes, tuples

import longpole

STEPS = (
    "SELECT step, peer, tag, bytes FROM messages WHERE step NOT LIKE 'coll%' ORDER BY start, step"
)
SPINNING = {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": 0}


def command(tmp_path, scene, *options):
    folder, launcher = recorder(tmp_path, *options)
    return folder, [
        *launcher,
        *MPICH.starter(),
        "-n",
        1,
        MPICH.compiled(PROGRAMS / "lone.c"),
        scene,
    ]


def recorded(tmp_path, scene, *options):
    folder, words = command(tmp_path, scene, *options)
    run_job(*words, env=SPINNING)
    return longpole.load(folder)


def test_polls_in_quick_succession_are_one_span(tmp_path):
    trace = recorded(tmp_path, "polls", "--buffer-size", "4KiB")
    polls = """SELECT name, count(*), sum((args->>'calls')::INT),
                      bool_and((args->>'inside_ns')::INT <= dur)
               FROM spans JOIN args USING (id) GROUP BY name ORDER BY name"""
    probes, (_, spans, calls, is_inside) = tuples(trace, polls)
    assert probes == ("MPI_Iprobe", 5, 5, True)
    assert (calls, is_inside) == (20_000, True)
    assert spans < calls / 10
    assert tuples(trace, "SELECT max(depth) FROM spans") == [(0,)]
    assert [step for step, *_ in tuples(trace, STEPS)] == ["irecv request", "send", "irecv"]


def test_calls_can_be_skipped_or_kept_one_by_one(tmp_path):
    trace = recorded(tmp_path, "polls", "--calls", "MPI_Test", "--skip", "MPI_I*")
    counts = {row["name"]: row["count"] for row in trace.stats().rows}
    assert counts == {"MPI_Test": 20_000, "MPI_Send": 1, "MPI_Wait": 1, "MPI_Finalize": 1}


def test_what_began_in_a_pause_is_still_understood(tmp_path):
    trace = recorded(tmp_path, "paused")
    assert tuples(trace, STEPS) == [("send", 0, 2, 4), ("irecv", 0, 2, 4)]
    among = (
        "SELECT DISTINCT name FROM messages JOIN communicators USING (communicator) WHERE tag = 2"
    )
    assert tuples(trace, among) == [("MPI_Comm_dup",)]


def test_a_killed_rank_shows_the_call_that_it_was_in(tmp_path):
    folder, words = command(tmp_path, "killed")
    with started(*words, env=SPINNING) as job:
        assert job.wait(60) != 0
    trace = longpole.load(folder)
    calls = tuples(trace, "SELECT name, kind FROM spans ORDER BY start")
    assert calls == [("MPI_Init", "mpi"), ("MPI_Barrier", "mpi"), ("MPI_Recv", "mpi")]
    assert problem_codes(trace.stats()) == {"unclosed_span": 1}


def test_requests_may_end_in_any_order(tmp_path):
    trace = recorded(tmp_path, "shuffled")
    lives = """SELECT list(step::TEXT ORDER BY start), max(tag) FROM messages WHERE request >= 0
               GROUP BY request ORDER BY min(start)"""
    pair = (["irecv request", "irecv"], ["isend", "isend complete"])
    assert tuples(trace, lives) == [(steps, tag) for tag in range(2000) for steps in pair]


def test_sizes_beyond_32_bits_are_kept(tmp_path):
    sizes = "SELECT bytes, received FROM messages WHERE collective = 'bcast'"
    assert tuples(recorded(tmp_path, "huge"), sizes) == [(6 << 30, 6 << 30)]


def test_a_session_needs_no_mpi_init(tmp_path):
    assert tuples(recorded(tmp_path, "session"), STEPS) == [("send", 0, 1, 4), ("receive", 0, 1, 4)]


@pytest.mark.parametrize("options", [("--sources", "markers"), ("--kinds", "range")], ids=str)
def test_mpi_can_be_left_out(tmp_path, options):
    trace = recorded(tmp_path, "polls", *options)
    counts = "SELECT (FROM spans SELECT count(*)), (FROM instants SELECT count(*))"
    assert tuples(trace, counts) == [(0, 1)]
