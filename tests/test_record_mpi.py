"""What is recorded of MPI calls, against what a program says that it did."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from mpi_jobs import ABI, MPICH, OPEN_MPI, PROGRAMS, record_job
from support import problem_codes, run, tuples

import longpole

SENDS = "step IN ('send', 'isend')"
RECEIVES = "step IN ('receive', 'irecv')"
RANKS = range(3)


class Traffic(NamedTuple):
    trace: longpole.Trace
    folder: Path
    ledgers: Path

    def stated(self, sort, rank):
        lines = (line.split() for line in (self.ledgers / str(rank)).read_text().splitlines())
        return [
            tuple(word.replace("_", " ") if word[0].isalpha() else int(word) for word in words)
            for first, *words in lines
            if first == sort
        ]

    def messages(self):
        return Counter((rank, *each) for rank in RANKS for each in self.stated("message", rank))


@pytest.fixture(scope="module", params=[MPICH, OPEN_MPI, ABI], ids=str)
def traffic(request, tmp_path_factory):
    ledgers, mpi = tmp_path_factory.mktemp("traffic"), request.param
    _, folder = record_job(ledgers, mpi, 3, mpi.compiled(PROGRAMS / "traffic.c"), ledgers)
    return Traffic(longpole.load(folder), folder, ledgers)


def test_messages_are_those_that_arrived(traffic):
    stated = traffic.messages()
    receives = f"SELECT rank, peer, tag, bytes FROM messages WHERE {RECEIVES}"
    sends = f"SELECT peer, rank, tag, bytes FROM messages WHERE {SENDS}"
    assert Counter(tuples(traffic.trace, receives)) == stated
    assert Counter(tuples(traffic.trace, sends)) == stated
    stats = traffic.trace.stats()
    assert stats.totals["messages"] == stated.total() > 1000
    assert stats.totals["message_bytes"] == sum(each[-1] for each in stated.elements())
    assert (stats.totals["ranks"], problem_codes(stats)) == (3, {})


def test_collectives_count_bytes_as_score_p_does(traffic):
    for rank in RANKS:
        recorded = f"""SELECT collective, peer, bytes, received FROM messages
                       WHERE rank = {rank} AND step IN ('collective end', 'collective complete')
                       AND collective NOT LIKE '%handle%' ORDER BY start"""
        assert tuples(traffic.trace, recorded) == traffic.stated("collective", rank)


def test_ranks_agree_on_communicators(traffic):
    ends = f"""SELECT communicator, tag, if({SENDS}, rank, peer), if({SENDS}, peer, rank)
               FROM messages WHERE {SENDS} OR {RECEIVES} GROUP BY ALL
               HAVING count(*) FILTER ({SENDS}) != count(*) FILTER ({RECEIVES})"""
    assert tuples(traffic.trace, ends) == []
    tagged = """SELECT list(DISTINCT tag), any_value(name), any_value(ranks) FROM messages
                JOIN communicators USING (communicator) WHERE tag BETWEEN 80 AND 91
                GROUP BY communicator ORDER BY ALL"""
    assert tuples(traffic.trace, tagged) == [
        ([80], "backwards", [2, 1, 0]),
        ([81], "MPI_Comm_split", [0, 2]),
        ([81], "MPI_Comm_split", [1]),
        ([82], "MPI_Comm_create", [2, 0]),
        ([83], "MPI_Comm_create_group", [2, 0]),
        ([84], "MPI_Comm_create_group", [2, 0]),
        ([85], "MPI_Comm_dup", [0, 1, 2]),
        ([86], "MPI_Comm_idup", [0, 1, 2]),
        ([87], "MPI_Comm_idup", [0, 1, 2]),
        ([88], "MPI_Cart_create", [0, 1, 2]),
        ([89], "MPI_Dist_graph_create_adjacent", [0, 1, 2]),
        ([90], "MPI_Intercomm_create", [1, 2, 0]),
        ([91], "MPI_Intercomm_merge", [1, 2, 0]),
    ]


def test_every_member_has_the_same_collectives(traffic):
    uneven = """SELECT communicator FROM (
                    SELECT communicator, list(collective ORDER BY start) AS kinds FROM messages
                    WHERE step IN ('collective end', 'collective complete')
                    GROUP BY communicator, rank
                ) JOIN communicators USING (communicator) GROUP BY communicator
                HAVING count(DISTINCT kinds) > 1 OR count(*) != any_value(len(ranks))"""
    assert tuples(traffic.trace, uneven) == []


def test_each_request_is_posted_once_and_ends_once(traffic):
    lives = """SELECT list(step::TEXT ORDER BY start) FROM messages WHERE request >= 0
               GROUP BY rank, request"""
    counts = Counter(tuple(steps) for (steps,) in tuples(traffic.trace, lives))
    assert counts.pop(("irecv request", "cancelled")) == len(RANKS)
    assert set(counts) == {
        ("isend", "isend complete"),
        ("irecv request", "irecv"),
        ("collective request", "collective complete"),
    }


def test_a_receive_ends_the_request_that_posted_it(traffic):
    """A round posts its tags in order, however it completes them, and so does each thread."""
    posted = """SELECT list(ended.tag ORDER BY posted.start),
                       count(*) FILTER (posted.track != ended.track)
                FROM messages posted JOIN messages ended USING (rank, request)
                WHERE posted.step = 'irecv request' AND ended.step = 'irecv' AND ended.tag >= 100
                GROUP BY posted.track"""
    for tags, on_other_threads in tuples(traffic.trace, posted):
        assert (tags, on_other_threads) == (sorted(tags), 0)


def test_steps_lie_in_their_calls(traffic):
    calls = """SELECT DISTINCT step, name FROM messages m LEFT JOIN spans s
               ON s.track = m.track AND s.start <= m.start AND m.start < s.start + s.dur
               WHERE name IS DISTINCT FROM 'MPI_Finalize'"""
    patterns = {
        "send": r"[BRS]?[Ss]end(recv.*)?",
        "receive": r"Recv|Mrecv|Sendrecv.*",
        "isend": r"Is?send(recv)?|Start(all)?",
        "irecv request": r"Im?recv|Isendrecv|Start(all)?",
        "isend complete": r"(Wait|Test).*|Request_free",
        "irecv": r"(Wait|Test).*",
        "cancelled": "Wait",
        "collective request": r"I[a-z_]+|Start|Comm_idup",
        "collective complete": "Wait(all)?",
    }
    found = tuples(traffic.trace, calls)
    assert {step for step, _ in found} == {*patterns, "collective begin", "collective end"}
    for step, name in found:
        assert re.fullmatch(f"MPI_({patterns.get(step, '.*')})", name), (step, name)


def test_one_sided_and_file_calls_have_bytes_and_targets(traffic):
    file = {"file": f'{traffic.ledgers}/da"ta'}
    for rank in RANKS:
        calls = f"""SELECT name, bytes, args FROM spans LEFT JOIN args USING (id)
                    WHERE rank = {rank} AND regexp_matches(name, 'Put|Get|accum|Fetch|lock$|File')
                    AND name NOT LIKE '%block'
                    ORDER BY start"""
        target = {"target": (rank + 1) % 3}
        assert [(n, b, json.loads(a or "{}")) for n, b, a in tuples(traffic.trace, calls)] == [
            ("MPI_Put", 12, target),
            ("MPI_Put", 0, {}),
            ("MPI_Get", 20, target),
            ("MPI_Win_lock", 0, target),
            ("MPI_Raccumulate", 8, target),
            ("MPI_Fetch_and_op", 4, target),
            ("MPI_Win_unlock", 0, target),
            ("MPI_File_open", 0, file),
            ("MPI_File_write_at_all", 40, file),
            ("MPI_File_sync", 0, file),
            ("MPI_File_iread_at", 16, file),
            ("MPI_File_read_at", 20, file),
            ("MPI_File_close", 0, file),
        ]


@pytest.mark.parametrize("traffic", [MPICH], indirect=True, ids=str)
def test_reference_readers_agree(traffic, tmp_path, babeltrace2, otf2_print):
    events = babeltrace2(traffic.folder)
    assert (events.returncode, events.stderr) == (0, "")
    assert len(events.stdout.splitlines()) == traffic.trace.stats().totals["events"]
    assert run("convert", traffic.folder, "--to", "otf2", "-o", tmp_path / "out").returncode == 0
    printed = otf2_print(tmp_path / "out" / "traces.otf2")
    assert printed.stderr == ""
    lengths = re.findall(r"^MPI_I?SEND .* Length: (\d+)", printed.stdout, re.MULTILINE)
    assert Counter(map(int, lengths)) == Counter(each[-1] for each in traffic.messages().elements())
