"""Checks clients on an NVIDIA GPU: python tests/hardware/check_clients.py FOLDER

The two example clients, the tests' witness and the recorder must all see every launch that the
program counts. The recordings and what the clients printed are left in FOLDER.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = f"-I{ROOT}/src/longpole/include"
PROGRAM = r"""
#include <cuda.h>
#include <longpole.h>
#include <cstdio>
#include <cstdlib>
#include <thread>

extern "C" __global__ void empty() {}

void launch(const char* range, cudaStream_t stream, int count) {
  longpole::span guard(range);
  cudaFunction_t function;
  cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(empty));
  for (int at = 0; at < count; ++at) {
    if (*range == 'd') cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr);
    if (*range != 'd') empty<<<1, 1, 0, stream>>>();
  }
  if (cudaStreamSynchronize(stream) != cudaSuccess) exit(1);
}

int main(int, char** words) {
  const int count = atoi(words[1]);
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  std::thread own([&] { launch("own stream", cudaStreamPerThread, count); });
  launch("runtime", stream, count);
  launch("driver", stream, count);
  own.join();
  cudaDeviceReset();
}
"""
TORCH = """
import longpole, torch
layer = torch.nn.TransformerEncoderLayer(256, 4).cuda()
for _ in range(5):
    with longpole.span("step"):
        layer(torch.ones(64, 8, 256, device="cuda")).sum().backward()
torch.cuda.synchronize()
"""
RANGES = ("own stream", "runtime", "driver")
failures = []


def check(claim, found, expected):
    print("ok  " if found == expected else "FAIL", claim, found, f"(expected {expected})")
    failures.extend([claim] * (found != expected))


def record(folder, clients, *command, **env):
    """Gives the process, and the recording's counts of launches, of kernels and of stream flags."""
    longpole = [sys.executable, "-m", "longpole"]
    options = [word for client in clients for word in ("--client", client)]
    words = [*longpole, "record", "--no-report", "-o", folder, *options, "--", *command]
    done = subprocess.run(words, env=os.environ | env, capture_output=True, text=True, timeout=100)
    folder.with_suffix(".log").write_text(done.stderr + done.stdout[:2_000_000])
    check(f"{folder.name}: exit status", done.returncode, 0)
    query = """SELECT count(*) FILTER (kind = 'api' AND name LIKE 'cu%LaunchKernel%'),
                      count(*) FILTER (kind = 'kernel'),
                      (SELECT sum(event) FROM operations WHERE operation = 'stream flags')
               FROM spans"""
    [row] = json.loads(subprocess.check_output([*longpole, "sql", folder, "-q", query, "--json"]))
    return done, *row.values()


def kernels_by_range(done):
    rows = re.findall(r"kernels_by_range: (\d+) kernels, \d+ ns: (.*)", done.stderr)
    return {name: int(count) for count, name in rows}


def check_examples(folder, examples, program, count=30_000):
    done, launches, kernels, blocking = record(folder / "examples", examples, program, str(count))
    print(done.stderr)
    check("the recorder's launches and kernels", (launches, kernels), (3 * count, 3 * count))
    check("a thread's own stream has its flags", blocking >= 1, True)
    rows = re.findall(r"count_calls: (\d+) calls, \d+ ns: \w+ (\w+)", done.stderr)
    calls = sum((Counter({name: int(number)}) for number, name in rows), Counter())
    check("count_calls: the runtime's launches", calls["cudaLaunchKernel"], 2 * count)
    check("count_calls: the driver's launches", calls["cuLaunchKernel"] >= count, True)
    check("kernels_by_range", kernels_by_range(done), dict.fromkeys(RANGES, count))


def check_witness(folder, witness, program):
    wants = {"witness_CALLS": "*LaunchKernel*", "witness_RECORDS": "gpu/*"}
    done, *_ = record(folder / "notices", [witness], program, "10", **wants)
    told = [json.loads(line) for line in done.stdout.splitlines()]
    kinds = Counter((line["what"], line.get("ended")) for line in told)
    print(kinds)
    check("a context comes and goes", (kinds["context", 0], kinds["context", 1]), (1, 1))
    check("a code object has its image", any(line.get("elf_bytes") for line in told), True)
    check("symbols", [line["name"] for line in told if line["what"] == "symbol"], ["empty"])
    exits = [line for line in told if line["what"] == "exit"]
    check("launches", {(line["subject"], line["result"]) for line in exits}, {("empty", 0)})
    records = {line["correlation"] for line in told if line["what"] == "record"}
    check("kernels of those launches", len(records & {line["correlation"] for line in exits}), 30)


def check_torch(folder, examples):
    done, _, kernels, _ = record(folder / "torch", examples, sys.executable, "-c", TORCH)
    print(kernels_by_range(done))
    check("PyTorch: the client's kernels", sum(kernels_by_range(done).values()), kernels)
    check("PyTorch: some are within the range", "step" in kernels_by_range(done), True)


def main(folder):
    folder.mkdir(parents=True)
    sources = [*sorted(ROOT.glob("examples/client/*.c")), ROOT / "tests/clients/witness.c"]
    *examples, witness = libraries = [folder / source.stem for source in sources]
    for source, library in zip(sources, libraries, strict=True):
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", INCLUDE, source, "-o", library], check=True
        )
    program = folder / "launches"
    program.with_suffix(".cu").write_text(PROGRAM)
    nvcc = ["nvcc", "-arch=native", INCLUDE, program.with_suffix(".cu"), "-lcuda", "-o", program]
    subprocess.run(nvcc, check=True)
    check_examples(folder, examples, program)
    check_witness(folder, witness, program)
    check_torch(folder, examples)
    program.unlink()
    return f"failed: {failures}" if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
