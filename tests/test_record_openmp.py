"""OpenMP's constructs and waits, through `longpole record`, on LLVM's real runtime."""

import random
import signal
import subprocess
from functools import cache

import pytest
from openmp_programs import (
    EXAMPLES,
    SOURCES,
    clang,
    constructs,
    gcc,
    header_flags,
    line_of,
    record_openmp,
    scenes,
)
from support import ROOT, assert_path_covers, by_name, problem_codes, tuples

COMPILERS = pytest.mark.parametrize("compiler", [clang, gcc], ids=["clang", "gcc"])
# The runtime may leave a task to its creator while the other threads sleep.
AWAKE = "active"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @cache
    def record_once(*command, options=(), status=0, policy="passive", sched=False):
        folder = tmp_path_factory.mktemp("openmp")
        env = {"OMP_WAIT_POLICY": policy}
        return record_openmp(
            folder, *command, options=options, env=env, status=status, sched=sched
        )[1]

    return record_once


def lengths(trace):
    return by_name(trace.stats(), "total_ns")


def count_in_series(trace, *names):
    """Stretches each to last far longer than the run, and sees how many the run then outlasts."""
    long, known = 100 * 10**9, lengths(trace)
    return round(trace.whatif({name: long / known[name] for name in names}).predicted_ns / long)


def assert_in_series(trace, *names):
    assert count_in_series(trace, *names) == len(names)


def findings(trace):
    return {row["kind"]: row for row in reversed(trace.report().rows)}


