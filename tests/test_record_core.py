"""The recorder's core within one process: threads, signals, limits and loss."""

import random
import re
import subprocess

import pytest
from recorded import compiled, record, record_command
from recordings import (
    clock_values,
    counted,
    load_checked,
    printed,
    problems,
    processes_in,
    program,
    run_sources,
)
from support import MS, ROOT, tuples

import longpole
from longpole.readers.ctf import jobs

TINY_BUFFERS = ["--buffer-size", "4KiB"]


def scene(tmp_path, *arguments, status=0, **keywords):
    done, folder = record(tmp_path, program("threads"), *arguments, **keywords)
    assert done.returncode in (status, 128 - status), done.stderr
    return done, folder


def test_thousands_of_threads_come_and_go(tmp_path, babeltrace2):
    _, folder = scene(tmp_path, "churn", 3000)
    trace = load_checked(babeltrace2, folder)
    assert (counted(trace), problems(trace)) == ({"short life": 6000, "left open": 300}, {})
    query = """SELECT spans, count(*) FROM (SELECT count(*) AS spans FROM spans
               WHERE name = 'short life' GROUP BY track) GROUP BY 1 ORDER BY 1"""
    assert tuples(trace, query) == [(1, 1000), (2, 1000), (3, 1000)]
    assert len(list(processes_in(folder)[0].iterdir())) <= 3 + 4


def test_the_process_ends_with_its_last_thread_when_main_leaves_first(tmp_path, babeltrace2):
    done, folder = scene(tmp_path, "leave-first", options=TINY_BUFFERS)
    assert done.stdout == "flushed at exit\n"
    trace = load_checked(babeltrace2, folder)
    assert (counted(trace), problems(trace)) == ({"in main": 2000, "after main": 2000}, {})


def test_a_signal_handlers_ranges_are_kept_or_counted(tmp_path, babeltrace2):
    done, folder = scene(tmp_path, "interrupted", options=TINY_BUFFERS)
    steps, signals = map(int, done.stdout.split())
    trace = load_checked(babeltrace2, folder)
    kept = sum(count for name, count in counted(trace).items() if name.startswith("signal"))
    assert counted(trace).total() - kept == steps
    assert kept > 0
    assert kept + problems(trace).get("discarded_events", 0) == signals
    assert set(problems(trace)) <= {"discarded_events"}


def test_markers_before_and_after_main(tmp_path, babeltrace2):
    _, folder = scene(tmp_path, "lifetime")
    names = ["whole life", "constructor", "thread", "key destructor", "atexit", "destructor"]
    trace = longpole.load(folder)
    assert [name for (name,) in tuples(trace, "SELECT name FROM spans ORDER BY start")] == names
    assert printed(babeltrace2, folder)["range"] == counted(trace)
    assert problems(trace) == {}


def test_waiting_loses_nothing_and_an_interval_takes_few_bytes(tmp_path, monkeypatch):
    _, folder = scene(tmp_path, "flood", 100_000, status=5, options=TINY_BUFFERS)
    monkeypatch.setattr(jobs, "LEAST_SLICE_BYTES", 1)
    trace = longpole.load(folder)
    assert (counted(trace), problems(trace)) == ({"step": 200_000, "a new name": 1}, {})
    assert tuples(trace, "SELECT count(DISTINCT (track, start)) FROM spans") == [(200_001,)]
    assert trace.stats().totals["extent_ns"] < 60_000 * MS
    assert sum(file.stat().st_size for file in folder.glob("*/*")) < 13 * 200_000


def test_kept_and_lost_add_up_when_events_are_dropped(tmp_path, babeltrace2):
    options = [*TINY_BUFFERS, "--when-full", "drop", "--watermark", "100"]
    _, folder = scene(tmp_path, "flood", 100_000, status=5, options=options)
    trace = load_checked(babeltrace2, folder)
    lost = problems(trace)["discarded_events"]
    assert counted(trace).total() + lost == 200_001
    assert f"discarded {lost} event" in babeltrace2(processes_in(folder)[0]).stderr


def assert_stopped_with_a_message(done, trace):
    assert (done.returncode, done.stdout) == (5, "finished\n")
    assert done.stderr.count("longpole: recording stopped") == 1
    found = problems(trace)
    assert counted(trace).total() > 1000
    assert counted(trace).total() + found.pop("discarded_events") == 200_001
    assert found == {"recording_stopped": 1}


def test_a_limit_on_file_size_stops_only_the_recording(tmp_path, babeltrace2):
    done, folder = record(tmp_path, program("threads"), "flood", 100_000, 200_000)
    assert_stopped_with_a_message(done, load_checked(babeltrace2, folder))


def test_a_limit_too_small_for_any_recording_spares_the_program(tmp_path):
    done, folder = scene(tmp_path, "flood", 100, 0, status=5)
    assert done.stdout == "finished\n"
    assert "longpole: nothing is recorded" in done.stderr
    assert processes_in(folder) == []


def test_a_full_disk_stops_only_the_recording(tmp_path, babeltrace2):
    (disk := tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=300k small {disk}"
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*in_namespace, mount], capture_output=True).returncode:
        pytest.skip("the kernel allows no mounts in a namespace of our own")
    script = f'{mount} && "$@"; status=$?; cp -r {disk}/run {tmp_path}; exit $status'
    command = record_command(disk / "run", program("threads"), "flood", 100_000)
    done = subprocess.run([*in_namespace, script, "sh", *command], capture_output=True, text=True)
    assert "No space left" in done.stderr
    assert_stopped_with_a_message(done, load_checked(babeltrace2, tmp_path / "run"))


