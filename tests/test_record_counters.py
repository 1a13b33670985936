"""--counters: perf events, PAPI and its software-defined events."""

import os
import struct
import subprocess
from pathlib import Path

import pytest
from recorded import compiled, record
from support import ROOT, problem_codes, run, tuples

import longpole
from longpole.record import counter_checks, counter_probes

SOURCES = Path(__file__).parent / "counters"
EXAMPLES = ROOT / "examples" / "counters"
OWN_FAULTS = 250
"""What a thread may fault in beyond its pages: its stack, and code that runs for the first time."""


@pytest.fixture(scope="module")
def perf_events():
    if error := counter_probes.perf()["software"]:
        pytest.skip(f"the kernel refuses perf events: {os.strerror(error)}")


@pytest.fixture(scope="module")
def papi():
    if not Path("/usr/include/sde_lib.h").exists():
        if os.environ.get("CI"):
            pytest.fail("CI needs libpapi-dev")
        pytest.skip("no PAPI; install the package libpapi-dev")


def lives():
    return compiled(SOURCES / "lives.c")


def pmu(*flags):
    return compiled(SOURCES / "pmu.c", "-shared", "-fPIC", *flags)


def counted(parent, names, *command, options=(), env=None):
    done, folder = record(parent, *command, options=["--counters", names, *options], env=env)
    return done, longpole.load(folder)


def rows_of(trace):
    return trace.stats(by="counter").rows


def assert_faults_are_counted(done, trace, name, threads):
    assert done.returncode == 0, done.stderr
    pages = dict(map(int, line.split()) for line in done.stdout.splitlines())
    rows = {row["tid"]: row for row in rows_of(trace) if row["name"].removesuffix(":u") == name}
    assert len(pages.keys() & rows.keys()) == threads
    for tid in pages.keys() & rows.keys():
        assert (rows[tid]["type"], rows[tid]["scope"]) == ("total", "thread")
        assert pages[tid] <= rows[tid]["total"] < pages[tid] + OWN_FAULTS
    return rows


def test_each_thread_is_counted_from_start_to_end(perf_events, tmp_path, babeltrace2):
    done, folder = record(
        tmp_path, lives(), "all", options=["--counters", "page-faults", "--counter-period", "60s"]
    )
    trace = longpole.load(folder)
    rows = assert_faults_are_counted(done, trace, "page-faults", 5)
    assert (done.stderr, problem_codes(trace.stats())) == ("", {})
    # The child that execs counts once, and the recorder's own threads not at all.
    assert len(rows) == len(rows_of(trace)) == 6
    assert babeltrace2(folder).stdout.count(" counter: ") == 12


@pytest.mark.parametrize(("scene", "threads"), [("unannounced", 2), ("pthread_exit", 2)])
def test_unusual_threads(perf_events, tmp_path, scene, threads):
    options = ["--counter-period", "10ms"]
    done, trace = counted(tmp_path, "page-faults", lives(), scene, options=options)
    assert len(assert_faults_are_counted(done, trace, "page-faults", 1)) == threads


def test_the_program_keeps_its_descriptors_and_status(perf_events, tmp_path):
    alone = subprocess.run([lives(), "descriptors"], capture_output=True, text=True)
    done, _ = counted(tmp_path, "page-faults,task-clock", lives(), "descriptors")
    assert (done.returncode, done.stdout) == (3, alone.stdout)


def test_a_thread_sanitizer_finds_nothing(perf_events, tmp_path):
    program, options = compiled(EXAMPLES / "queue.c", "-fsanitize=thread"), ["--flush-every", "1ms"]
    done, trace = counted(tmp_path, "task-clock", program, options=options)
    assert (done.returncode, done.stderr) == (0, "")
    assert sum(row["name"] == "task-clock" for row in rows_of(trace)) >= 3


def test_what_is_refused_takes_one_line_for_the_run(perf_events, tmp_path):
    names = "cycles,nothing,page-faults,cs,nowhere/event=1,umask=2/"
    env = {"LD_PRELOAD": pmu(), "STAND_IN_PARANOID": 1}
    done, trace = counted(tmp_path, names, lives(), "all", env=env)
    [line] = done.stderr.splitlines()
    assert "nothing: perf has no such event; cs: no permission" in line
    assert "nowhere/event=1,umask=2/: this machine has no PMU nowhere" in line
    assert {row["name"] for row in rows_of(trace)} == {"cycles:u", "page-faults:u"}
    assert_faults_are_counted(done, trace, "cycles", 5)
    assert list(problem_codes(trace.stats())) == ["source_unavailable"]


def readings(folder, **files):
    """Each is (value, time enabled, time running), as the kernel gives it."""
    folder.mkdir()
    for name, rows in files.items():
        (folder / name).write_bytes(b"".join(struct.pack("3Q", *row) for row in rows))
    return {"LD_PRELOAD": pmu(), "STAND_IN_READINGS": folder}


def test_a_machine_without_hardware_counters_records_the_rest(tmp_path):
    env = readings(tmp_path / "readings", **{"1-1-0--1": [(7, 1, 1)]})
    done, trace = counted(tmp_path, "cycles,task-clock,LLC-load-misses", lives(), env=env)
    assert done.stderr == (
        "longpole: counters are left out: cycles, LLC-load-misses: "
        "this machine has no such hardware counter\n"
    )
    assert [(r["name"], r["unit"], r["total"]) for r in rows_of(trace)] == [("task-clock", "ns", 7)]


