"""Scores inferred waits on real traces, against the sync records that were taken out of them."""

import gzip
import json

from support import FIXTURES, tuples

import longpole

WORK = ("kernel", "gpu_memcpy", "gpu_memset")
INFERRED = """
    SELECT s.correlation, t.correlation FROM edges
    JOIN spans s ON s.id = source JOIN spans t ON t.id = target
    WHERE edges.kind = 'event' OR t.name IN ('cudaStreamSynchronize', 'cudaEventSynchronize')"""


def recorded_waits(events, names):
    """Pairs of correlation ids, which rise in call order: the awaited work, and what waited."""
    work = [(e["args"]["stream"], e["args"]["correlation"]) for e in events if e.get("cat") in WORK]
    calls = {e["args"]["correlation"]: e["name"] for e in events if e.get("cat") == "cuda_runtime"}
    waits = set()
    for event in events:
        if event.get("cat") != "cuda_sync" or event["name"] not in names:
            continue
        args = event["args"]
        target = args["correlation"]
        stream = args.get("wait_on_stream", args["stream"])
        until = args.get("wait_on_cuda_event_record_corr_id", target)
        source = max((c for s, c in work if s == stream and c < until), default=None)
        if event["name"] == "Stream Wait Event":
            target = min((c for s, c in work if s == args["stream"] and c > target), default=None)
        if source and target and "Query" not in calls.get(target, ""):
            waits.add((source, target))
    return waits


def score(files, names, folder, *, on_host):
    """The waits recorded, those of them found, and the false ones."""
    recorded = found = false = 0
    for index, file in enumerate(files):
        events = json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]
        stripped = folder / f"{index}.json"
        stripped.write_text(json.dumps([e for e in events if e.get("cat") != "cuda_sync"]))
        launches = {e["args"]["correlation"] for e in events if e.get("cat") in WORK}
        edges = tuples(longpole.load(stripped), INFERRED)
        inferred = {edge for edge in edges if (edge[1] not in launches) == on_host}
        truth = recorded_waits(events, names)
        recorded += len(truth)
        found += len(truth & inferred)
        # A wait for some work is also a wait for the earlier work of its stream.
        stream = {
            e["args"]["correlation"]: e["args"]["stream"] for e in events if e.get("cat") in WORK
        }
        false += sum(
            not any(
                target == t and stream.get(source) == stream[s] and source <= s for s, t in truth
            )
            for source, target in inferred
        )
    return recorded, found, false


def test_waits_between_streams(samples, tmp_path):
    """The miss waits for an older record than the latest, and did not bind: nothing shows it."""
    files = sorted(samples.glob("kineto/hta-cp-*/*.json.gz"))
    recorded, found, false = score(files, ["Stream Wait Event"], tmp_path, on_host=False)
    assert recorded == 7
    assert found >= 6
    assert false <= 2


def test_waits_of_the_host(samples, tmp_path):
    files = [*samples.glob("kineto/hta-cp-*/*.json.gz"), *FIXTURES.glob("h100/*-sync.json.gz")]
    # PyTorch 2.11 does not say which record an event sync waits for.
    files = [
        f
        for f in files
        if "h100" not in f.parts or b"cudaEventSync" not in gzip.decompress(f.read_bytes())
    ]
    recorded, found, false = score(files, ["Stream Sync", "Event Sync"], tmp_path, on_host=True)
    assert (recorded, found) == (141, 141)
    assert false <= 3
