"""How the recorder gets into an OpenMP program: in libgomp's place, and beside other tools."""

import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from openmp_programs import (
    EXAMPLES,
    LIBRARY,
    OFFLOAD,
    SOURCES,
    clang,
    constructs,
    environment,
    gcc,
    header_flags,
    record_openmp,
    scenes,
)
from recorded import compiled
from support import problem_codes
from test_clients import Told, witness

from longpole.record import openmp

PLUGIN = """
    #include <omp.h>
    int thread_number(void) { return omp_get_thread_num(); }
    int count(void) {
      int threads = 0;
      #pragma omp parallel num_threads(3) reduction(+ : threads)
      ++threads;
      return threads;
    }"""
NEEDS_LIBGOMP = """
    #include <stdio.h>
    int main(void) {
      int threads = 0;
      #pragma omp target map(threads)
      #pragma omp parallel num_threads(3) reduction(+ : threads)
      ++threads;
      printf("%d\\n", threads);
    }"""
# On LLVM's runtime as it is, the first part hangs, the second crashes, and the third prints 1.
DIFFERS = """
    #include <omp.h>
    #include <stdio.h>
    static long fibonacci(int n) {
      long a = n, b = 0;
      if (n < 2) return n;
      #pragma omp task shared(a) untied
      a = fibonacci(n - 1);
      #pragma omp task shared(b)
      b = fibonacci(n - 2);
      #pragma omp taskwait
      return a + b;
    }
    int main(int argc, char** argv) {
      #pragma omp parallel num_threads(4)
      #pragma omp single
      printf("%ld ", fibonacci(17));
      int values[argc + 1];
      values[argc] = 7;
      #pragma omp task if(argc == 0) firstprivate(values)
      printf("%d ", ++values[argc]);
      omp_sched_t schedule;
      #pragma omp parallel for schedule(runtime) num_threads(2)
      for (int i = 0; i < 1; ++i) omp_get_schedule(&schedule, &argc);
      printf("%d %d", values[1], schedule & 7);
    }"""


def unrecorded(*command, env=None):
    env = os.environ | environment() | {name: str(value) for name, value in (env or {}).items()}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


def lines_with(done, text):
    return sum(text in line for line in done.stderr.splitlines())


def test_each_process_keeps_libgomp_if_it_needs_to(tmp_path):
    command = (scenes(gcc), "child", gcc(NEEDS_LIBGOMP))
    done, trace = record_openmp(tmp_path, "env", *command)
    assert done.stdout == unrecorded(*command) == "86\n3\n"
    assert lines_with(done, "instead of libgomp") == lines_with(done, "GOMP_target_ext") == 1
    assert len(done.stderr.splitlines()) == 2
    assert constructs(trace)["parallel"] == 2
    assert problem_codes(trace.stats()) == {"source_unavailable": 1}


def test_a_missing_libomp_takes_one_line_and_the_rest_is_recorded(tmp_path):
    done, trace = record_openmp(tmp_path, "env", "-u", "LONGPOLE_LIBOMP", scenes(gcc), "barriers")
    assert lines_with(done, "Install it") == len(done.stderr.splitlines()) == 1
    assert {row["kind"] for row in trace.stats().rows} == {"range"}


def test_the_stand_in_runs_tasks_and_schedules_as_libgomp_does(tmp_path):
    done, trace = record_openmp(tmp_path, gcc(DIFFERS), env={"OMP_WAIT_POLICY": "active"})
    assert done.stdout == unrecorded(gcc(DIFFERS)) == "1597 8 7 2"
    assert constructs(trace)["task"] == 2 * 2583 + 1


def test_libgomp_can_be_kept(tmp_path):
    options = ["--replace-libgomp", "never"]
    done, trace = record_openmp(tmp_path, scenes(gcc), "barriers", options=options)
    assert (done.stderr, constructs(trace)) == ("", {})


def test_libgomps_pinning_does_not_cost_the_stand_in_its_processors(tmp_path):
    env = {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}
    done, _ = record_openmp(tmp_path, scenes(gcc), "processors", env=env)
    assert lines_with(done, "instead of libgomp") == 1
    assert done.stdout == unrecorded(scenes(gcc), "processors", env=env)


