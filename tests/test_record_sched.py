"""Context switches and wake-ups, from the program to the report."""

import ctypes
import errno
import os
import platform
import random
import shutil
import struct
import subprocess
import sys

import pytest
from cuda_programs import cuda_program, record_cuda
from recorded import compiled, record_command
from scheduling import (
    blocked_on_path,
    finding,
    need,
    on_path,
    record,
    recorded_scene,
    scenes,
    without_privileges,
)
from support import ROOT, problem_codes
from support import tuples as plain_tuples

import longpole
from longpole.model.units import duration

MS = 1_000_000
USERS = pytest.mark.parametrize("user", [None, without_privileges])


def tuples(trace, query):
    """In the query, `placed` is the spans with their threads and arguments."""
    placed = """SELECT s.*, t.track_name, t.pid, t.tid, args
                FROM spans s JOIN tracks t USING (track) LEFT JOIN args USING (id)"""
    return plain_tuples(trace, f"WITH placed AS ({placed}) {query}")


def states_in(trace, name):
    return tuples(
        trace,
        f"""SELECT s.name, count(*), sum(s.dur) FROM placed s, placed r
            WHERE r.name = '{name}' AND s.kind = 'sched' AND s.tid = r.tid
                AND s.start >= r.start AND s.start < r.start + r.dur
            GROUP BY ALL ORDER BY ALL""",
    )


def test_switches_equal_the_programs_own_count_without_privileges(tmp_path, babeltrace2):
    trace, done, folder = recorded_scene(tmp_path, "sleeps", preexec_fn=without_privileges)
    states = {name: (count, ns) for name, count, ns in states_in(trace, "naps")}
    # A switch may fall between the program's count and its marker.
    assert 0 <= int(done.stdout) - sum(count for count, _ in states.values()) <= 2
    [slept] = (row for row in trace.path(within="naps").rows if row["name"] == "naps")
    assert states["blocked"][0] >= 15 and slept["ns"] >= slept["blocked_ns"] > 30 * MS
    assert tuples(trace, "SELECT count(*) FROM operations") == [(0,)]

    stats = trace.stats()
    naps = next(row for row in stats.rows if row["name"] == "naps")
    assert naps["self_ns"] == naps["total_ns"] and problem_codes(stats) == {}
    [(extent,)] = tuples(
        trace, "SELECT max(start + dur) - min(start) FROM placed WHERE kind = 'range'"
    )
    assert stats["totals"]["extent_ns"] == trace.path()["length_ns"] == extent
    read = babeltrace2(folder)
    assert (read.stderr, read.stdout.count("\n")) == ("", stats["totals"]["events"])
    told = finding(trace, "host_work")
    assert told["names"] == ["naps"] and "blocked" in told["evidence"]
    halved = trace.whatif(scale={"naps": 0.5}, within="naps")
    assert halved["predicted_ns"] == pytest.approx(halved["baseline_ns"] / 2, rel=0.001)


@USERS
def test_the_report_names_a_preempted_thread(tmp_path, user):
    need("scheduler")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the example needs two cores")
    program = compiled(ROOT / "examples" / "linux" / "preempted.c", "-O2")
    _, folder = record(tmp_path, "sh", "-c", f"date; {program}; date", preexec_fn=user)
    trace = longpole.load(folder)
    assert tuples(trace, "SELECT count(DISTINCT pid) FROM placed") == [(1,)]
    lost = dict(
        tuples(
            trace,
            """SELECT track_name, sum(dur) FROM placed WHERE name = 'runnable'
               AND track_name LIKE 'solver%' GROUP BY ALL""",
        )
    )
    found = finding(trace, "preempted")
    thread, place = found["names"]
    # On a busy machine, the other solver is pre-empted too.
    assert thread.startswith("solver-") and place == "solve" and "pre-empted" in found["title"]
    if lost["solver-1 (scheduler)"] > 2 * lost.get("solver-0 (scheduler)", 0):
        assert thread.startswith("solver-1")
    takers = tuples(
        trace,
        """SELECT DISTINCT args ->> 'taken_by' FROM placed
           WHERE name = 'runnable' AND track_name LIKE 'solver-1%' AND args IS NOT NULL""",
    )
    assert any(taker.startswith("hog (tid ") for (taker,) in takers)
    assert 0 < found["saving_ns"] <= trace.path()["length_ns"] - 149 * MS


def test_the_path_follows_a_wake_up_through_a_pipe(tmp_path):
    need("wake-ups")
    trace, _, _ = recorded_scene(tmp_path, "pipe")
    path = trace.path(within="fetch")
    assert path["inferred_ns"] == 0 and on_path(trace, within="fetch")["running"] >= 55 * MS
    assert any("`producer (tid" in each["evidence"] for each in trace.report().rows)


def test_a_short_wait_for_a_watchdog_does_not_put_its_sleep_on_the_path(tmp_path):
    need("wake-ups")
    query = "SELECT coalesce(max(dur), 0) FROM placed WHERE name = 'blocked' AND tid = pid"
    # The wait is a long one if the kernel keeps the watchdog from running.
    traces = (recorded_scene(tmp_path, "watchdog")[0] for _ in range(10))
    trace = next(each for each in traces if tuples(each, query)[0][0] <= 7 * MS)
    assert blocked_on_path(trace) < 100 * MS


