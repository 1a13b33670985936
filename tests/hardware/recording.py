"""Time and trace the same steps, inside the ranges `run` and `step`."""

import gzip
import json
import lzma
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from torch._C._profiler import _ExperimentalConfig
from torch.profiler import ProfilerActivity, profile, record_function

Action = Callable[[], object]

mark = record_function
"""Marks a range. A script for another tracer sets its own."""


def run_steps(step: Action, count: int, finish: Action) -> float:
    """Return the wall time of the range `run`, in milliseconds."""
    with mark("run"):
        start = time.perf_counter()
        for _ in range(count):
            with mark("step"):
                step()
        finish()
        return (time.perf_counter() - start) * 1e3


def record_trace(
    path: Path,
    prime: Action,
    run: Callable[[], float],
    *,
    sync_records: bool = False,
    attempts: int = 1,
) -> None:
    """Trace `prime`, then `run`, and keep the attempt whose `run` took the median time.

    The profiler stalls a thread's first CUDA call for milliseconds while it allocates a buffer.
    `prime` takes that stall outside the range `run`.
    """
    trace_once(prime, run, sync_records)  # Warms the profiler itself up.
    traces = sorted(trace_once(prime, run, sync_records) for _ in range(attempts))
    print(f"{path.name}: traced in", ", ".join(f"{ms:.2f}" for ms, _ in traces), "ms")
    _, median_trace = traces[attempts // 2]
    text = scrub(median_trace, path.stem).encode()
    path.write_bytes(lzma.compress(text) if path.suffix == ".xz" else gzip.compress(text, mtime=0))


def trace_once(prime: Action, run: Callable[[], float], sync_records: bool) -> tuple[float, str]:
    config = _ExperimentalConfig(enable_cuda_sync_events=True) if sync_records else None
    activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA]
    with profile(activities=activities, experimental_config=config) as profiler:
        prime()
        ms = run()
    with tempfile.TemporaryDirectory() as folder:
        exported = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(exported))
        return ms, exported.read_text()


def scrub(text: str, trace_name: str) -> str:
    """Edit the text, not parsed JSON, to keep Kineto's own layout and exact decimals."""
    for key, value in {"traceName": trace_name, "host_name": "host"}.items():
        text = re.sub(rf'"{key}":\s*"[^"]*"', f'"{key}": "{value}"', text)
    return text


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")
