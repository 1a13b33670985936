"""However a program ends, its recording has every finished range and those still open."""

import contextlib
import os
import signal
import subprocess
import time
from collections import Counter

import pytest
from recorded import record, record_command
from recordings import counted, load_checked, printed, problems, processes_in, program
from support import MS, assert_path_covers, tuples

import longpole

FINISHED = Counter({"step": 1000, "worker step": 30, "finished free": 1})
OPEN = Counter(["main", "last", "worker blocked", "open free"])


def assert_whole(babeltrace2, folder):
    trace, theirs = longpole.load(folder), printed(babeltrace2, folder)
    assert (theirs["range"], theirs["open"]) == (FINISHED, OPEN)
    assert counted(trace) == FINISHED + OPEN
    assert counted(trace, "instants") == theirs["instant"] == {"last words": 1}
    assert problems(trace) == {"unclosed_span": 4}
    spans = tuples(trace, "SELECT name, depth, start + dur FROM spans")
    assert {end for name, _, end in spans if name in OPEN} == {max(end for *_, end in spans)}
    assert {depth for name, depth, _ in spans if name in ("step", "last")} == {1}
    assert_path_covers(trace)
    return trace


@contextlib.contextmanager
def hanging(folder, *arguments):
    command = record_command(folder, program("deaths"), "hang", *arguments)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as launcher:
        pid = int(launcher.stdout.readline())
        try:
            yield launcher, pid
        finally:
            if launcher.poll() is None:
                os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("how", "status"),
    [
        ("kill", -signal.SIGKILL),
        ("segv", -signal.SIGSEGV),
        ("stack", -signal.SIGSEGV),
        ("abort", -signal.SIGABRT),
        ("cpu-limit", -signal.SIGXCPU),
        ("_exit", 7),
        ("exit", 8),
    ],
)
def test_a_death_loses_nothing(tmp_path, babeltrace2, how, status):
    done, folder = record(tmp_path, program("deaths"), "die", how)
    assert done.returncode in (status, 128 - status)
    assert_whole(babeltrace2, folder)


def test_a_scheduler_terminates_and_then_kills_the_whole_group(tmp_path, babeltrace2):
    with hanging(tmp_path / "run", signal.SIGTERM.value) as (launcher, pid):
        os.killpg(launcher.pid, signal.SIGTERM)
        time.sleep(0.05)
        os.kill(pid, 0)
        os.killpg(launcher.pid, signal.SIGKILL)
        assert launcher.wait() == -signal.SIGKILL
        assert launcher.stdout.read() == ""
    assert_whole(babeltrace2, tmp_path / "run")


def test_a_hung_program_shows_where_it_is_while_it_still_runs(tmp_path, babeltrace2):
    def last_duration(trace):
        return tuples(trace, "SELECT dur FROM spans WHERE name = 'last'")[0][0]

    folder = tmp_path / "run"
    with hanging(folder) as (launcher, _):
        assert printed(babeltrace2, folder)["open"] == OPEN
        first = longpole.load(folder)
        assert counted(first) == FINISHED + OPEN
        assert problems(first) == {"unclosed_span": 4, "still_recording": 1}
        print(file=launcher.stdin, flush=True)
        launcher.stdout.readline()
        time.sleep(0.1)
        second = longpole.load(folder)
        assert counted(second) - counted(first) == {"asked for": 1}
        assert last_duration(second) > last_duration(first) + 100 * MS
    assert problems(longpole.load(folder)) == {"unclosed_span": 4}


@pytest.mark.parametrize(("seed", "options"), [(1, []), (2, ["--buffer-size", "4KiB"])])
def test_sigkill_at_any_moment_keeps_each_range_exactly_once(tmp_path, babeltrace2, seed, options):
    done, folder = record(tmp_path, program("deaths"), "kill-at-random", 24, seed, options=options)
    assert done.returncode == 0, done.stderr
    trace = load_checked(babeltrace2, folder)
    query = """SELECT pid, count(*), count(DISTINCT start) FROM spans JOIN tracks USING (track)
               WHERE name = 'step' GROUP BY pid"""
    kept = {pid: (count, distinct) for pid, count, distinct in tuples(trace, query)}
    for line in done.stdout.splitlines():
        pid, surely, perhaps = map(int, line.split())
        count, distinct = kept.get(pid, (0, 0))
        assert surely <= count == distinct <= perhaps
    assert counted(trace)["main"] >= len(kept) >= 18
    assert len(processes_in(folder)) >= len(kept)
    assert set(problems(trace)) == {"unclosed_span"}