def test_a_flight_recorder_keeps_the_end_in_little_space(tmp_path, babeltrace2):
    options = ["--keep-last", "60ms", "--buffer-size", "16KiB"]
    done, folder = scene(tmp_path, "fly", 700, status=-9, options=options)
    on_disk, trace = printed(babeltrace2, folder)["range"], longpole.load(folder)
    kept = counted(trace)
    assert set(kept) == {"whole flight", "step", "landing"}
    assert kept["step"] <= on_disk["step"] < int(done.stdout) / 2
    ends = clock_values(babeltrace2, folder, "range")
    # The last event's time is noted only now and then.
    noted = int(re.search(r"last_event = (\d+)", babeltrace2(folder).stdout)[1])
    assert max(ends) - 500 * MS < noted <= max(ends)
    assert kept.total() - 1 == sum(end >= noted - 60 * MS for end in ends)
    assert problems(trace) == {"unclosed_span": 1, "flight_recording": 1}


def test_a_flight_recorder_can_be_read_while_it_removes_its_files(tmp_path):
    folder, options = tmp_path / "run", ["--keep-last", "50ms"]
    command = record_command(folder, program("threads"), "fly", 1200, options=options)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as launcher:
        while not list(folder.glob("*/thread0-1*")):
            with pytest.raises(subprocess.TimeoutExpired):
                launcher.wait(0.01)
        for _ in range(3):
            trace = longpole.load(folder)
            assert counted(trace)["whole flight"] == 1
            assert tuples(trace, "SELECT count(*) - count(DISTINCT start) FROM spans") == [(0,)]
            assert set(problems(trace)) <= {"unclosed_span", "still_recording", "flight_recording"}


def test_deep_nesting_is_kept_up_to_the_limit_and_counted_beyond(tmp_path):
    _, folder = scene(tmp_path, "nest", 2**16 + 10)
    trace = longpole.load(folder)
    query = "SELECT name, count(DISTINCT depth), max(depth) FROM spans GROUP BY 1 ORDER BY 1"
    assert tuples(trace, query) == [("afterwards", 1, 0), ("level", 2**16, 2**16 - 1)]
    assert problems(trace)["discarded_events"] == 10


def test_long_and_odd_names(tmp_path, babeltrace2):
    numbers = random.Random(4)
    odd = ['"; };\n\\', "\x1b[31m'--", "日本語", " ", "x" * 32_768, "y" * 100_000]
    names = [name.encode() for name in odd] + [b"\xff\xc3", *(b"%d" % n for n in range(3000))]
    names += [bytes(numbers.choices(range(1, 256), k=numbers.randrange(1, 40))) for _ in range(99)]
    (listing := tmp_path / "names").write_bytes(b"\0".join(names))
    with listing.open("rb") as given:
        _, folder = scene(tmp_path, "names", stdin=given, options=TINY_BUFFERS)
    trace = load_checked(babeltrace2, folder)
    kept = [name for (name,) in tuples(trace, "SELECT full_name FROM spans ORDER BY start")]

    def valid(text):
        return re.sub("\ufffd+", "\ufffd", text)

    assert list(map(valid, kept)) == [
        *(valid(name[:32_768].decode(errors="replace")) for name in names),
        "",
    ]


def test_names_beyond_the_limit_share_one(tmp_path):
    assert "too many distinct names" in run_sources(tmp_path, "too-many-names").stderr
    trace = longpole.load(tmp_path)
    assert counted(trace) == {"last": 1, "(too many names)": 2}
    assert problems(trace) == {"too_many_names": 1}


def test_many_threads_under_the_thread_sanitizer(tmp_path):
    done = run_sources(tmp_path, "many-threads", LONGPOLE_BUFFER_BYTES="4096")
    assert (done.returncode, done.stderr) == (0, "")
    rounds, kernels = map(int, done.stdout.split())
    trace = longpole.load(tmp_path)
    kept = counted(trace)
    assert (kept.pop("call"), kept.pop("free"), kept.pop("kernel")) == (rounds, rounds, kernels)
    assert kept.total() == tuples(trace, "SELECT count(*) FROM operations")[0][0] == rounds


def test_clients_under_the_thread_sanitizer(tmp_path):
    client = compiled(ROOT / "tests/clients/busy.c", "-shared", "-fPIC", "-fsanitize=thread")
    done = run_sources(tmp_path, "many-threads", LONGPOLE_CLIENTS=str(client))
    ranges = 2 * int(done.stdout.split()[0])
    assert done.stderr == f"dropping {ranges} {ranges}\nwaiting {ranges} {ranges}\n"


def test_dropping_forgetting_and_pausing_under_the_thread_sanitizer(tmp_path, babeltrace2):
    settings = {"BUFFER_BYTES": 4096, "WHEN_FULL": "drop", "KEEP_LAST": 20 * MS, "FLUSH_EVERY": MS}
    environment = {f"LONGPOLE_{name}": str(value) for name, value in settings.items()}
    done = run_sources(tmp_path, "many-threads", PAUSES="1", **environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert "measurement_off" in problems(load_checked(babeltrace2, tmp_path))
