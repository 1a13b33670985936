"""Offloading: to the host with LLVM's real runtime, and to devices that stand in or once ran."""

import json

import pytest
from cuda_programs import cuda_program, record_cuda
from openmp_programs import (
    EXAMPLES,
    OFFLOAD,
    SOURCES,
    clang,
    constructs,
    header_flags,
    line_of,
    record_openmp,
)
from recorded import compiled
from support import FIXTURES, MS, assert_path_covers, by_name, problem_codes, tuples

import longpole

STAND_IN = SOURCES / "stand_in.c"


def moved(trace, name):
    return tuples(trace, f"SELECT sum(bytes) FROM spans WHERE name LIKE '{name}%'")[0][0]


def launchers(trace):
    """For each kernel, the innermost construct around its launch."""
    query = """
        SELECT arg_max(around.name, around.depth)
        FROM spans kernel JOIN spans call USING (correlation) JOIN spans around
          ON around.track = call.track
         AND call.start BETWEEN around.start AND around.start + around.dur
        WHERE kernel.kind = 'kernel' AND call.kind = 'api' AND around.name LIKE 'omp %'
        GROUP BY kernel.id ORDER BY kernel.id"""
    return [name for (name,) in tuples(trace, query)]


def assert_equals_the_programs_counts(trace, said):
    counts = constructs(trace)
    assert counts["target"] == counts["submit"] == said["kernels"]
    assert (counts["target enter data"], counts["target exit data"]) == (1, 1)
    assert (counts["target update"], counts["target task"]) == (4, 1)
    assert moved(trace, "omp copy to device") == moved(trace, "omp alloc") == said["uploaded"]
    assert moved(trace, "omp copy from device") == said["downloaded"]
    assert counts["alloc"] == counts["delete"]


def test_host_offload_shows_its_regions_and_transfers(tmp_path):
    done, trace = record_openmp(tmp_path, clang(EXAMPLES / "offload.c", "-O1", OFFLOAD))
    said = json.loads(done.stdout)
    assert (said["devices"] > 0, said["last"], done.stderr) == (True, 2, "")
    assert_equals_the_programs_counts(trace, said)
    line = line_of(EXAMPLES / "offload.c", "#pragma omp target teams")
    assert by_name(trace.stats(), "count")[f"omp target in main (offload.c:{line})"] == 4
    assert problem_codes(assert_path_covers(trace)) == {}
    # The runtime's own team, which runs deferred regions, is no region of the program's.
    assert constructs(trace)["teams"] == constructs(trace)["target"]
    assert constructs(trace)["masked"] == 0
    deferred = by_name(trace.stats(), "total_ns")["omp target task"]
    assert trace.whatif({"omp target task": 10_001}).saving_ns < -9_000 * deferred


def test_a_devices_records_are_joined_to_their_operations(tmp_path):
    _, trace = record_openmp(tmp_path, compiled(STAND_IN, "-g", *header_flags()))
    place = f"in main (stand_in.c:{line_of(STAND_IN, '/* region */')})"
    work = "SELECT name, count(*), sum(bytes) FROM spans WHERE kind IN ('kernel', 'copy')"
    assert tuples(trace, f"{work} GROUP BY ALL ORDER BY name") == [
        ("Memcpy DtoH", 3, 3 * 4096),
        ("Memcpy HtoD", 3, 3 * 4096),
        (f"omp kernel {place}", 3, 0),
    ]
    assert launchers(trace) == [f"omp submit {place}"] * 3
    assert problem_codes(assert_path_covers(trace)) == {}
    assert by_name(trace.stats(), "total_ns")[f"omp kernel {place}"] == pytest.approx(60 * MS, 0.01)
    assert trace.whatif({"omp kernel*": 101}).saving_ns == pytest.approx(-6000 * MS, rel=0.02)
    assert tuples(trace, "SELECT count(*) FROM edges WHERE evidence = 'inferred'") == [(0,)]


def test_a_gpu_sources_kernels_are_not_recorded_twice(tmp_path):
    program = cuda_program(STAND_IN, "-g", "-DWITH_CUDA", *header_flags())
    done, folder = record_cuda(tmp_path, program, options=["--sources", "cuda,openmp"])
    assert done.returncode == 0, done.stderr
    trace = longpole.load(folder)
    kernels = "SELECT name, count(*) FROM spans WHERE kind IN ('kernel', 'copy') GROUP BY ALL"
    assert tuples(trace, kernels) == [("offloaded", 3)]
    assert [name.partition(" in ")[0] for name in launchers(trace)] == ["omp submit"] * 3


def test_offloading_to_an_h100(babeltrace2):
    folder = FIXTURES / "recordings" / "h100" / "openmp-offload"
    trace = longpole.load(folder)
    said = json.loads(folder.with_name("openmp-offload-counts.json").read_text())
    assert babeltrace2(folder).returncode == 0
    assert_equals_the_programs_counts(trace, said)
    assert trace.stats().totals["kernels"] == said["kernels"]
    assert launchers(trace)[:4] == ["omp submit in main (offload.c:24)"] * 4
    assert moved(trace, "Memcpy DtoH") == said["downloaded"]
    # The runtime also uploads a few settings of its own.
    assert 0 <= moved(trace, "Memcpy HtoD") - said["uploaded"] < 100
    assert assert_path_covers(trace).inferred_ns == 0
    assert trace.report().rows[0]["names"][0].endswith("main_l24")
