"""Writes small Kineto and Chrome files. Times are microseconds, as in the format."""

import gzip
import json
import lzma

import pyarrow as pa

PID = 100
EPOCH = 1_000_000

PACKERS = {
    "": bytes,
    ".gz": lambda data: gzip.compress(data, 1),
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def span(name, ts, dur, cat="user_annotation", tid=PID, pid=PID, **args):
    record = {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid}
    return record | {"ts": round(EPOCH + ts, 3), "dur": dur, "args": args}


def call(name, ts, dur, correlation, tid=PID):
    return span(name, ts, dur, "cuda_runtime", tid, correlation=correlation)


def kernel(name, ts, dur, correlation, stream=7, cat="kernel", device=0, **args):
    args |= {"device": device, "stream": stream, "correlation": correlation}
    return span(name, ts, dur, cat, stream, device, **args)


def steps(count=3):
    """Steps of 1,000 µs: 200 of host work, then two kernels in a row that the host waits for."""
    records = []
    for step in range(count):
        ts, first = 1000 * step, 3 * step + 1
        records += [
            span("step", ts, 1000),
            span("prepare", ts, 200),
            call("cudaLaunchKernel", ts + 200, 5, first),
            call("cudaLaunchKernel", ts + 205, 5, first + 1),
            kernel("first", ts + 210, 300, first),
            kernel("second", ts + 511, 480, first + 1),
            call("cudaDeviceSynchronize", ts + 210, 790, first + 2),
        ]
    return records


def text(records, **properties):
    """One record a line. A record may be given as bytes, to damage it."""
    head = json.dumps({"schemaVersion": 1, **properties})[:-1].encode()
    lines = (r if isinstance(r, bytes) else json.dumps(r).encode() for r in records)
    return head + b', "traceEvents": [\n' + b",\n".join(lines) + b"\n]}"


def write(path, records, **properties):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text(records, **properties))
    return path
