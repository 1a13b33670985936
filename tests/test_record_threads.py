"""`longpole record --threads`, on programs whose hand-offs are planted.

Expected times follow from the recorded length of the programs' sleeps, not from the machine's.
"""

import signal
import subprocess
import sys
from functools import cache

import pytest
from recorded import compiled, record
from support import MS, ROOT, assert_path_covers, by_name, tuples

import longpole

PROGRAMS = ROOT / "tests" / "programs"
WAKE_UPS = """
    SELECT s.name, t.name
    FROM edges e JOIN spans s ON s.id = e.source JOIN spans t ON t.id = e.target
    WHERE e.kind = 'wake up' AND e.evidence = 'recorded' AND {} ORDER BY e.target_time"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @cache
    def record_scene(scene, *options, status=0):
        is_python = scene.endswith(".py")
        command = [sys.executable, PROGRAMS / scene] if is_python else [c_program(), scene]
        done, folder = record(
            tmp_path_factory.mktemp("threads"), *command, options=["--threads", *options]
        )
        assert done.returncode == status, done.stderr
        trace = longpole.load(folder)
        assert tuples(trace, "SELECT count(*) FROM edges WHERE evidence = 'inferred'") == [(0,)]
        return trace

    return record_scene


def c_program():
    return compiled(PROGRAMS / "handoffs.c")


def wake_ups(trace, where="true"):
    return tuples(trace, WAKE_UPS.format(where))


def length_of(trace, name):
    return by_name(trace.stats(), "total_ns")[name]


def assert_waits_for(trace, name, **window):
    """All of it is on the path, and making it longer delays the end by as much."""
    length = length_of(trace, name)
    assert by_name(assert_path_covers(trace, **window))[name] == length
    assert trace.whatif({name: 3}, **window).saving_ns == -2 * length
    assert trace.whatif({name: 0.99}, **window).saving_ns == pytest.approx(length / 100, abs=1)


@pytest.mark.parametrize(
    ("scene", "release", "waits"),
    [
        ("join", "thread exit", ["pthread_join"]),
        (
            "broadcast",
            "pthread_cond_broadcast",
            ["pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_clockwait"],
        ),
        ("late_unlock", "pthread_mutex_unlock", ["pthread_cond_wait"]),
        ("contend", "pthread_mutex_unlock", ["pthread_mutex_lock"]),
        ("beside_idle_pool", "sem_post", ["sem_wait"]),
    ],
)
def test_blocked_time_goes_to_what_was_waited_for(recorded, scene, release, waits):
    trace = recorded(scene)
    # Losing the processor between a signal and its unlock makes the unlock the release.
    releases = (release, "pthread_mutex_unlock") if scene == "broadcast" else (release,)
    assert set(waits) <= {wait for source, wait in wake_ups(trace) if source in releases}
    assert_waits_for(trace, "produce")


def test_a_thread_starts_after_the_call_that_made_it(recorded):
    assert wake_ups(recorded("join")).count(("pthread_create", "thread start")) == 2


def test_a_join_that_did_not_wait_still_limits_a_whatif(recorded):
    trace = recorded("join")
    assert wake_ups(trace).count(("thread exit", "pthread_join")) == 2
    assert trace.whatif({"short": 1000}).predicted_ns > 1000 * length_of(trace, "short")


def test_takes_that_did_not_wait_follow_their_posts_in_order(recorded):
    trace = recorded("backlog")
    sources = tuples(trace, "SELECT source FROM edges WHERE kind = 'wake up' ORDER BY target_time")
    assert sources[1:] == tuples(
        trace, "SELECT id FROM spans WHERE name = 'sem_post' ORDER BY start"
    )
    assert [wait for _, wait in wake_ups(trace)[1:]] == ["sem_wait", "sem_trywait", "sem_wait"]


def test_a_wait_that_times_out_and_is_retried_is_one_wait(recorded):
    trace = recorded("retry")
    [(waits_end, consume_start)] = tuples(
        trace,
        """SELECT max(start) FILTER (name = 'sem_clockwait'), min(start) FILTER (name = 'consume')
           FROM spans""",
    )
    # Were the timeouts fixed, no more than the last wait could be saved.
    assert trace.whatif({"produce": 0}).saving_ns > consume_start - waits_end + 10 * MS


def test_a_wait_that_began_before_the_recording(recorded):
    trace = recorded("resume_while_blocked", "--paused")
    assert "pthread_cond_wait" in [wait for _, wait in wake_ups(trace)]
    assert_waits_for(trace, "produce")


def test_a_deadlocked_program_shows_where_it_was(recorded):
    trace = recorded("deadlock", status=-signal.SIGALRM)
    assert {"pthread_join", "pthread_mutex_lock"} <= by_name(trace.stats(), "count").keys()


def test_the_functions_give_what_they_gave_before(tmp_path):
    command = [c_program(), "corner_cases"]
    plain = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    done, folder = record(tmp_path, *command, options=["--threads"])
    assert (done.returncode, done.stdout, done.stderr) == (0, plain.stdout, "")
    assert "is_ready = 80000" in done.stdout
    trace = longpole.load(folder)
    assert not trace.path().problems
    assert trace.stats().totals["spans"] < 8000


def test_threads_are_recorded_only_on_request(tmp_path):
    _, folder = record(tmp_path, c_program(), "join")
    assert by_name(longpole.load(folder).stats(), "count").keys() == {"produce", "short", "consume"}


def within(scene):
    return f"""e.target_time BETWEEN (SELECT start FROM spans WHERE name = '{scene}')
               AND (SELECT start + dur FROM spans WHERE name = '{scene}')"""


def test_python_waits_for_a_pool(recorded):
    assert_waits_for(recorded("handoffs.py"), "pool job", within="pool")


@pytest.mark.parametrize(
    ("scene", "job"), [("finished_thread", "thread job"), ("future", "future job")]
)
def test_python_takes_a_result_without_waiting(recorded, scene, job):
    trace = recorded("handoffs.py")
    assert trace.whatif({job: 1000}, within=scene).predicted_ns > 1000 * length_of(trace, job)


def test_each_item_of_a_python_queue_follows_its_put(recorded):
    trace = recorded("handoffs.py")
    assert wake_ups(trace, within("backlog")).count(("Queue.put", "Queue.get")) == 3


def test_pythons_own_lock_and_uncontended_locks_leave_no_record(recorded):
    trace = recorded("handoffs.py")
    counts = by_name(trace.stats(), "count")
    assert not [name for name in counts if "cond" in name or "mutex" in name]
    assert sum(counts.values()) < 200
