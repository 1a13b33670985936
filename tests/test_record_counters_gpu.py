"""The GPUs' counters, from stand-ins for NVML and AMD SMI."""

import functools
from pathlib import Path

import pytest
from cuda_programs import cuda_program, record_cuda
from recorded import compiled
from rocm_programs import play
from support import FIXTURES

import longpole

SOURCES = Path(__file__).parent / "counters"
OFTEN = ["--counter-period", "5ms"]
PROGRAM = r"""
#include <unistd.h>
#include "stand_in.h"

/* With "idle" it sleeps instead of keeping a kernel running. */
int main(int count, char** words) {
  const int is_idle = words[count - 1][0] == 'i';
  cudaSetDevice(words[1][0] - '0');
  stand_in_launch("work", is_idle ? 1000 : 200000000, NULL);
  cudaDeviceSynchronize();
  if (is_idle) usleep(200000), stand_in_launch("work", 1000, NULL), cudaDeviceSynchronize();
}
"""


@functools.cache
def folder_of(name, soname):
    built = compiled(SOURCES / f"{name}.c", "-shared", "-fPIC")
    return built.rename(built.with_name(soname)).parent


def on_nvidia(parent, *command, mood="", options=OFTEN):
    env = {"LD_LIBRARY_PATH": folder_of("nvml", "libnvidia-ml.so.1"), "STAND_IN_NVML": mood}
    done, folder = record_cuda(parent, *command, options=options, env=env)
    assert done.returncode == 0, done.stderr
    return done.stderr, longpole.load(folder)


def lasts(trace, **wanted):
    rows = trace.stats(by="counter").rows
    assert all(row.items() >= wanted.items() for row in rows), rows
    return {row["name"]: (row["last"], row["unit"]) for row in rows}


def test_the_gpu_in_use_is_read_by_default(tmp_path):
    said, trace = on_nvidia(tmp_path, cuda_program(PROGRAM), 0, options=())
    found = lasts(trace, scope="device", device=0, scope_id="0000:1b:00.0")
    [energy] = [row for row in trace.stats(by="counter").rows if row["type"] == "total"]
    assert energy["total"] == 2 * (energy["samples"] - 1) > 0
    assert found == {
        "GPU utilisation": (91, "%"),
        "memory utilisation": (40, "%"),
        "memory used": (1 << 33, "bytes"),
        "SM clock": (1980, "MHz"),
        "memory clock": (2619, "MHz"),
        "power": (350.5, "W"),
        "energy": (7e6 + 2 * energy["samples"], "J"),
        "power throttling": (0, "%"),
        "thermal throttling": (0, "%"),
    }
    assert (said, trace.report().slow_clocks) == ("", [])


def test_a_recorded_h100_agrees_with_nvidia_smi():
    """During the load, nvidia-smi read 100 %, 4635 MiB, 1980 MHz, 2619 MHz and 308.86 W."""
    trace = longpole.load(FIXTURES / "recordings" / "h100" / "counters")
    rows = {row["name"]: row for row in trace.stats(by="counter").rows}
    names = ("GPU utilisation", "SM clock", "memory clock")
    assert [rows[name]["max"] for name in names] == [100, 1980, 2619]
    assert rows["memory used"]["max"] == pytest.approx(4635 << 20, abs=1 << 20)
    assert [rows["power"]["max"], rows["energy"]["per_second"]] == pytest.approx(
        [308.86] * 2, abs=1
    )
    assert trace.report().slow_clocks == []


def test_a_gpu_that_two_processes_use_counts_once(tmp_path):
    program = cuda_program(PROGRAM)
    _, trace = on_nvidia(tmp_path, "sh", "-c", f"{program} 1 & {program} 1; wait")
    found = lasts(trace, scope_id="0000:2a:00.0", processes=2)
    # This GPU has no power sensor.
    assert len(trace.stats(by="counter").rows) == len(found) == 8


def test_the_report_mentions_a_clock_that_sagged_under_a_kernel(tmp_path):
    _, busy = on_nvidia(tmp_path, cuda_program(PROGRAM), 0, mood="hot")
    [clock] = busy.report().slow_clocks
    assert (clock["peak_mhz"], clock["least_mhz"]) == (1980, 1200)
    text = busy.report().to_text(width=1000)
    assert "The clock of GPU 0 sagged from 1,980 MHz to as little as 1,200" in text
    assert "throttled for heat" in text
    _, idle = on_nvidia(tmp_path, cuda_program(PROGRAM), 0, "idle", mood="hot")
    assert (lasts(idle)["SM clock"], idle.report().slow_clocks) == ((1200, "MHz"), [])


def test_a_refusal_takes_one_line(tmp_path):
    said, trace = on_nvidia(tmp_path, cuda_program(PROGRAM), 0, mood="forbidden")
    [line] = said.splitlines()
    assert 'NVML says "Insufficient Permissions"' in line
    assert (trace.stats().totals["kernels"], lasts(trace)) == (1, {})


@pytest.mark.parametrize("options", [["--sources", "cuda"], ["--kinds", "kernel,api"]])
def test_they_can_be_left_out(tmp_path, options):
    said, trace = on_nvidia(tmp_path, cuda_program(PROGRAM), 0, options=options)
    assert (said, lasts(trace)) == ("", {})


def on_amd(parent, version):
    for node in (2, 5):
        properties = parent / f"sys/class/kfd/kfd/topology/nodes/{node}/properties"
        properties.parent.mkdir(parents=True)
        # The second partition of 0001:c2:00.0.
        properties.write_text(f"simd_count 152\nlocation_id {0xC201}\ndomain 1\n")
    library = folder_of("amd_smi", "libamd_smi.so")
    env = {"SYSFS_PATH": parent / "sys", "LD_LIBRARY_PATH": library, "STAND_IN_SMI": version}
    done, folder = play(parent, "everything", env=env)
    assert (done.returncode, "chatter" in done.stdout) == (3, False), done.stderr
    return done.stderr, longpole.load(folder)


@pytest.mark.parametrize("version", [24, 25, 26])
def test_amd_smi_of_each_version(tmp_path, version):
    _, trace = on_amd(tmp_path, version)
    assert lasts(trace, scope="device", scope_id="0001:c2:00.0") == {
        "GPU utilisation": (75, "%"),
        "memory used": (3 << 32, "bytes"),
        "SM clock": (2100, "MHz"),
        "memory clock": (1300, "MHz"),
        "power": (550, "W"),
        "energy": (61, "J"),
    }


def test_an_unknown_amd_smi_is_declined(tmp_path):
    said, trace = on_amd(tmp_path, 27)
    assert (said.count("AMD SMI 27 is a version that is not known"), lasts(trace)) == (1, {})
