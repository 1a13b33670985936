"""`longpole record`: what the program sees, its signals, its folder, and each option."""

import fcntl
import json
import os
import pty
import random
import shutil
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest
from recorded import compiled, record, record_command
from support import MS, problem_codes, run

import longpole
from longpole.cli.main import main
from longpole.record.installation import library_folder

# Obeys its arguments in turn. `catch` prints each signal as it comes, and `line` waits for input.
PUPPET = r"""
#define _GNU_SOURCE
#include <longpole.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void print_signal(int number) { dprintf(1, "signal %d\n", number); }
static void* work(void* _) { longpole_begin("worker"); usleep(20000); longpole_end(); return 0; }

int main(int count, char** words) {
  for (char** word = words + 1; *word; ++word) {
    const char* value = strchr(*word, '=') ? strchr(*word, '=') + 1 : "";
    char letter;
    pthread_t other;
#define IS(verb) (strncmp(*word, verb, strlen(verb)) == 0)
    if (IS("range=")) longpole_begin(value), longpole_end();
    if (IS("many=")) for (int n = atoi(value); n--;) longpole_begin("many"), longpole_end();
    if (IS("begin=")) longpole_begin(value);
    if (IS("end")) longpole_end();
    if (IS("resume")) longpole_resume();
    if (IS("sleep=")) usleep(1000 * atoi(value));
    if (IS("catch=")) signal(atoi(value), print_signal);
    if (IS("raise=")) raise(atoi(value));
    if (IS("setsid")) setsid();
    if (IS("pid")) dprintf(1, "%d\n", getpid());
    if (IS("line")) while (read(0, &letter, 1) == 1 && letter != '\n') {}
    if (IS("exit=")) return atoi(value);
    if (IS("thread")) pthread_create(&other, 0, work, 0), pthread_join(other, 0);
  }
}
"""


@pytest.fixture(scope="module")
def puppet():
    return compiled(PUPPET)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts(folder):
    return {row["name"]: row["count"] for row in longpole.load(folder).stats().rows}


