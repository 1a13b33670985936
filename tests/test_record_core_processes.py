"""Every process of a run is recorded apart, and all of them open as one run."""

import re
import shutil
from collections import Counter

from recorded import record
from recordings import counted, load_checked, printed, problems, processes_in, program
from support import assert_path_covers, problem_codes, tuples

import longpole


def by_process(trace):
    query = """SELECT process, name, count(*) FROM spans JOIN tracks USING (track)
               GROUP BY ALL ORDER BY min(start)"""
    processes = {}
    for process, name, count in tuples(trace, query):
        processes.setdefault(process, {})[name] = count
    return list(processes.values())


def test_fork_vfork_spawn_and_exec(tmp_path, babeltrace2):
    done, folder = record(tmp_path, program("processes"), "family")
    assert (done.returncode, done.stderr) == (0, "")
    trace = longpole.load(folder)
    assert by_process(trace) == [
        {"parent": 1, "before": 2, "after": 5, "replaced": 1},
        {"before": 4},
        {"grandchild": 3},
        {"vforked": 3},
        {"spawned": 3},
        {"after exec": 3},
    ]
    assert len(processes_in(folder)) == 6
    theirs = printed(babeltrace2, folder)
    assert theirs["range"] + theirs["open"] == counted(trace)
    pairs = tuples(trace, "SELECT name, pid FROM spans JOIN tracks USING (track)")
    assert dict(pairs)["parent"] == dict(pairs)["after exec"]
    assert len({pid for _, pid in pairs}) == 5
    assert tuples(trace, "SELECT DISTINCT rank FROM spans") == [(0,)]
    assert problem_codes(assert_path_covers(trace)) == {"unclosed_span": 1}


def test_forks_while_other_threads_record_and_handlers_mark(tmp_path, babeltrace2):
    done, folder = record(tmp_path, program("processes"), "fork-among-threads", 10)
    assert (done.returncode, done.stderr) == (0, "")
    trace = load_checked(babeltrace2, folder)
    parent, *children = by_process(trace)
    assert children == [{"child": 3}] * 10
    assert (parent.pop("first"), parent.pop("forking")) == (1, 10)
    assert counted(trace, "instants") == {"new in a child's handler": 10}
    assert sum(parent.values()) == int(done.stdout)
    assert problems(trace) == {}


def test_a_daemon_keeps_its_descriptors_to_itself(tmp_path, babeltrace2):
    log, options = tmp_path / "log", ["--buffer-size", "4KiB"]
    done, folder = record(tmp_path, program("processes"), "daemon", log, options=options)
    assert done.returncode == 0
    assert log.read_bytes() == b"x" * 3000
    trace = load_checked(babeltrace2, folder)
    assert (counted(trace), problems(trace)) == ({"foreground": 1, "daemon": 150_000}, {})


def test_one_pid_on_two_hosts_of_one_name(tmp_path, babeltrace2):
    both = '"$0" leaf work 42 & "$0" leaf work 42; wait'
    _, folder = record(tmp_path, "sh", "-c", both, program("processes"))
    trace = load_checked(babeltrace2, folder)
    assert by_process(trace) == [{"work": 3}] * 2
    assert tuples(trace, "SELECT DISTINCT pid FROM tracks") == [(42,)]
    assert problems(trace) == {}

    # Only a host that was booted at another time is known to be another.
    metadata = processes_in(folder)[1] / "metadata"
    metadata.write_text(re.sub(r"(boot_at_epoch_ns = 1)\d", r"\g<1>0", metadata.read_text()))
    trace = longpole.load(folder)
    assert tuples(trace, "SELECT rank, count(*) FROM spans GROUP BY 1 ORDER BY 1") == [
        (0, 3),
        (1, 3),
    ]


def test_ranks_come_from_the_launcher_and_the_rest_join_them(tmp_path):
    job = '"$0" leaf launcher; for r in 3 2; do RANK=$r WORLD_SIZE=4 "$0" leaf "rank $r"; done'
    _, folder = record(tmp_path, "sh", "-c", job, program("processes"))
    trace = longpole.load(folder)
    ranks = dict(tuples(trace, "SELECT name, rank FROM spans"))
    assert ranks == {"launcher": 2, "rank 2": 2, "rank 3": 3}
    assert problems(trace) == {}


def test_only_a_copy_is_a_duplicate_and_other_files_are_passed_over(tmp_path):
    job = 'for i in 1 2 3; do "$0" leaf same; done'
    _, folder = record(tmp_path, "sh", "-c", job, program("processes"))
    first = processes_in(folder)[0]
    (first / "code-objects").mkdir()
    (first / "code-objects" / "index.json").write_text("{")
    (first / "notes.txt").write_text("a note")
    (folder / "killed-at-once").mkdir()
    (folder / "killed-at-once" / ".metadata").write_text("/* CTF 1.8 */")
    trace = longpole.load(folder)
    assert (counted(trace), problems(trace)) == (Counter(same=9), {})

    shutil.copytree(first, folder / "copy")
    trace = longpole.load(folder)
    assert (counted(trace), problems(trace)) == (Counter(same=9), {"duplicate_run": 1})