def test_multiplexed_counts_are_scaled_in_each_period(tmp_path):
    shared = [(100, 10, 10), (200, 30, 15), (200, 40, 15), (260, 50, 25)]
    env = readings(tmp_path / "readings", **{"3-10002-0--1": shared, "4-1c4-0--1": shared[:1]})
    options = ["--counter-period", "5ms"]
    _, trace = counted(tmp_path, "LLC-load-misses,r1c4", "sleep", "0.3", options=options, env=env)
    query = "SELECT name, list(value ORDER BY start) FROM counters GROUP BY 1 ORDER BY 1"
    assert tuples(trace, query) == [
        ("LLC-load-misses", [0, 100, 500, 500, 620]),
        ("r1c4", [0, 100]),
    ]


def test_uncore_and_energy_events_are_summed_by_socket(tmp_path):
    files = {
        "power/type": 20,
        "power/cpumask": "0,8",
        "power/format/event": "config:0-7",
        "power/events/energy-pkg": "event=0x02",
        "power/events/energy-pkg.scale": "2.3283064365386962890625e-10",
        "power/events/energy-pkg.unit": "Joules",
    }
    for box in range(2):
        files |= {
            f"uncore_imc_{box}/type": 30 + box,
            f"uncore_imc_{box}/cpumask": "0,8",
            f"uncore_imc_{box}/format/event": "config:0-7,32-35",
            f"uncore_imc_{box}/format/filter": "config1:4-7",
        }
    files = {f"bus/event_source/devices/{name}": text for name, text in files.items()}
    files |= {f"devices/system/cpu/cpu{8 * n}/topology/physical_package_id": n for n in range(2)}
    for name, text in files.items():
        (tmp_path / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sys" / name).write_text(f"{text}\n")
    counts = {"20-2-0-0": 3 << 32, "20-2-0-8": 5 << 32}
    counts |= {f"{t}-100000004-30-{cpu}": t + cpu for t in (30, 31) for cpu in (0, 8)}
    env = readings(tmp_path / "readings", **{name: [(n, 1, 1)] for name, n in counts.items()})
    imc = "imc/event=0x104,filter=3/"
    env["SYSFS_PATH"] = tmp_path / "sys"
    done, trace = counted(tmp_path, f"power/energy-pkg/,{imc},imc/filter=16/", lives(), env=env)
    assert done.stderr.endswith("imc/filter=16/: its PMU has no event or term filter=16\n")
    keys = ("name", "unit", "scope", "scope_id", "total")
    assert sorted(tuple(map(row.get, keys)) for row in rows_of(trace)) == [
        (imc, "", "socket", "0", 61),
        (imc, "", "socket", "1", 77),
        ("power/energy-pkg/", "J", "socket", "0", 3),
        ("power/energy-pkg/", "J", "socket", "1", 5),
    ]


def test_papi_counts_each_thread(perf_events, papi, tmp_path):
    """The real PAPI, which attaches to a thread only if it finds a hardware counter."""
    library = pmu("-Wl,--no-as-needed", "-lpapi")
    (tmp_path / "libpapi.so").symlink_to(library)
    name = "perf::PERF_COUNT_SW_PAGE_FAULTS"
    env = {"LD_LIBRARY_PATH": tmp_path}
    done, trace = counted(tmp_path, f"{name},PAPI_NOTHING", lives(), "all", env=env)
    [line] = done.stderr.splitlines()
    assert 'PAPI_NOTHING: PAPI says "' in line
    assert_faults_are_counted(done, trace, name, 4)


def test_software_defined_events(papi, tmp_path):
    solver = compiled(EXAMPLES / "solver.c", "-lsde")
    names, options = "sde:::solver::*,sde:::other::thing", ["--counter-period", "1ms"]
    done, trace = counted(tmp_path, names, "sh", "-c", f"sleep 0; {solver}; :", options=options)
    assert done.stderr == (
        "longpole: counters are left out: sde:::other::thing: "
        "the program registered no such event with libsde.so\n"
    )
    rows = {row["name"].removeprefix("sde:::solver::"): row for row in rows_of(trace)}
    assert {name: (row["type"], row["last"]) for name, row in rows.items()} == {
        "iterations": ("total", 20),
        "restarts": ("total", 4),
        "flops": ("total", 20_000),
        "residual": ("level", 2**-20),
    }
    assert (rows["iterations"]["total"], rows["residual"]["max"]) == (20, 1)
    assert rows["iterations"]["samples"] > 2


@pytest.mark.parametrize("names", ["", "a,,b", "cpu/event=1", ",".join(map(str, range(65)))])
def test_bad_lists_are_refused(names):
    done = run("record", "--counters", names, "--", "true")
    assert (done.returncode, "is not a list of 1 to 64 events" in done.stderr) == (2, True)


def test_the_doctor_checks_each_source(perf_events, papi):
    checks = counter_checks.examine(os.environ, has_nvidia=False, has_amd=False)
    status = {check.check: check.status for check in checks}
    assert status == {"perf counters": "ok", "PAPI": "ok", "NVML": "absent", "AMD SMI": "absent"}
