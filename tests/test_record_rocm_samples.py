"""Replays real rocprofv3 traces through the stand-in SDK, and compares the two readings."""

import json
from collections import Counter

import pytest
from rocm_programs import play
from support import tuples

import longpole

DIRECTIONS = ("", "HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")
# Launches the work whose call the sample lacks, and is left out of the recording.
UNSEEN = "hipModuleLaunchKernel"


def script_of(trace):
    """The sample's calls, each with its GPU work, and with streams and events where it has none."""
    spans = trace.sql(
        """select full_name as name, kind, start, dur, depth, track, correlation, bytes,
        coalesce(stream, 0) as stream from spans join tracks using (track) order by start, depth"""
    ).to_list()
    calls = [span | {"work": [], "arguments": {}} for span in spans if span["kind"] == "api"]
    assert UNSEEN not in {call["name"] for call in calls}
    by_correlation, outer = {}, {}
    for call in calls:
        if call["depth"] == 0:
            outer[call["track"]] = call
        by_correlation[call["correlation"]] = call, outer[call["track"]]

    for work in (span for span in spans if span["kind"] in ("kernel", "copy")):
        if work["correlation"] not in by_correlation:
            unseen = {"name": UNSEEN, "start": work["start"], "dur": 0, "depth": 0, "track": -1}
            calls.append(unseen | {"work": [], "arguments": {}})
        call, outermost = by_correlation.get(work["correlation"], (calls[-1], calls[-1]))
        direction = work["name"].removeprefix("MEMORY_COPY_") if work["kind"] == "copy" else ""
        call["work"].append(work | {"direction": DIRECTIONS.index(direction)})
        outermost["arguments"]["stream"] = work["stream"] << 12

    # A call that ran nothing is given its thread's latest stream, or its first.
    latest = {}
    for call in [*reversed(calls), *calls]:
        latest[call["track"]] = call["arguments"].get("stream", latest.get(call["track"], 0))
        call["used"] = latest[call["track"]]
    for call in calls:
        call["arguments"] = {"stream": call["used"], "event": 0xE000}
    return calls


def spans_of(trace):
    return tuples(
        trace,
        """select kind, full_name, start - min(start) over (), dur, bytes from spans
        where kind in ('api', 'kernel', 'copy') order by all""",
    )


@pytest.mark.parametrize(
    ("sample", "version"),
    [
        ("rocprofv3-csv/pelagos-matmult/output_results.pftrace", 500),
        ("rocprofv3-csv/unified-viewer-llamacpp", 10201),
        ("rocprofv3-csv/wave-kernel-stats", 400),
        ("rocpd/rocprof-sys-transpose/rocpd-3638851.db.xz", 10000),
    ],
)
def test_a_replayed_sample_reads_as_the_sample_does(sample, version, samples, tmp_path):
    direct = longpole.load(samples / sample)
    script = tmp_path / "script.json"
    script.write_text(json.dumps(script_of(direct)))
    options = ["--calls", "*", "--skip", UNSEEN]
    done, folder = play(tmp_path, "replay", script, version=version, options=options)
    assert (done.returncode, done.stderr) == (0, "")
    recorded = longpole.load(folder)

    assert spans_of(recorded) == spans_of(direct)
    for total in ("kernels", "kernel_ns", "gpu_busy_ns", "extent_ns"):
        assert recorded.stats()["totals"][total] == direct.stats()["totals"][total]

    def diagnosis(trace):
        return [finding["title"] for finding in trace.report()["findings"]]

    assert diagnosis(recorded) == diagnosis(direct) != []
    paths = [
        Counter({(r["kind"], r["name"]): r["ns"] for r in t.path()["rows"]})
        for t in (direct, recorded)
    ]
    assert (paths[0] - paths[1]).total() < paths[0].total() // 100