def test_a_plugin_meets_the_same_runtime_as_its_program(tmp_path):
    plugin = gcc(PLUGIN, *LIBRARY, "-Wl,-z,now,-z,relro")
    done, trace = record_openmp(tmp_path, scenes(gcc), "plugin", plugin)
    assert (done.stdout, constructs(trace)["implicit task"]) == ("3\n", 3)


@pytest.mark.parametrize(("options", "regions"), [((), 0), (("--replace-libgomp", "always"), 1)])
def test_a_wheels_libgomp_is_left_alone_unless_asked(tmp_path, options, regions):
    plugin = gcc(PLUGIN, *LIBRARY, "-Wl,-z,now,-z,relro")
    script = f"import ctypes; print(ctypes.CDLL('{plugin}').count())"
    done, trace = record_openmp(tmp_path, sys.executable, "-S", "-c", script, options=options)
    assert (done.stdout, lines_with(done, "libgomp")) == ("3\n", regions)
    assert (constructs(trace)["parallel"] if trace else 0) == regions


def other_tool():
    return compiled(SOURCES / "other_tool.c", *LIBRARY, *header_flags())


@pytest.mark.parametrize("how", ["OMP_TOOL_LIBRARIES", "LD_PRELOAD", "linked"])
def test_another_tool_sees_what_it_would_alone(tmp_path, how):
    program, env = scenes(), {how: other_tool()}
    if how == "linked":
        program, env = clang(SOURCES / "scenes.c", other_tool()), {}
    done, trace = record_openmp(tmp_path, program, "constructs", env=env)
    assert (done.stdout, done.stderr) == (unrecorded(program, "constructs", env=env), "")
    assert "2 regions, 6 shares, 12 loops, 8 tasks, 8 finished, 24 locks" in done.stdout
    counts = constructs(trace)
    assert (counts["parallel"], counts["implicit task"], counts["task"]) == (2, 6, 8)


def test_another_tool_gets_the_older_target_callbacks(tmp_path):
    program, env = (
        clang(EXAMPLES / "offload.c", "-O1", OFFLOAD),
        {"OMP_TOOL_LIBRARIES": other_tool()},
    )
    (tmp_path / "libomp.so").symlink_to(f"{environment()['LD_LIBRARY_PATH']}/libomp.so.5")
    findable = {"LD_LIBRARY_PATH": f"{environment()['LD_LIBRARY_PATH']}:{tmp_path}"}
    done, trace = record_openmp(tmp_path, program, env=env | findable)
    assert done.stdout == unrecorded(program, env=env | findable)
    assert "11 targets" in done.stdout
    assert constructs(trace)["submit"] == 5


def test_a_tool_inside_the_program_keeps_the_runtime(tmp_path):
    program = clang(EXAMPLES / "tasks.c", SOURCES / "other_tool.c")
    done, trace = record_openmp(tmp_path, program, 1, 1)
    assert "12 tasks, 12 finished" in done.stdout
    assert (problem_codes(trace.stats()), constructs(trace)) == ({"stepped_aside": 1}, {})


def test_clients_are_offered_every_construct_even_while_paused(tmp_path):
    options = ["--client", witness("A"), "--paused"]
    env = {"A_CALLS": "openmp/@(parallel|task|critical)"}
    done, _ = record_openmp(tmp_path, scenes(), "constructs", options=options, env=env)
    for what in ("enter", "exit"):
        assert Counter(Told(done).of(what, "name")) == {"parallel": 2, "task": 8, "critical": 6}


def test_the_doctor_says_which_libomp_it_would_use(tmp_path):
    own = shutil.copy(f"{environment()['LD_LIBRARY_PATH']}/libomp.so.5", tmp_path)
    assert own in openmp.check({"LD_LIBRARY_PATH": str(tmp_path)}).detail
    assert openmp.check({"LONGPOLE_LIBOMP": "/nowhere.so"}).status == "warning"
    assert openmp.check({"OMP_TOOL": "disabled"}).status == "warning"
