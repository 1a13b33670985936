"""What a recording covers when it is limited in time, and what it says about the rest."""

import subprocess
import sys
import textwrap

import pytest
from recorded import compiled, record, record_command
from support import MS, by_name, problem_codes

import longpole

MARKERS = ["--sources", "markers"]


def recorded(tmp_path, script, *options):
    head = "import longpole, os, resource, threading, time\nfrom longpole import span\n"
    done, folder = record(
        tmp_path, sys.executable, "-c", head + textwrap.dedent(script), options=[*MARKERS, *options]
    )
    assert done.returncode in (0, -9), done.stderr
    return longpole.load(folder).stats(), folder


@pytest.mark.parametrize("silence", ["longpole.pause()", "span('hung').__enter__()"])
def test_a_flight_recording_keeps_what_came_before_a_long_silence(tmp_path, silence):
    script = f"""
        for _ in range(10):
            with span("step"): pass
        {silence}
        time.sleep(0.7)
        os.kill(os.getpid(), 9)"""
    stats, _ = recorded(tmp_path, script, "--keep-last", "400ms")
    assert by_name(stats, "count")["step"] == 10


def test_a_range_from_before_a_flight_recording_is_cut_to_it(tmp_path):
    script = """
        with span("all"):
            for _ in range(60):
                with span("step"): time.sleep(0.005)"""
    stats, _ = recorded(tmp_path, script, "--keep-last", "100ms")
    assert by_name(stats, "total_ns")["all"] == stats.totals["extent_ns"] == 100 * MS
    assert problem_codes(stats) == {"flight_recording": 1}


def test_a_range_that_is_open_at_a_kill_ends_where_recording_did(tmp_path):
    script = """
        with span("all"):
            longpole.pause()
            time.sleep(0.5)
            os.kill(os.getpid(), 9)"""
    stats, _ = recorded(tmp_path, script)
    assert by_name(stats, "total_ns")["all"] < 400 * MS


@pytest.mark.parametrize("options", [["--only-within", "typo"], ["--paused"], ["--delay", "99s"]])
def test_a_process_that_never_recorded_is_named(tmp_path, options):
    stats, _ = recorded(tmp_path, "with span('step'): pass", *options)
    assert stats.totals["spans"] == 0
    assert problem_codes(stats)["never_recorded"] == 1


def test_recording_outlasts_a_shortage_of_descriptors(tmp_path):
    script = """
        def work():
            with span("starved"): pass
        with span("before"): pass
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        (thread := threading.Thread(target=work)).start()
        thread.join()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for _ in range(1000):
            with span("after"): pass"""
    stats, _ = recorded(tmp_path, script)
    assert by_name(stats, "count") == {"before": 1, "after": 1000}
    assert problem_codes(stats) == {"discarded_events": 1}


def test_a_copy_that_lacks_a_stream_says_so(tmp_path):
    _, folder = recorded(tmp_path, "with span('step'): pass")
    next(folder.glob("*/thread0")).unlink()
    assert problem_codes(longpole.load(folder).stats())["missing_file"] == 1


def test_no_message_goes_into_a_file_that_took_standard_errors_place(tmp_path):
    program = compiled("""
        #include <fcntl.h>
        #include <sys/resource.h>
        #include <unistd.h>
        #include "longpole.h"
        int main(int count, char** words) {
          close(2);
          int data = open(words[1], O_WRONLY | O_CREAT, 0600);
          setrlimit(RLIMIT_FSIZE, &(struct rlimit){50000, 50000});
          for (int step = 0; step < 100000; ++step) longpole_begin("step"), longpole_end();
          return data != 2 || write(data, "data", 4) != 4;
        }""")
    done, folder = record(tmp_path, program, tmp_path / "data", options=MARKERS)
    assert done.returncode == 0
    assert (tmp_path / "data").read_text() == "data"
    assert "recording_stopped" in problem_codes(longpole.load(folder).stats())


def test_the_report_passes_over_the_programs_own_folders(tmp_path):
    folder = tmp_path / "run"
    script = f"""import longpole, os
with longpole.span("save"):
    os.mkdir("{folder}/checkpoints")
    open("{folder}/checkpoints/model", "w").write("weights"), open("{folder}/log", "w")"""
    command = record_command(folder, sys.executable, "-c", script, options=MARKERS, report=True)
    assert "Critical path" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_fresh_folder_is_one_whose_conversion_is_free_too(tmp_path):
    (tmp_path / "longpole-run-1.json").write_text("[]")
    command = [sys.executable, "-m", "longpole", "record", "--no-report", "--to", "chrome", "--"]
    script = "import longpole\nwith longpole.span('step'): pass"
    subprocess.run([*command, sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "longpole-run-1.json").read_text() == "[]"
    assert "step" in (tmp_path / "longpole-run-2.json").read_text()