def default_signals():
    """A shell's background jobs ignore some."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def start():
    """Starts launchers, each in a process group of its own, and ends what is left of them."""
    started = []

    def launch(*command, options=(), report=False, env=None, folder="run"):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        launcher = subprocess.Popen(
            record_command(folder, *command, options=options, report=report),
            text=True,
            process_group=0,
            preexec_fn=default_signals,
            env=os.environ | (env or {}),
            **pipes,
        )
        started.append(launcher)
        return launcher

    yield launch
    for launcher in started:
        with launcher:
            launcher.kill()


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def wait_until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def environment_of(tmp_path, **keywords):
    done, _ = record(tmp_path, "env", "-0", **keywords)
    assert done.returncode == 0, done.stderr
    return dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1]), done.stderr


def test_the_report_goes_to_standard_error_and_the_rest_is_the_programs(tmp_path, puppet):
    script = f'cat; echo "$@"; echo own >&2; {puppet} begin=step sleep=2 end exit=7'
    words = ["sh", "-c", script, "sh", "--", "-o", "--help", "a  b"]
    done = run("record", "--no-sched", *words, input="input\n")
    assert (done.returncode, done.stdout) == (7, "input\n-- -o --help a  b\n")
    assert done.stderr.startswith("own\n" + run("report", "longpole-run-1").stdout)
    assert done.stderr.endswith("see `longpole report longpole-run-1`\n")
    assert "longpole-run-2" in run("record", "--no-report", puppet, "range=again").stderr
    assert (counts("longpole-run-1"), counts("longpole-run-2")) == ({"step": 1}, {"again": 1})


def test_the_program_inherits_what_it_would_without_the_launcher(tmp_path):
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)

    with (tmp_path / "passed").open("w") as passed:
        keywords = {"preexec_fn": prepare, "pass_fds": [passed.fileno()]}
        for command in (["grep", "^Sig[BIC]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
            plain = subprocess.run(command, capture_output=True, text=True, **keywords)
            done, _ = record(tmp_path, *command, **keywords)
            assert (done.returncode, done.stdout) == (0, plain.stdout)
        assert str(passed.fileno()) in done.stdout.split()


def test_the_environment_gains_only_what_loads_the_recorder(tmp_path, monkeypatch):
    for name in ("LANG", "LC_ALL", "LC_CTYPE", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    stale = {"LONGPOLE_PAUSED": "1", "LONGPOLE_SKIP": "*", "LONGPOLE_OUTPUT": "/nowhere"}
    own = {"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    seen, _ = environment_of(tmp_path, env=stale | own)
    changed = {name for name, _ in seen.items() ^ os.environ.items()}
    injections = {"CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"}
    where_found = {"LONGPOLE_CUPTI", "ROCP_TOOL_LIBRARIES", "ROCPROFILER_REGISTER_LIBRARY"}
    assert changed - where_found - {"LONGPOLE_LIBOMP"} == {*own, *injections, "LONGPOLE_OUTPUT"}
    ours = f"{library_folder()}/liblongpole"
    assert seen["LD_PRELOAD"] == f"{ours}-openmp.so:libm.so.6:{ours}.so"
    assert seen["ASAN_OPTIONS"].endswith(":detect_leaks=0")
    assert Path(seen["LONGPOLE_OUTPUT"]).parent == tmp_path


def test_recording_alone_imports_nothing_heavy(tmp_path, puppet):
    done, _ = record(tmp_path, puppet, "range=a", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "longpole.record.process" in imported
    assert not imported & {"duckdb", "pyarrow", "numpy", "rich", "platformdirs", "longpole._core"}


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_standard_stream_stays_closed(tmp_path, puppet, closed):
    script = f"[ -e /proc/$$/fd/{closed} ] || {puppet} range=a exit=5"
    done, folder = record(tmp_path, "sh", "-c", script, preexec_fn=lambda: os.close(closed))
    assert (done.returncode, counts(folder)) == (5, {"a": 1})


def test_pipes_end_with_the_program_and_not_with_the_launcher(start):
    launcher = start("sh", "-c", "exec >&-; read line; exit 4")
    assert launcher.stdout.read() == ""
    launcher.stdin.close()
    assert launcher.wait(30) == 4


def test_a_child_that_outlives_the_program_is_not_waited_for(start, puppet):
    launcher = start("sh", "-c", f"exec 3<&0; {puppet} line range=late pid <&3 &")
    assert launcher.wait(30) == 0
    assert launcher.communicate("\n", 30)[0].strip().isdecimal()
    assert counts("run") == {"late": 1}


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV", "SIGINT", "SIGPIPE", "SIGRTMIN"])
def test_the_launcher_dies_as_the_program_did(start, puppet, name):
    number = signal.Signals[name]
    launcher = start(puppet, "begin=open", f"raise={number}", report=name == "SIGSEGV")
    _, said = launcher.communicate(timeout=60)
    assert (launcher.returncode, counts("run")) == (-number, {"open": 1})
    assert f"signal {number}" in said
    assert ("see `longpole report run`" in said) == (name == "SIGSEGV")


@pytest.mark.parametrize("leaves_group", [[], ["setsid"]])
def test_each_signal_reaches_the_program_once(start, puppet, leaves_group):
    # Real-time signals queue, so a doubled one could not merge with the first.
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN]
    last = signal.SIGRTMAX
    launcher = start(
        puppet, *leaves_group, *(f"catch={n}" for n in (*numbers, last)), "pid", "line"
    )
    launcher.stdout.readline()
    sent = [(send, number) for send in (os.kill, os.killpg) for number in numbers] * 2
    random.Random(4).shuffle(sent)
    for send, number in sent:
        send(launcher.pid, number)
        assert launcher.stdout.readline() == f"signal {number}\n"
        os.kill(launcher.pid, last)
        assert launcher.stdout.readline() == f"signal {last}\n"
    assert (launcher.communicate("\n", 30)[0], launcher.returncode) == ("", 0)


def test_ctrl_c_on_a_terminal_comes_once(puppet):
    def take_terminal():
        default_signals()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    keyboard, terminal = pty.openpty()
    command = record_command("run", puppet, "catch=2", "catch=64", "range=a", "pid", "line")
    keywords = {"start_new_session": True, "preexec_fn": take_terminal, "text": True}
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, **keywords) as launcher:
        try:
            launcher.stdout.readline()
            os.write(keyboard, b"\x03")
            assert launcher.stdout.readline() == "signal 2\n"
            launcher.send_signal(64)
            assert launcher.stdout.readline() == "signal 64\n"
        finally:
            os.write(keyboard, b"\n")
        assert (launcher.stdout.read(), launcher.wait(30)) == ("", 0)
    os.close(keyboard)
    os.close(terminal)


def test_the_launcher_stops_and_continues_with_the_program(start, puppet):
    launcher = start(puppet, "pid", "line", f"raise={signal.SIGTSTP}", "exit=3")
    both = (launcher.pid, int(launcher.stdout.readline()))
    for send in (os.killpg, os.kill):
        send(launcher.pid, signal.SIGTSTP)
        wait_until(lambda: set(map(state, both)) == {"T"})
        send(launcher.pid, signal.SIGCONT)
        wait_until(lambda: set(map(state, both)) == {"S"})
    launcher.stdin.close()
    wait_until(lambda: set(map(state, both)) == {"T"})
    os.killpg(launcher.pid, signal.SIGCONT)
    assert launcher.wait(30) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_ending_the_launcher_ends_the_program_and_keeps_the_recording(start, puppet, number):
    launcher = start(puppet, "range=done", "begin=open", "pid", "line")
    program = int(launcher.stdout.readline())
    launcher.send_signal(number)
    assert launcher.wait(30) == -number
    wait_until(lambda: state(program) == "Z")
    assert counts("run") == {"done": 1, "open": 1}
    assert start("true").wait(30) == 2


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "no command"),
        ("--", "no command"),
        ("absent", "no command on the PATH"),
        ("./absent", "does not exist"),
        ("./notes.txt", "not executable"),
        ("my-app", "./my-app"),
        ("/usr", "is a folder"),
        ("x" * 300, "no command on the PATH"),
        ("--sources cuda,gpu true", "'gpu' is not one of"),
        ("--kinds= true", "not one of"),
        ("--skip= true", "empty"),
        ("--calls a\nb true", "line break"),
        ("--delay 5 true", "not a time"),
        ("--duration 0s true", "1ms to a year"),
        ("--keep-last 99999999999s true", "to a year"),
        ("--buffer-size 100 true", "4KiB to 256MiB"),
        ("--buffer-size 1GiB true", "4KiB to 256MiB"),
        ("--watermark 101 true", "1 to 100"),
        ("--when-full block true", "wait"),
        ("--pause-on KILL true", "cannot be used"),
        ("--pause-on RTMIN+40 true", "not a signal"),
        ("--flush-on USR3 true", "not a signal"),
        ("--pause-on USR1 --resume-on 10 true", "same signal"),
        ("--layout rocm true", "--to"),
        ("--backend nsys true", "rocprofv3"),
        ("--no-repor true", "--no-repor"),
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_bad_usage_exits_with_2_and_one_message(tmp_path, capsys, line, said):
    Path("notes.txt").touch()
    Path("my-app").touch(0o755)
    assert main(["record", *filter(None, line.split(" "))]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert said in err
    assert sorted(os.listdir()) == ["my-app", "notes.txt"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("content", "status", "said"),
    [
        (b"#!/bin/sh\r\nexit 9\r\n", 2, "needs /bin/sh"),
        (b"\x7fELF\0\0\0", 2, "cannot be started"),
        (b"exit $1\n", 9, "nothing was recorded"),
    ],
)
def test_a_file_starts_as_a_shell_would_start_it(content, status, said):
    Path("program").write_bytes(content)
    Path("program").chmod(0o755)
    done = run("record", "--no-sched", "./program", 9)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)
    assert said in done.stderr
    assert not list(Path().glob("longpole*"))


def test_nothing_recorded_says_why(tmp_path, puppet):
    static = compiled("int main(void) { return 6; }", "-static")
    done, folder = record(tmp_path, static, report=True)
    assert (done.returncode, list(folder.iterdir())) == (6, [])
    assert "linked statically" in done.stderr
    done, _ = record(tmp_path, puppet, options=["--delay", "9s"], report=True)
    assert "no marker" in done.stderr
    assert "--delay" in done.stderr


def test_an_earlier_run_is_refused_and_kept(puppet):
    Path("run").mkdir()
    Path("run/job.log").write_text("a scheduler's")
    assert subprocess.run(record_command("run", puppet, "range=first")).returncode == 0
    for folder, said in (("run", "earlier run"), ("run/job.log", "not a folder")):
        done = run("record", "-o", folder, "touch", "ran")
        assert (done.returncode, Path("ran").exists()) == (2, False)
        assert said in done.stderr
    assert (counts("run"), Path("run/job.log").read_text()) == ({"first": 1}, "a scheduler's")


def ranks(size, rank="PMI_RANK", count="PMI_SIZE"):
    return [{rank: str(each), count: str(size)} for each in range(size)]


def test_ranks_share_a_folder_and_give_one_report(start, puppet):
    outer = {"RANK": "0", "WORLD_SIZE": "2"}
    job = [start(puppet, "range=a", report=True, env=env | outer) for env in ranks(4)]
    said = [launcher.communicate(timeout=60)[1] for launcher in job]
    assert [launcher.returncode for launcher in job] == [0] * 4
    assert list(filter(None, said)) == [max(said)]
    assert max(said).startswith(run("report", "run").stdout)
    assert counts("run") == {"a": 4}
    assert [start("true", env=env).wait(30) for env in ranks(5)[3:]] == [2, 2]


def test_ranks_that_never_meet_agree_on_a_fresh_name(puppet):
    job = ranks(2, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
    for name in ("first", "second"):
        for env in job:
            run(
                "record", "--no-report", "--no-sched", puppet, f"range={name}", env=os.environ | env
            )
    assert [counts(folder) for folder in sorted(Path().iterdir())] == [{"first": 2}, {"second": 2}]


def test_a_failed_rank_does_not_wait_for_the_others(start, puppet):
    first, second = ranks(2, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
    blocked = start(puppet, "range=a", "pid", "line", env=first)
    blocked.stdout.readline()
    assert start(puppet, "range=a", "exit=1", report=True, env=second).wait(30) == 1
    blocked.kill()
    blocked.wait()
    assert [start("true", env=env).wait(30) for env in (first, second)] == [2, 2]


def test_a_rank_that_is_recorded_alone_still_reports(start, puppet):
    said = start(puppet, "range=a", report=True, env=ranks(8)[5]).communicate(timeout=60)[1]
    assert "recorded in run" in said


def test_launchers_without_ranks_share_a_folder_while_one_runs(start, puppet):
    first = start(puppet, "range=a", "pid", "line", report=True)
    first.stdout.readline()
    said = start(puppet, "range=b", report=True).communicate(timeout=60)[1]
    assert said == "longpole: joining the recording that is running in run\n"
    assert "recorded in run" in first.communicate("\n", 60)[1]
    assert counts("run") == {"a": 1, "b": 1}


def test_a_recording_inside_another_has_its_own_folder_and_settings(tmp_path, puppet):
    inner = record_command("inner", "sh", "-c", f"{puppet} range=in; echo $LD_PRELOAD")
    script = f'{puppet} range=out range=in; "$@"'
    done, outer = record(tmp_path, "sh", "-c", script, "sh", *inner, options=["--skip", "in"])
    assert (counts(outer), counts("inner")) == ({"out": 1}, {"in": 1})
    assert done.stdout.count("liblongpole.so") == 1
    assert "enclosing recording" in done.stderr


def test_an_install_path_that_ld_preload_cannot_hold(tmp_path, puppet):
    site = tmp_path / "my site: 2"
    package, unneeded = Path(longpole.__file__).parent, ("_core*", "readers", "writers", "lib")
    shutil.copytree(package, site / "longpole", ignore=shutil.ignore_patterns(*unneeded))
    shutil.copytree(library_folder(), site / "longpole" / "lib")
    shutil.copy(longpole._markers.__file__, site / "longpole")
    python, *words = record_command(tmp_path / "run", puppet, "range=a")
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": ""}
    done = subprocess.run([python, "-S", *words], cwd=site, env=env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert counts("run") == {"a": 1}
    [link] = tmp_path.glob("cache/*/*")
    assert link.resolve() == site / "longpole" / "lib"


def test_a_program_under_the_address_sanitizer(tmp_path):
    source = '#include <longpole.h>\nint main(void) { longpole_begin("a"); longpole_end(); }'
    done, folder = record(tmp_path, compiled(source, "-fsanitize=address"))
    assert (done.returncode, done.stderr, counts(folder)) == (0, "", {"a": 1})


def test_another_tools_injection_stays_unless_its_source_is_named(tmp_path):
    (theirs := tmp_path / "libtool.so").touch()
    env = {"CUDA_INJECTION64_PATH": theirs, "NVTX_INJECTION64_PATH": tmp_path / "uninstalled.so"}
    seen, said = environment_of(tmp_path, env=env)
    assert [Path(seen[name]).name for name in env] == ["libtool.so", "liblongpole.so"]
    assert f"CUDA_INJECTION64_PATH={theirs}" in said
    seen, said = environment_of(tmp_path, env=env, options=["--sources", "cuda"])
    assert (seen["CUDA_INJECTION64_PATH"], str(theirs) in said) == (seen["LD_PRELOAD"], False)


def test_cupti_is_looked_for_nearest_to_the_program_first(tmp_path):
    libraries = [
        "mine/libcupti.so.12",
        "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13",
        "venv/lib/python3.12/site-packages/nvidia/cuda_cupti/lib/libcupti.so.12",
        "conda/targets/x86_64-linux/lib/libcupti.so.12",
        "tool[kit]/extras/CUPTI/lib64/libcupti.so.13",
    ]
    for name in (*libraries, "conda/lib/libcupti.so.11", "venv/bin/notes"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("venv/bin/python").symlink_to(shutil.which("printenv"))
    env = {"LONGPOLE_CUPTI": libraries[0], "CONDA_PREFIX": "conda", "CUDA_HOME": "tool[kit]"}
    done, _ = record(
        tmp_path, "venv/bin/python", "LONGPOLE_CUPTI", env=env | {"CUDA_PATH": "conda"}
    )
    found = [line for line in done.stdout.splitlines() if line.startswith(str(tmp_path))]
    assert found == [str(tmp_path / name) for name in libraries]
    assert done.stdout.startswith(found[0])


def test_settings_for_gpu_runtimes_and_buffers_reach_the_recorder(tmp_path):
    options = "--sources cuda,NCCL --sources cuda --kinds api,copy --calls cu* --calls a,b"
    options += " --flush-every 1.5s --flush-on sigrtmin+2 --buffer-size 1.5M --watermark 25%"
    seen, _ = environment_of(tmp_path, options=[*options.split(), "--when-full", "drop"])
    expected = {
        "SOURCES": "cuda\nnccl",
        "KINDS": "api\ncopy",
        "CALLS": "cu*\na,b",
        "FLUSH_EVERY": "1500000000",
        "FLUSH_SIGNAL": str(signal.SIGRTMIN + 2),
        "BUFFER_BYTES": "1572864",
        "WATERMARK": "25",
        "WHEN_FULL": "drop",
    }
    assert {name: seen.get(f"LONGPOLE_{name}") for name in expected} == expected


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("--sources markers --kinds range", "before step inside after"),
        ("--sources cuda", ""),
        ("--kinds kernel", ""),
        ("--skip b* --skip step", "inside after"),
        ("--only-within st?p", "step inside"),
        ("--paused", "after"),
        ("--delay 1000s", ""),
    ],
)
def test_recording_less(tmp_path, puppet, options, kept):
    steps = ["range=before", "begin=step", "range=inside", "end", "resume", "range=after"]
    done, folder = record(tmp_path, puppet, *steps, options=options.split())
    assert done.returncode == 0
    assert set(counts(folder) if any(folder.iterdir()) else ()) == set(kept.split())


def test_the_duration_follows_the_delay(tmp_path, puppet):
    before = time.time_ns()
    seen, _ = environment_of(tmp_path, options=["--delay", "2s", "--duration", "30ms"])
    start, stop = (int(seen[f"LONGPOLE_{name}_AT"]) for name in ("START", "STOP"))
    assert before <= start - 2000 * MS <= time.time_ns()
    assert stop - start == 30 * MS
    _, folder = record(tmp_path, puppet, "sleep=50", "range=a", options=["--delay", "20ms"])
    assert counts(folder) == {"a": 1}
    _, folder = record(tmp_path, puppet, "sleep=50", "range=a", options=["--duration", "20ms"])
    assert counts(folder) == {}


def test_signals_to_the_launcher_pause_resume_and_flush(start, puppet):
    steps = [word for name in "abcd" for word in (f"range={name}", "pid", "line")]
    options = ["--pause-on", "USR1", "--resume-on", "SIGUSR2", "--flush-on", "1"]
    launcher = start(puppet, "catch=64", *steps, options=options)
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP):
        launcher.stdout.readline()
        launcher.send_signal(number)
        launcher.send_signal(64)
        assert launcher.stdout.readline() == "signal 64\n"
        print(file=launcher.stdin, flush=True)
    launcher.communicate("\n", 30)
    assert (launcher.returncode, set(counts("run"))) == (0, {"a", "c", "d"})


def test_a_flight_recording_keeps_the_end(tmp_path, puppet):
    steps = ["range=first", *["many=2000", "sleep=60"] * 6, "range=last"]
    options = ["--keep-last", "20ms", "--buffer-size", "4KiB"]
    kept = counts(record(tmp_path, puppet, *steps, options=options)[1])
    assert ("first" in kept, "last" in kept) == (False, True)


@pytest.mark.parametrize("when_full", ["wait", "drop"])
def test_small_buffers_lose_nothing_uncounted(tmp_path, puppet, when_full):
    options = ["--buffer-size", "4k", "--watermark", "100", "--when-full", when_full]
    _, folder = record(tmp_path, puppet, "many=20000", options=options)
    lost = problem_codes(longpole.load(folder).stats()).get("discarded_events", 0)
    assert counts(folder)["many"] + lost == 20_000
    assert when_full == "drop" or lost == 0


def test_threads_adds_their_waits(tmp_path, puppet):
    steps = ["begin=main", "thread", "end"]
    without = counts(record(tmp_path, puppet, *steps)[1])
    added = counts(record(tmp_path, puppet, *steps, options=["--threads"])[1])
    assert without == {"main": 1, "worker": 1}
    assert added.items() >= (without | {"pthread_join": 1}).items()


def test_to_writes_beside_the_recording(tmp_path, puppet):
    options = ["--to", "ctf", "--layout", "otf2"]
    done, folder = record(tmp_path, puppet, "many=3", "exit=4", options=options)
    assert (done.returncode, done.stdout) == (4, "")
    assert done.stderr.endswith(f"wrote {folder}-ctf, as ctf\n")
    assert counts(f"{folder}-ctf") == counts(folder) == {"many": 3}
    assert any("otf2" in file.read_text() for file in Path(f"{folder}-ctf").rglob("metadata"))


PLUGIN = """
import os, time
from longpole.plugins import Writer
print("a plugin's chatter")
good = Writer("good", lambda export, path: path.write_text("written"))
crashing = Writer("crashing", lambda export, path: os.kill(os.getpid(), 9))
slow = Writer("slow", lambda export, path: print("writing", flush=True) or time.sleep(99))
"""


@pytest.fixture
def plugins(tmp_path):
    (about := tmp_path / "site" / "some-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: some\nVersion: 1\n")
    entries = "".join(f"{name} = some:{name}\n" for name in ("good", "crashing", "slow"))
    (about / "entry_points.txt").write_text(f"[longpole.writers]\n{entries}")
    (about.parent / "some.py").write_text(PLUGIN)
    return {"PYTHONPATH": f"{about.parent}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")}


def test_to_takes_a_plugins_format(tmp_path, puppet, plugins):
    done, folder = record(tmp_path, puppet, "range=a", options=["--to", "good"], env=plugins)
    assert (done.returncode, done.stdout) == (0, "")
    assert Path(f"{folder}.good").read_text() == "written"


def test_ctrl_c_gives_up_what_follows_the_program(start, puppet, plugins):
    launcher = start(
        puppet, "range=a", "exit=3", options=["--to", "slow"], report=True, env=plugins
    )
    while (line := launcher.stderr.readline()) != "writing\n":
        assert line
    os.killpg(launcher.pid, signal.SIGINT)
    assert launcher.wait(30) == 3
    given_up, where = launcher.stderr
    assert (given_up, "recorded in run" in where) == ("longpole: no slow output: Interrupt\n", True)


def test_what_fails_after_the_program_leaves_its_status(tmp_path, puppet, plugins):
    env = plugins | {"LONGPOLE_CACHE": tmp_path / "cache"}
    options = ["--to", "crashing"]
    done, _ = record(tmp_path, puppet, "range=a", "exit=3", options=options, env=env)
    assert (done.returncode, "no crashing output: Killed" in done.stderr) == (3, True)
    ruin = f"{puppet} range=a; for each in $LONGPOLE_OUTPUT/*/metadata; do echo > $each; done"
    done, _ = record(tmp_path, "sh", "-c", ruin, report=True)
    assert (done.returncode, "no report" in done.stderr) == (0, True)
    with Path("/dev/full").open("w") as full:
        command = record_command("full", puppet, "range=a", "exit=5", report=True)
        assert subprocess.run(command, stderr=full).returncode == 5


@pytest.mark.parametrize(
    ("options", "said"),
    [("--to pdf", "ctf, otf2"), ("--to ctf --layout x", "no layout"), ("--to chrome", "exists")],
)
def test_to_is_checked_before_the_program_runs(options, said):
    Path("run.json").write_text(json.dumps([]))
    done = run("record", "-o", "run", *options.split(), "touch", "ran")
    assert (done.returncode, [file.name for file in Path().iterdir()]) == (2, ["run.json"])
    assert said in done.stderr


def test_a_python_program_is_recorded_with_its_workers(tmp_path):
    script = "import longpole, os\nchild = os.fork()\nwith longpole.span('a'): child and os.wait()"
    done, folder = record(tmp_path, sys.executable, "-c", script)
    assert (done.returncode, done.stderr, counts(folder)) == (0, "", {"a": 2})
