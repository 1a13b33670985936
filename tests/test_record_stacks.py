"""Call stacks give launches, syncs and their findings a line of the user's code."""

import json
import os
import sys

import pytest
from cuda_programs import cuda_program, driver, record_cuda
from scheduling import finding
from support import tuples

import longpole

PROGRAM = """#include "stand_in.h"
static inline __attribute__((always_inline)) void fetch(void) { cudaDeviceSynchronize(); }
__attribute__((noinline)) void step(void) {
  stand_in_launch("quick_kernel", 100000, NULL);
  stand_in_launch("slow_kernel", 20000000, NULL);
  fetch();
  cudaGetDevice(&(int){0});
}
int main(int count, char** words) {
  for (int turn = 0; turn < 2 + count; ++turn) step();
}
"""

FRAMEWORK = """
def item(cuda):
    return cuda.cudaDeviceSynchronize()
"""

SCRIPT = """import ctypes, sys, threading, framework
cuda = ctypes.CDLL(sys.argv[1])  # whose calls give up the interpreter's lock
class Model:
    def stép(self):
        yield framework.item(cuda)
def train():
    for _ in range(3):
        next(Model().stép())
cuda.cudaSetDevice(0)
threads = [threading.Thread(target=train) for _ in range(2)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
"""


def arguments(trace, call):
    query = f"SELECT args FROM spans LEFT JOIN args USING (id) WHERE name = '{call}' ORDER BY start"
    rows = tuples(trace, query)
    return [args and json.loads(args) for (args,) in rows]


def test_a_finding_has_the_line_of_its_call(tmp_path, babeltrace2):
    done, folder = record_cuda(tmp_path, cuda_program(PROGRAM, "-g", "-O1"), options=["--stacks"])
    assert (done.returncode, done.stderr) == (0, "")
    trace = longpole.load(folder)
    syncs = arguments(trace, "cudaDeviceSynchronize")
    assert [each["source"] for each in syncs] == ["fetch (program.c:2)"] * 3
    assert "main (program.c:10)" in syncs[0]["stack"]
    kernel = finding(trace, "kernel")
    assert kernel["names"] == ["slow_kernel"] and kernel["source"] in kernel["evidence"]
    assert kernel["source"].startswith("stand_in_launch (stand_in.h:")
    assert finding(trace, "waiting_call")["source"] == "fetch (program.c:2)"
    assert babeltrace2(folder).stdout.count('{\\"stack\\"') == 3


def test_without_debug_information_it_is_a_function_and_an_offset(tmp_path):
    program = cuda_program(PROGRAM, "-O1", "-Wl,--build-id=none")
    _, folder = record_cuda(tmp_path, program, options=["--stacks", "--calls", "cudaGetDevice"])
    trace = longpole.load(folder)
    assert arguments(trace, "cudaDeviceSynchronize")[0]["source"].startswith("step+0x")
    assert arguments(trace, "cudaGetDevice") == [None] * 3


@pytest.mark.parametrize(
    "python", [sys.executable, *os.environ.get("LONGPOLE_PYTHONS", "").split()]
)
def test_in_python_it_is_the_users_line_and_not_the_frameworks(tmp_path, python):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "framework.py").write_text(FRAMEWORK)
    (script := tmp_path / "訓練🙂.py").write_text(SCRIPT)
    command = ["env", f"PYTHONPATH={packages}", python, script, driver()]
    done, folder = record_cuda(tmp_path, *command, options=["--stacks"])
    assert (done.returncode, done.stderr) == (0, "")
    syncs = arguments(longpole.load(folder), "cudaDeviceSynchronize")
    stack = ["item (framework.py:3)", f"Model.stép ({script.name}:5)", f"train ({script.name}:8)"]
    assert [(each["source"], each["stack"][:3]) for each in syncs] == [(stack[1], stack)] * 6
