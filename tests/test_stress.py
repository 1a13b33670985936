"""The stress test at a small size: a simulated HIP program that knows its totals and its path."""

import re
import sys
from collections import Counter

import pytest
from support import ROOT, run_json

import longpole
from longpole.waits import packed

with pytest.MonkeyPatch.context() as patch:
    patch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    import stress_input

KERNELS, SEED = 80_000, 7


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    return stress_input.build(tmp_path_factory.mktemp("generator"), "-O0")


@pytest.fixture(scope="module")
def recorded(generator, tmp_path_factory):
    """The trace, the generator's answers, and Longpole's statistics."""
    trace = tmp_path_factory.mktemp("stress") / "trace"
    answers = stress_input.record(generator, trace, KERNELS, SEED)
    return trace, answers, run_json("stats", trace)


def test_the_totals_are_the_generators(recorded):
    trace, answers, stats = recorded
    assert stress_input.wrong_in_stats(stats, answers) == []
    counts = Counter()
    for row in stats["rows"]:
        counts[row["kind"]] += row["count"]
    assert (counts["kernel"], counts["api"]) == (KERNELS, 3 * KERNELS)
    assert sum(row["kind"] == "kernel" for row in stats["rows"]) > 300
    operations = run_json("sql", trace, "-q", "SELECT count(*) AS rows FROM operations")
    assert operations == [{"rows": answers["operations"]}]


def test_the_path_is_the_generators(recorded):
    trace, answers, stats = recorded
    # Most steps are held up by the host's forward pass, and some by another thread's GPU work.
    assert {"forward", "hipLaunchKernel", "encode", "sem_wait"} < set(answers["path"]["ns"])
    assert stress_input.wrong_in_path(run_json("path", trace), answers["path"], stats) == []


def test_the_path_of_one_step_is_the_generators(recorded):
    trace, answers, stats = recorded
    path = run_json("path", trace, "--within", f"step:{answers['step']}")
    assert stress_input.wrong_in_path(path, answers["step_path"], stats) == []
    assert stress_input.wrong_in_path(path, answers["path"], stats) != []


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_whatif_predicts_the_run_that_the_generator_then_makes(generator, recorded, factor):
    trace, answers, _ = recorded
    changed = stress_input.simulate(generator, KERNELS, factor, SEED)
    saving = answers["totals"]["extent_ns"] - changed["totals"]["extent_ns"]
    whatif = run_json("whatif", trace, "--scale", f"{stress_input.GEMMS}={factor}")
    # A replay gives typical lags to the waits that bind only after the change.
    assert whatif["saving_ns"] == pytest.approx(saving, rel=0.03)


def test_a_packed_tape_gives_the_generators_paths_too(recorded, tmp_path, monkeypatch):
    """At the full size the tape is packed, and calls are linked ahead of the GPU."""
    source, answers, stats = recorded
    monkeypatch.setattr(packed, "LEAST_ROWS", 1)
    trace = longpole.import_trace(source, store=tmp_path / "store")
    step = trace.path(within=f"step:{answers['step']}")
    assert stress_input.wrong_in_path(trace.path().to_dict(), answers["path"], stats) == []
    assert stress_input.wrong_in_path(step.to_dict(), answers["step_path"], stats) == []
    assert any(file.stat().st_size for file in trace.store_path.glob("derived/graph-*/packed-*"))
    plain = run_json("whatif", source, "--scale", f"{stress_input.GEMMS}=0.5")
    assert trace.whatif({stress_input.GEMMS: 0.5}).predicted_ns == plain["predicted_ns"]


def test_babeltrace2_counts_the_same_events(recorded, babeltrace2):
    trace, answers, stats = recorded
    done = babeltrace2(trace, "-c", "sink.utils.counter", "-p", "step=+0")
    assert (done.returncode, done.stderr) == (0, "")
    [events] = map(int, re.findall(r"(\d+) Event messages", done.stdout))
    assert events == stats["totals"]["events"]
    # The others define names, the kernels' shapes and tracks.
    others = events - answers["totals"]["spans"] - answers["operations"]
    assert len(answers["names"]) < others < 2 * len(answers["names"])