def test_our_declarations_agree_with_the_real_header():
    include = f"-I{ROOT / 'native' / 'recorder'}"
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", include, *header_flags()]
    done = subprocess.run([*command, SOURCES / "check_header.cpp"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@COMPILERS
def test_every_construct_is_counted_and_named_by_its_line(recorded, compiler):
    trace = recorded(scenes(compiler), "constructs")
    counts = constructs(trace)
    expected = {"parallel": 2, "implicit task": 6, "for": 6, "ordered": 12, "critical": 6}
    expected |= {"lock": 6, "single": 2, "task": 8, "taskgroup": 2, "taskgroup wait": 2}
    # GCC compiles `master` to a test of the thread's number.
    expected |= {"taskwait": 2, "masked": 2 * (compiler is clang)}
    assert {name: counts[name] for name in expected} == expected
    assert counts["barrier"] >= 6
    for construct, text in (("parallel", "/* region */"), ("task", "/* task */")):
        line = line_of(SOURCES / "scenes.c", text)
        assert f"omp {construct} in constructs (scenes.c:{line})" in lengths(trace)
    assert problem_codes(trace.stats()) == {}
    assert_path_covers(trace)
    assert tuples(trace, "SELECT DISTINCT evidence FROM edges") == [("recorded",)]


@COMPILERS
def test_forks_and_barriers_order_the_threads(recorded, compiler):
    trace = recorded(scenes(compiler), "barriers")
    assert_in_series(trace, "before", "first", "second", "after")
    assert_in_series(trace, "before", "beside", "second", "after")
    assert count_in_series(trace, "first", "beside") == 1
    assert trace.whatif({"first": 1}).saving_ns == 0
    # Each of two barriers has two edges for each later arrival, and one for each departure.
    query = "SELECT kind, count(*) FROM edges GROUP BY ALL ORDER BY kind"
    assert tuples(trace, query) == [("barrier", 2 * (2 * 3 + 4)), ("fork", 3)]


def test_the_path_and_why_go_through_the_slowest_thread(recorded):
    trace = recorded(clang(EXAMPLES / "imbalance.c"), "40", "1", sched=False)
    slowest = "SELECT sum(dur) FROM spans WHERE name LIKE 'omp for%' AND dur > 80000000"
    on_path = by_name(assert_path_covers(trace))
    assert [(ns,) for name, ns in on_path.items() if "omp for" in name] == tuples(trace, slowest)
    chain = [(row["track"], row["edge"]) for row in trace.why("omp parallel*").rows]
    assert chain[:2] == [("imbalance", "barrier"), ("omp thread 2", "fork")]


def test_nested_workers_belong_to_the_range_that_forked_them(recorded):
    trace = recorded(scenes(), "nested")
    assert_in_series(trace, "inner", "outer", "after")
    assert count_in_series(trace, "inner", "beside") == 1
    assert trace.whatif({"step": 0}).saving_ns > lengths(trace)["inner"]
    assert constructs(trace)["parallel"] == 3


@COMPILERS
def test_tasks_hold_up_what_waits_for_them(recorded, compiler):
    trace = recorded(scenes(compiler), "tasks", policy=AWAKE)
    names = ("before", "child", "waited", "grandchild", "grouped", "producer", "consumer", "last")
    assert_in_series(trace, *names, "after")
    assert count_in_series(trace, "child", "beside") == 1


def test_detached_and_untied_tasks_and_task_loops(recorded):
    trace = recorded(scenes(), "unusual_tasks", policy=AWAKE)
    assert_in_series(trace, "outside", "begun", "resumed", "chunk", "after")
    assert problem_codes(trace.stats()) == {}


@pytest.mark.parametrize("seed", range(2))
def test_random_dependences_hold_whether_or_not_they_bound(recorded, seed):
    numbers = random.Random(seed)
    tasks = [(numbers.choice([0, 0, 9]), *numbers.sample(range(8), 2)) for _ in range(40)]
    trace = recorded(scenes(), "graph", *(f"{pause}r{r}w{w}" for pause, r, w in tasks))
    chains = []
    for index, (_, read, written) in enumerate(tasks):
        earlier = [
            chain
            for chain, (_, r, w) in zip(chains, tasks, strict=False)
            if w in (read, written) or r == written
        ]
        name = chr(ord("a") + index // 26) + chr(ord("a") + index % 26)
        chains.append([*numbers.choice(earlier or [[]]), name])
    assert max(map(len, chains)) > 3
    for chain in chains[-12:]:
        assert_in_series(trace, *chain)


@pytest.mark.parametrize(("compiler", "sched"), [(clang, False), (gcc, True)], ids=["clang", "gcc"])
def test_a_planted_imbalance_is_named(recorded, compiler, sched):
    trace = recorded(compiler(EXAMPLES / "imbalance.c"), "40", "1", sched=sched)
    found = trace.report().rows[0]
    line = line_of(EXAMPLES / "imbalance.c", "#pragma omp")
    assert (found["kind"], found["names"][0]) == (
        "imbalance",
        f"omp parallel in relax (imbalance.c:{line})",
    )
    assert "`omp thread 2`" in found["evidence"]
    shares = "SELECT dur FROM spans WHERE name LIKE 'omp implicit task%' ORDER BY dur"
    durations = [dur for (dur,) in tuples(trace, shares)]
    assert found["saving_ns"] == pytest.approx(sum(durations[-5:]) - sum(durations) / 4, rel=0.2)
    assert "lock_convoy" not in findings(trace)


def test_serial_code_is_idleness_and_no_imbalance(recorded):
    outside = findings(recorded(scenes(gcc), "serial_ends"))
    trace = recorded(scenes(), "single")
    inside = findings(trace)
    assert outside["idle_threads"]["title"].startswith("Idle threads: 3 of 4")
    assert outside["idle_threads"]["saving_ns"] >= 0.75 * 300_000_000
    assert inside["idle_threads"]["names"] == ["alone"]
    assert inside["idle_threads"]["saving_ns"] == pytest.approx(0.75 * lengths(trace)["alone"], 0.1)
    for found in (outside, inside):
        lesser = found.get("imbalance", {"saving_ns": 0})
        assert lesser["saving_ns"] < found["idle_threads"]["saving_ns"] / 4


def test_a_planted_lock_convoy_is_named(recorded):
    trace = recorded(clang(EXAMPLES / "convoy.c"), sched=True)
    name = f"omp lock in main (convoy.c:{line_of(EXAMPLES / 'convoy.c', 'omp_set_lock')})"
    found = trace.report().rows[0]
    assert (found["kind"], found["names"]) == ("lock_convoy", [name])
    assert found["saving_ns"] > lengths(trace)[name] / 2
    assert constructs(trace)["lock"] == 32
    # No two threads hold it at once, in any what-if.
    assert trace.whatif({name: 1000}).predicted_ns >= 950 * lengths(trace)[name]


def test_one_lock_taken_in_two_places_is_one_convoy(recorded):
    convoys = [r for r in recorded(scenes(), "two_sites").report().rows if "convoy" in r["kind"]]
    assert [len(row["names"]) for row in convoys] == [2]


def test_a_convoy_at_a_pthread_mutex_is_named(recorded):
    found = findings(recorded(scenes(), "mutex_convoy", options=("--threads",)))["lock_convoy"]
    assert found["names"] == ["pthread_mutex_lock in store"]


def test_the_runtimes_own_mutexes_are_left_out_of_threads(recorded):
    trace = recorded(scenes(), "barriers", options=("--threads",))
    assert not [name for name in lengths(trace) if "_cond" in name or "_mutex" in name]
    assert_in_series(trace, "before", "first", "second", "after")


def open_at_death(trace):
    query = "SELECT name FROM spans WHERE start + dur = (SELECT max(start + dur) FROM spans)"
    return sorted(name.partition(" in ")[0] for (name,) in tuples(trace, query))


def test_a_killed_program_shows_where_its_threads_were(recorded):
    killed = -signal.SIGKILL
    stuck = open_at_death(recorded(scenes(), "deadlock", status=killed))
    assert stuck == [*["omp implicit task"] * 2, "omp lock", "omp lock wait", "omp parallel"]
    # Idle workers are in no construct, though the runtime has not yet told them so.
    assert open_at_death(recorded(scenes(), "serial_death", status=killed)) == ["serial"]


def test_a_forked_child_records_its_own_regions(recorded):
    trace = recorded(scenes(), "forks")
    counts = constructs(trace)
    assert (counts["parallel"], counts["implicit task"], counts["barrier"]) == (2, 8, 8)
    assert_path_covers(trace)


def test_pausing_inside_regions_and_skipping_constructs(recorded):
    trace = recorded(scenes(), "pauses", options=("--skip", "omp barrier*"))
    counts = constructs(trace)
    assert (counts["critical"], counts["barrier"]) == (9, 0)
    assert "unclosed_span" not in problem_codes(assert_path_covers(trace))


def test_memory_is_flat(tmp_path):
    def run(rounds):
        done, trace = record_openmp(tmp_path, scenes(), "many", rounds)
        tasks, kilobytes = map(int, done.stdout.split())
        assert tasks == constructs(trace)["task"] == 100 * rounds
        return kilobytes

    # A task's record alone has over 100 bytes.
    assert run(300) - run(20) < 1000
