"""Checks the GPU's counters on real hardware: python tests/hardware/check_counters.py FOLDER

It prints what NVML's queries cost, how they change the time of a launch, and what nvidia-smi read
during a load. That load's recording is left in FOLDER/load.
"""

import ctypes
import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

PROGRAM = r"""
#include <chrono>
#include <cstdio>

__global__ void empty() {}
__global__ void burn(float* out) {
  float a = threadIdx.x, b = blockIdx.x;
  for (int i = 0; i < 400000; ++i) a = a * 1.0001f + b, b = b * 0.9999f + a;
  out[blockIdx.x * blockDim.x + threadIdx.x] = a + b;
}

int main(int count, char**) {
  using Clock = std::chrono::steady_clock;
  float* memory;
  cudaMalloc(&memory, size_t(4) << 30);
  const auto run = [&](int milliseconds) {
    long launches = 0;
    const auto start = Clock::now();
    while (Clock::now() - start < std::chrono::milliseconds(milliseconds)) {
      if (count > 1) burn<<<2048, 256>>>(memory), cudaDeviceSynchronize();
      for (int i = 0; count == 1 && i < 100; ++i) empty<<<1, 1>>>();
      launches += 100;
    }
    cudaDeviceSynchronize();
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / launches;
  };
  run(300);
  printf("%f\n", run(count > 1 ? 3000 : 600));
}
"""
CONTENDERS = {
    "without": ["--sources", "cuda"],
    "usual": ["--sources", "cuda,nvml"],
    "10ms": ["--sources", "cuda,nvml", "--counter-period", "10ms"],
}
QUERIED = "utilization.gpu,memory.used,clocks.sm,clocks.mem,power.draw,pci.bus_id"


def query_costs():
    nvml, gpu, out = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), (ctypes.c_uint * 16)()
    nvml.nvmlInit_v2()
    nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(gpu))
    for name, *arguments in (
        ("UtilizationRates",),
        ("MemoryInfo_v2",),
        ("PowerUsage",),
        ("TotalEnergyConsumption",),
        ("ClockInfo", 1),
        ("CurrentClocksEventReasons",),
    ):
        costs = []
        for _ in range(9):
            time.sleep(0.02)
            out[0], start = 40 | 2 << 24, time.perf_counter_ns()
            result = getattr(nvml, f"nvmlDeviceGet{name}")(gpu, *arguments, out)
            costs.append((time.perf_counter_ns() - start) // 1000)
        print(f"{name}: status {result}, µs {sorted(costs)}")


def recorder(folder, *options):
    return [sys.executable, "-m", "longpole", "record", "--no-report", "-o", folder, *options, "--"]


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    source, program = folder / "load.cu", folder / "program"
    source.write_text(PROGRAM)
    subprocess.run(["nvcc", "-O2", "-arch=native", "-o", program, source], check=True)
    query_costs()

    counters = ("--counters", "cycles,instructions,task-clock")
    with subprocess.Popen([*recorder(folder / "load", *counters), program, "load"]):
        time.sleep(3)
        subprocess.run(["nvidia-smi", f"--query-gpu={QUERIED}", "--format=csv"], check=True)

    times, end = {name: [] for name in CONTENDERS}, time.monotonic() + 42
    while time.monotonic() < end:
        for name in random.sample(list(CONTENDERS), len(CONTENDERS)):
            command = [*recorder(folder / "trial", *CONTENDERS[name]), program]
            times[name].append(float(subprocess.check_output(command, timeout=30)))
            shutil.rmtree(folder / "trial")
    for name, each in times.items():
        print(f"{name}: {statistics.median(each):.0f} ns a launch, of {json.dumps(sorted(each))}")
    program.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
