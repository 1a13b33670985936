"""How the recorder gets between a program and its MPI library, and leaves all else as it was."""

import sys

import pytest
from mpi_jobs import EXAMPLES, MPICH, OPEN_MPI, recorder, run_job
from recorded import compiled, record
from support import problem_codes, tuples

import longpole

PROBE = r"""
#include <dlfcn.h>
#include <longpole.h>
#include <stdio.h>
__attribute__((weak)) int MPI_Init(void*, void*), MPI_Send_c(void), PMPI_Barrier(void);
int main(void) {
  longpole_mark("here");
  printf("%d %d %d %d\n", !!MPI_Init, !!MPI_Send_c, !!PMPI_Barrier, !!dlsym(NULL, "MPI_Send"));
}
"""

TOOL = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
static int sends;
int MPI_Isend(const void* data, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request* request) {
  return ++sends, PMPI_Isend(data, count, type, rank, tag, comm, request);
}
int MPI_Finalize(void) {
  printf("the tool saw %d sends\n", sends);
  return ((int (*)(void))dlsym(RTLD_NEXT, "MPI_Finalize"))();
}
"""

CLIENT = r"""
#include <longpole_client.h>
#include <stdio.h>
#include <string.h>
static int choose(const longpole_operation* operation, void* data) {
  return !strcmp(operation->domain, "mpi") && !strcmp(operation->name, "MPI_Isend");
}
static void on_exit(const longpole_call* call, void* data) {
  const uintptr_t* words = call->arguments;
  printf("count %d, tag %d, result %d\n", (int)words[1], (int)words[4], *(int*)call->result);
}
void longpole_client_start(const longpole_client_functions* functions) {
  functions->join(&(longpole_client){sizeof(longpole_client), "sends", .choose = choose,
                                     .on_exit = on_exit});
}
"""


def calls_in(folder):
    return {row["name"]: row["count"] for row in longpole.load(folder).stats().rows}


def alone(tmp_path, *program, options=(), env=None):
    folder, launcher = recorder(tmp_path, *options)
    return run_job(*launcher, *MPICH.starter(), "-n", 1, *program, env=env), folder


def test_a_program_without_mpi_finds_none(tmp_path):
    done, _ = record(tmp_path, compiled(PROBE))
    assert (done.stdout, done.stderr) == ("0 0 0 0\n", "")


def test_a_function_that_the_library_lacks_stays_absent(tmp_path):
    done, _ = record(tmp_path, OPEN_MPI.compiled(PROBE, "-Wl,--no-as-needed"))
    assert (done.stdout, done.stderr) == ("1 0 1 1\n", "")


@pytest.mark.parametrize("way", ["before", "after", "linked", "within"])
def test_another_pmpi_tool_keeps_working(tmp_path, way):
    tool, halo, env = MPICH.compiled(TOOL, "-shared", "-fPIC"), EXAMPLES / "halo.c", {}
    if way == "linked":
        program = [MPICH.compiled(halo, tool, "-Wl,-z,now,-z,relro", "-fno-plt")]
    elif way == "within":
        (source := tmp_path / "tool.c").write_text(TOOL)
        program = [MPICH.compiled(halo, source, "-no-pie", "-pg")]
        env = {"GMON_OUT_PREFIX": tmp_path / "gmon"}
    else:
        order = f"{tool}:$LD_PRELOAD" if way == "before" else f"$LD_PRELOAD:{tool}"
        program = ["sh", "-c", f'LD_PRELOAD={order} exec "$@"', "-", MPICH.compiled(halo)]
    output, folder = alone(tmp_path, *program, 3, env=env)
    assert "the tool saw 6 sends" in output
    calls = calls_in(folder)
    assert (calls["MPI_Isend"], calls["MPI_Waitall"], calls["MPI_Finalize"]) == (6, 3, 1)


def test_functions_from_dlsym_are_recorded_after_a_reload_too(tmp_path):
    script = f"""if True:
        import ctypes, _ctypes
        _ctypes.dlclose(ctypes.CDLL("{MPICH.file}")._handle)
        mpi = ctypes.CDLL("{MPICH.file}")
        mpi.MPI_Init(None, None), mpi.PMPI_Barrier(0x44000000), mpi.MPI_Finalize()"""
    _, folder = alone(tmp_path, sys.executable, "-S", "-c", script)
    assert calls_in(folder) == {"MPI_Init": 1, "MPI_Barrier": 1, "MPI_Finalize": 1}


def test_a_library_of_another_kind_is_left_out_with_one_line(tmp_path):
    source = tmp_path / "mpi_other.c"
    source.write_text("int PMPI_Init(void) { return 41; } int PMPI_Comm_rank(void) { return 0; }")
    text = """#include <longpole.h>
              int PMPI_Init(void);
              int main(void) { return longpole_mark("a"), PMPI_Init(); }"""
    done, folder = record(tmp_path, compiled(text, compiled(source, "-shared", "-fPIC")))
    (line,) = done.stderr.splitlines()
    assert done.returncode == 41
    assert "calls to libmpi_other.so are not recorded: it is not MPI 3" in line
    trace = longpole.load(folder)
    assert problem_codes(trace.stats())["source_unavailable"] == 1
    assert tuples(trace, "SELECT name FROM instants") == [("a",)]


def test_a_client_is_given_each_calls_arguments(tmp_path):
    options = ["--client", compiled(CLIENT, "-shared", "-fPIC")]
    output, _ = alone(tmp_path, MPICH.compiled(EXAMPLES / "halo.c"), 1, options=options)
    assert output.splitlines()[:2] == ["count 64, tag 1, result 0", "count 64, tag 2, result 0"]
