"""Clients beside the recorder, through `longpole record`, on the stand-ins for CUDA and ROCm."""

import functools
import json
import re
import shutil
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest
import rocm_programs
from cuda_programs import cuda_program, linked_to, record_cuda, scenes
from mpi_jobs import MPICH, record_job
from recorded import INCLUDE, compiled, record
from recordings import counted, problems
from support import ROOT, tuples

import longpole

SOURCES = ROOT / "tests" / "clients"
LIBRARY = ("-shared", "-fPIC", "-Wall", "-Werror")
GPU_WORK = "(SELECT * FROM spans WHERE kind IN ('kernel', 'copy', 'fill'))"
MPI_PROGRAM = """
#include <mpi.h>
int main(int count, char** words) {
  MPI_Init(&count, &words);
  MPI_Bcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return MPI_Finalize();
}
"""


@functools.cache
def witness(name, *flags):
    """A copy of the witness, which takes its name from its file."""
    built = compiled(SOURCES / "witness.c", *LIBRARY, "-Wl,-Bsymbolic", *flags)
    return shutil.copy(built, built.with_name(name))


def client_scenes():
    return cuda_program(SOURCES / "scenes.c")


def with_clients(*libraries, sources="cuda,markers"):
    return ["--sources", sources, *(word for each in libraries for word in ("--client", each))]


class Told(list):
    """What the witnesses printed."""

    def __init__(self, done, status=0):
        assert (done.returncode, done.stderr) == (status, "")
        lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
        super().__init__(SimpleNamespace(**json.loads(line)) for line in lines)

    def of(self, what, *fields, **wanted):
        """Those fields of each such line that has the wanted values."""
        found = [vars(line) for line in self if line.what == what]
        found = [line for line in found if wanted.items() <= line.items()]
        return [
            line[fields[0]] if len(fields) == 1 else tuple(map(line.get, fields)) for line in found
        ]


def play(parent, *scene, clients=(), options=(), **env):
    options = [*with_clients(*clients), *options]
    return record_cuda(parent, client_scenes(), *scene, options=options, env=env)