def test_a_gap_that_states_divide_is_told_whole(tmp_path):
    script = """import longpole, time
with longpole.span("before"): pass
for _ in range(10): time.sleep(0.02)
with longpole.span("after"): pass"""
    _, folder = record(tmp_path, sys.executable, "-c", script)
    trace = longpole.load(folder)
    [(gap,)] = tuples(trace, "SELECT max(start) - min(start + dur) FROM spans WHERE kind = 'range'")
    evidence = finding(trace, "untraced_host_time")["evidence"]
    assert f"is {duration(gap)}, " in evidence and "after `before`" in evidence


def test_records_that_the_kernel_drops_are_counted(tmp_path):
    trace, _, _ = recorded_scene(tmp_path, "overflow", options=["--buffer-size", "4KiB"])
    kept = sum(count for _, count, _ in states_in(trace, "naps"))
    assert kept < 600 <= problem_codes(trace.stats())["discarded_events"] + 2 * kept


def test_a_killed_program_keeps_its_switches(tmp_path):
    need("scheduler")
    _, folder = record(tmp_path, scenes(), "killed")
    assert "blocked" in [name for name, _, _ in states_in(longpole.load(folder), "naps")]


def forbid_perf_events():
    """As a container does."""
    number = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50000 | errno.EPERM)]
    steps.append((6, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    prctl(38, 1, 0, 0, 0)
    prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)


def test_a_refusal_takes_one_line_and_the_rest_is_recorded(tmp_path):
    done, folder = record(tmp_path, scenes(), "pauses", preexec_fn=forbid_perf_events)
    [line] = done.stderr.splitlines()
    assert done.returncode == 0 and "context switches are not recorded" in line
    assert {row["name"] for row in longpole.load(folder).stats().rows} == {"before", "after"}


SYNCS = """
#include <longpole.h>
#include "stand_in.h"
int main(void) {
  for (int step = 0; step < 4; ++step) {
    longpole_begin("step");
    stand_in_launch("long_kernel", 30000000, NULL);
    cudaDeviceSynchronize();
    longpole_end();
  }
}
"""


def test_sleeping_in_a_sync_changes_no_edge_and_no_answer(tmp_path):
    need("scheduler")
    _, folder = record_cuda(tmp_path, cuda_program(SYNCS), sched=True)
    whole = longpole.load(folder)
    plain = longpole.load([each for each in folder.glob("[!.]*") if "-sched-" not in each.name])
    assert "blocked" in [name for name, _, _ in states_in(whole, "cudaDeviceSynchronize")]

    def answers(trace):
        edges = "SELECT source_time, target_time, kind, bound FROM edges ORDER BY ALL"
        return (
            [edge for edge in tuples(trace, edges) if edge[2] != "wake up"],
            [row for row in trace.stats().rows if row["kind"] != "sched"],
            trace.whatif(scale={"long_kernel": 0.5})["predicted_ns"],
            on_path(trace)["long_kernel"],
            finding(trace, "kernel")["saving_ns"],
        )

    assert answers(whole) == answers(plain)


def test_a_kernel_trace_beside_it_gives_the_wake_ups_and_nothing_counts_twice(tmp_path, perf):
    need("wake-ups")
    folder, data, kernel = tmp_path / "run", tmp_path / "perf.data", tmp_path / "kernel"
    command = ["perf", "record", "-q", "-a", "-k", "CLOCK_MONOTONIC", "-o", data]
    command += ["-e", "sched:sched_switch", "-e", "sched:sched_waking", "--no-buildid", "--"]
    launcher = record_command(folder, scenes(), "pipe", sched=True)
    subprocess.run([*command, *launcher], check=True, timeout=60)
    assert perf("data", "convert", "-i", data, "--to-ctf", kernel).returncode == 0
    alone, both = longpole.load(folder), longpole.load([folder, kernel])
    [blocked_alone], [blocked] = (
        [ns for name, _, ns in states_in(trace, "fetch") if name == "blocked"]
        for trace in (alone, both)
    )
    assert blocked == pytest.approx(blocked_alone, rel=0.05)
    times = on_path(both, within="fetch")
    assert times["untraced host time"] >= 55 * MS > 5 * blocked_on_path(both, within="fetch")


def test_damage_is_never_fatal(tmp_path):
    _, _, folder = recorded_scene(tmp_path, "pipe", options=["--sample"])
    numbers, reported = random.Random(5), 0
    for case in range(8):
        copy = shutil.copytree(folder, tmp_path / str(case))
        [file] = copy.glob(f"*-sched-*/{numbers.choice(['definitions', 'intervals'])}")
        content = bytearray(file.read_bytes())
        for _ in range(6):
            content[numbers.randrange(len(content))] = numbers.randrange(256)
        file.write_bytes(content[: numbers.choice([len(content), len(content) // 2])])
        path = longpole.load(copy).path()
        assert sum(row["ns"] for row in path.rows) == path["length_ns"] > 0
        reported += bool(problem_codes(path))
    assert reported >= 3