@pytest.mark.parametrize("standard", ["c89", "c++98", "c++20"])
def test_the_header_stands_alone(standard):
    language = "c++" if "++" in standard else "c"
    flags = ["-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{INCLUDE}"]
    source = "#include <longpole_client.h>\nint main(void) { return !longpole_clients(); }\n"
    command = ["cc", "-x", language, f"-std={standard}", *flags, "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_two_clients_and_the_recorder_see_every_launch(tmp_path):
    examples = [compiled(each, *LIBRARY) for each in sorted(ROOT.glob("examples/client/*.c"))]
    options = [*with_clients(*examples), "--flush-every", "3ms"]
    done, folder = record_cuda(
        tmp_path, scenes(), "threads", 3000, options=options, env={"STAND_IN_SEED": 5}
    )
    assert done.returncode == 0
    assert re.search(r"count_calls: 9000 calls, \d+ ns: cuda cudaLaunchKernel\n", done.stderr)
    assert sorted(re.findall("kernels_by_range: (.*)", done.stderr)) == [
        f"3000 kernels, 6000000 ns: {name}" for name in "abc"
    ]
    spans = counted(longpole.load(folder), GPU_WORK)
    assert spans == dict.fromkeys("abc", 3000)


@pytest.fixture(scope="module")
def two_on_cuda(tmp_path_factory):
    env = {"a_CALLS": "*", "a_RECORDS": "gpu/*", "a_BASE": 100, "b_BASE": 200, "b_BUFFER": 2}
    env |= {
        "b_CALLS": "@(*/range|cuda/cudaGetDevice)",
        "b_RECORDS": "@(gpu/copy|cuda/*Launch*)",
    }
    options = with_clients(witness("a"), witness("b"), witness("a"))
    parent = tmp_path_factory.mktemp("cuda")
    done, folder = record_cuda(parent, scenes(), "calls", options=options, env=env)
    return Told(done, status=3), longpole.load(folder)


def test_callbacks_have_arguments_results_and_a_slot(two_on_cuda):
    told, _ = two_on_cuda
    fields = ("name", "correlation", "slot", "tid")
    entered = told.of("enter", *fields, client="a")
    assert sorted(entered) == sorted(told.of("exit", *fields, client="a"))
    assert [slot for _, _, slot, _ in entered] == list(range(1, len(entered) + 1))
    assert all(tid == pid for tid, pid in told.of("enter", "tid", "pid"))
    assert told.of("enter", "bytes", name="cudaMemcpyAsync") == [1 << 20, 512]
    assert told.of("exit", "subject", "result", name="cudaLaunchKernel") == [
        ("_Z4axpyIfEvPT_i", 0),
        ("", 400),
    ]
    assert set(told.of("enter", "result")) == {-1}
    assert len(told.of("enter", "name", domain="cuda_driver", name="cuLaunchKernel")) == 3


def test_each_gets_what_it_chose_and_the_recording_is_unchanged(two_on_cuda):
    told, trace = two_on_cuda
    assert told.of("enter", "name", client="b") == ["cudaGetDevice", "range"]
    assert Counter(told.of("record", "name", client="b")) == {"cudaLaunchKernel": 2, "copy": 2}
    spans = counted(trace)
    assert not {"cudaGetDevice", "cudaStreamDestroy"} & set(spans)
    assert spans["cuLaunchKernel"] == spans["cuStreamSynchronize"] == 1
    assert problems(trace) == {}


def test_records_are_the_recordings(two_on_cuda):
    told, trace = two_on_cuda
    fields = ("subject", "correlation", "bytes", "device", "stream", "start", "end")
    records = told.of("record", *fields, client="a")
    query = f"""SELECT full_name, correlation, bytes, t.device, t.stream, start, start + dur
                FROM {GPU_WORK} JOIN tracks t USING (track) ORDER BY start"""
    spans = tuples(trace, query)
    boot = spans[0][-1] - records[0][-1]
    assert [(*rest, start + boot, end + boot) for *rest, start, end in records] == spans


def test_each_has_its_own_external_ids(two_on_cuda):
    told, _ = two_on_cuda
    assert set(told.of("record", "client", "external")) == {("a", 104), ("b", 204)}
    assert told.of("enter", "external", name="cudaMalloc") == [0]
    assert told.of("enter", "external", name="cudaMemsetAsync") == [104]


def test_notices_come_before_what_refers_to_them(two_on_cuda):
    told, _ = two_on_cuda
    assert told.of("context", "id", "device", client="a") == [(1, 0)]
    assert told.of("code", "id", "parent", "elf_bytes", client="a") == [(101, 1, 19)]
    symbols = dict(told.of("symbol", "id", "name", client="a"))
    kernels = told.of("record", "symbol", name="kernel")
    assert [symbols[each] for each in kernels] == ["_Z4axpyIfEvPT_i", "direct"]
    order = [line.what for line in told if line.client == "a" and line.what != "helper"]
    assert (
        order.index("context") < order.index("code") < order.index("symbol") < order.index("record")
    )
    assert order[-1] == "finish" and order.count("finish") == 1


def test_a_reset_ends_a_context_and_its_code(tmp_path):
    done, _ = record_cuda(tmp_path, scenes(), "two_gpus", options=with_clients(witness("a")))
    lines = [line for line in Told(done) if line.what in ("context", "code")]
    assert [(line.id, line.device, line.ended) for line in lines] == [
        *((1, 0, 0), (101, 0, 0), (2, 1, 0), (102, 1, 0)),
        *((102, 1, 1), (2, 1, 1), (3, 1, 0), (103, 1, 0)),
    ]


def test_clients_are_not_paused(tmp_path):
    options = [*with_clients(witness("a")), "--paused", "--skip", "cudaLaunchKernel"]
    done, folder = record_cuda(
        tmp_path, scenes(), "pauses", options=options, env={"a_RECORDS": "*"}
    )
    told = Told(done)
    everything = {"at the start": 3, "slow": 1, "kept": 6, "paused": 5}
    assert Counter(told.of("record", "subject", name="kernel")) == everything
    assert Counter(told.of("record", "subject", name="cudaLaunchKernel")) == everything
    assert told.of("record", "subject", name="range") == ["paused"]
    assert counted(longpole.load(folder), GPU_WORK) == {"slow": 1, "kept": 6}


@pytest.mark.parametrize(
    ("scene", "kept", "lost"), [(["unfinished"], 5, 3), (["threads", 20], 54, 6)]
)
def test_what_the_runtime_loses_is_counted(tmp_path, scene, kept, lost):
    env = {"a_RECORDS": "gpu/*", "STAND_IN_DROP_EVERY": 9}
    done, _ = record_cuda(tmp_path, scenes(), *scene, options=with_clients(witness("a")), env=env)
    told = Told(done)
    assert (sum(told.of("batch", "count")), sum(told.of("batch", "lost"))) == (kept, lost)


@pytest.mark.parametrize("version", [400, 10000])
def test_two_clients_on_rocm(tmp_path, version):
    env = {"a_CALLS": "@(hip/*|*/range)", "a_RECORDS": "gpu/*", "b_RECORDS": "*", "a_BASE": 100}
    options = with_clients(witness("a"), witness("b"), sources="hip,hsa,roctx")
    done, folder = rocm_programs.play(
        tmp_path, "everything", version=version, options=options, env=env
    )
    told, trace = Told(done, status=3), longpole.load(folder)
    work = tuples(trace, f"SELECT full_name, correlation, bytes FROM {GPU_WORK} ORDER BY start")
    assert len(work) == 3
    for client, external in (("a", 104), ("b", 0)):
        records = told.of(
            "record", "subject", "correlation", "bytes", "external", client=client, domain="gpu"
        )
        assert records == [(*each, external) for each in work]
    assert told.of("exit", "result", name="hipEventQuery") == [600, 0]
    assert len(told.of("enter", "name", name="hipGetLastError")) == 1
    assert "hipGetLastError" not in counted(trace)
    assert told.of("record", "name", "subject", domain="markers") == [
        ("mark", "done"), ("range", "step"), ("free range", "epoch")
    ]  # fmt: skip
    assert told.of("context", "device", client="a") == [0, 1]
    [(code, size)] = told.of("code", "id", "elf_bytes", client="a")
    assert size == 4 + 256 * 40
    assert told.of("symbol", "ended", "parent", client="a", name="_Z4axpyIfEvPT_i") == [
        (0, code),
        (1, code),
    ]
    assert told.of("record", "symbol", client="a", name="kernel") == told.of(
        "symbol", "id", client="a", ended=0
    )


def test_a_client_on_mpi(tmp_path):
    program = MPICH.compiled(MPI_PROGRAM)
    options, env = ["--client", witness("a")], {"a_CALLS": "mpi/MPI_Bcast", "a_RECORDS": "mpi/*"}
    output, _ = record_job(tmp_path, MPICH, 1, program, options=options, env=env)
    told = Told(SimpleNamespace(returncode=0, stderr="", stdout=output))
    assert told.of("exit", "name", "result") == [("MPI_Bcast", 0)]
    assert told.of("record", "name") == ["MPI_Init", "MPI_Bcast", "MPI_Finalize"]


def test_ranges_and_marks(tmp_path):
    done, _ = play(tmp_path, "markers", clients=[witness("a")], a_CALLS="*", a_RECORDS="*")
    told = Told(done)
    calls = [(line.what, line.subject) for line in told if line.what in ("enter", "exit")]
    assert calls == [
        *(("enter", "outer"), ("enter", "loose"), ("enter", "in"), ("enter", "here")),
        *(("exit", "here"), ("exit", "in"), ("exit", "outer"), ("exit", "loose")),
    ]
    times = {name: rest for name, *rest in told.of("record", "subject", "start", "end", "thread")}
    assert times["outer"][0] < times["in"][0] < times["in"][1] < times["outer"][1]
    assert (times["outer"][2], times["loose"][2]) == (told[0].pid, -1)


def test_a_late_client_hears_what_exists_and_can_leave(tmp_path):
    late = witness("late", "-DJOINS_LATE")
    done, folder = play(
        tmp_path, "join_late", late, late_CALLS="@(cuda|markers)/*", late_RECORDS="gpu/*"
    )
    told = Told(done)
    lines = [line for line in told if line.what != "helper"]
    assert [line.what for line in lines[:3]] == ["context", "code", "symbol"]
    assert (lines[1].elf_bytes, lines[2].name, lines[-1].what) == (0, "early", "finish")
    assert told.of("exit", "name") == ["cudaGetDevice", "cudaLaunchKernel", "cudaDeviceSynchronize"]
    assert told.of("record", "subject", "external") == [("late", 77)]
    assert len(told.of("finish")) == 1
    assert set(counted(longpole.load(folder), GPU_WORK)) == {"early", "late", "after leaving"}


def test_the_program_and_its_libraries_are_found_by_their_symbol(tmp_path):
    linked = ("-Wl,--no-as-needed", *linked_to(witness("a")), *linked_to(witness("b")))
    source = '#include "longpole.h"\nint main(void) { longpole_mark("here"); }'
    program = compiled(source, "-rdynamic", SOURCES / "witness.c", *linked)
    env = {f"{name}_CALLS": "*" for name in ("a", "b", "program")}
    done, _ = record(tmp_path, program, env=env)
    assert sorted(Told(done).of("enter", "client")) == ["a", "b", "program"]
    alone = subprocess.run([program], capture_output=True)
    assert (alone.returncode, alone.stdout, alone.stderr) == (0, b"", b"")


def test_a_library_that_is_opened_later_is_found_when_a_runtime_starts(tmp_path):
    done, _ = play(tmp_path, "load_before_cuda", witness("a"), a_RECORDS="gpu/*")
    assert Told(done).of("record", "subject") == ["kernel"]


def test_a_client_that_cannot_be_loaded_gets_one_line(tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    broken = [tmp_path / "missing.so", tmp_path / "text.so", witness("late", "-DJOINS_LATE")]
    done, folder = play(tmp_path, "markers", clients=[*broken, witness("a")], a_RECORDS="*")
    lines = done.stderr.splitlines()
    assert len(lines) == 3 and "does not define longpole_client_start" in lines[2]
    assert all(
        f"the client {path} is left out" in line for path, line in zip(broken, lines, strict=True)
    )
    assert done.returncode == 0 and done.stdout.count('"record"') == 4
    trace = longpole.load(folder)
    assert set(counted(trace)) == {"outer", "in", "loose"}
    assert "source_unavailable" in problems(trace)


def test_a_relative_path_outlasts_a_change_of_folder(tmp_path):
    command = ("env", "-C", "/", client_scenes(), "markers")
    done, _ = record(tmp_path, *command, options=["--client", "a"], cwd=witness("a").parent)
    assert Told(done).of("finish", "client") == ["a"]


@pytest.mark.parametrize("scene", ["watermark", "dropping", "busy_forks"])
def test_buffers_by_the_programs_own_checks(tmp_path, scene):
    done, _ = play(tmp_path, scene)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_clients_own_calls_are_not_the_programs(tmp_path):
    done, folder = play(tmp_path, "recursion")
    assert (done.returncode, done.stderr) == (0, "")
    assert counted(longpole.load(folder)) == {
        "cudaLaunchKernel": 1,
        "cudaDeviceSynchronize": 2,
        "kernel": 1,
    }


def test_helper_threads_are_told_of_marked_and_left_out(tmp_path):
    done, folder = play(tmp_path, "helper", clients=[witness("a")], a_RECORDS="@(gpu|markers)/*")
    told, trace = Told(done), longpole.load(folder)
    assert told.of("record", "subject") == ["kernel"]
    assert told.of("helper", "ended", name="sampler") == [0, 1]
    query = "SELECT tid, track_name FROM tracks WHERE track_name LIKE 'helper%' AND type = 'aside'"
    marked = set(tuples(trace, query))
    assert {name for _, name in marked} >= {"helper thread: sampler", "helper thread: longpole"}
    heard = {(tid, f"helper thread: {name}") for tid, name in told.of("helper", "id", "name")}
    assert {name for _, name in heard & marked} >= {
        "helper thread: sampler",
        "helper thread: longpole",
    }
    assert counted(trace) == {"cudaLaunchKernel": 1, "cudaDeviceSynchronize": 1, "kernel": 1}


def test_a_forked_child_is_told_only_of_its_own(tmp_path):
    done, _ = play(tmp_path, "forks", clients=[witness("a")], a_RECORDS="*")
    told = Told(done)
    child, parent = told.of("finish", "pid")
    assert told.of("record", "subject", pid=child) == ["child"] * 5
    assert told.of("record", "subject", pid=parent) == ["parent"] * 3 + ["across"]


def test_a_clients_thread_does_not_keep_the_process_alive(tmp_path):
    done, _ = play(
        tmp_path, "main_thread_leaves", clients=[witness("a")], a_RECORDS="*", a_WATERMARK=4
    )
    told = Told(done)
    assert (len(told.of("record")), len(told.of("finish"))) == (10, 1)


def test_a_callback_may_exit(tmp_path):
    done, folder = play(tmp_path, "exit_in_callback")
    assert done.returncode == 9
    assert counted(longpole.load(folder)) == {"step": 1}


def test_sizes_and_limits(tmp_path):
    done, _ = play(tmp_path, "refusals")
    causes = ["`size` is not set", "big is left out: its buffer is over", "32 have joined"]
    assert done.returncode == 0, done.stderr
    assert all(cause in line for cause, line in zip(causes, done.stderr.splitlines(), strict=True))
