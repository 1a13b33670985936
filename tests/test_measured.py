"""What-ifs against changes that were really made and timed on an H100 (see tests/hardware)."""

import json

import pytest
from support import FIXTURES, MS, by_name

import longpole

H100 = FIXTURES / "h100"
MEASURED = json.loads((H100 / "measured-ms.json").read_text())
MODELS = json.loads((H100 / "models-ms.json").read_text())


def worst_error(path, measured, **options):
    """Of the predicted change, as a share of the run. Totals differ by the profiler's overhead."""
    trace, errors = longpole.load(path), {}
    for case in measured.keys() - {"baseline"}:
        scale = [(name, float(factor)) for name, factor in (c.split("*") for c in case.split(","))]
        answer = trace.whatif(scale, within="run", **options)
        real = (measured["baseline"] - measured[case]) * MS
        errors[case] = abs(answer.saving_ns - real) / (measured["baseline"] * MS)
    return max((error, case) for case, error in errors.items())


# Recording syncs slows these programs' threads, which hides some of the GPU's time.
LOOSER_BOUNDS = {"backward": 0.025, "slow-producer": 0.025, "two-workers": 0.025}
# Its queue is empty only once a step, so the trace does not show the consumer's other waits.
UNKNOWABLE = "slow-consumer"


@pytest.mark.parametrize("records", ["default", "sync"])
@pytest.mark.parametrize("program", [program for program in MEASURED if program != UNKNOWABLE])
def test_planted_programs_within_2_percent(program, records):
    error, case = worst_error(H100 / f"{program}-{records}.json.gz", MEASURED[program])
    assert error <= (LOOSER_BOUNDS.get(program, 0.02) if records == "sync" else 0.02), case


def test_the_untraced_time_takes_the_profilers_cost_out():
    measured, path = MEASURED["backward"], H100 / "backward-sync.json.gz"
    assert worst_error(path, measured, untraced_ns=round(measured["baseline"] * MS))[0] <= 0.01


def test_a_wait_that_left_no_mark_matters_only_once_it_would_bind():
    measured = dict(MEASURED[UNKNOWABLE])
    del measured["upload*2"]
    error, case = worst_error(H100 / f"{UNKNOWABLE}-sync.json.gz", measured)
    assert error <= 0.02, case


def test_padding_the_vocabulary_of_gpt2_within_5_percent():
    before = longpole.load(H100 / "gpt2-16x1024-before.json.xz")
    old = by_name(before.stats(kind="kernel"), "total_ns")
    new = by_name(
        longpole.load(H100 / "gpt2-16x1024-after.json.xz").stats(kind="kernel"), "total_ns"
    )
    slow = sum(ns for name, ns in old.items() if "align1" in name)
    replacements = sum(max(ns - old.get(name, 0), 0) for name, ns in new.items())
    answer = before.whatif({"*align1*": replacements / slow}, within="run")
    real = MODELS["gpt2-16x1024"]
    assert real["before"] - real["after"] > 0.2 * real["before"]
    assert answer.predicted_ns / MS == pytest.approx(real["after"], rel=0.05)


@pytest.mark.parametrize("model", ["gpt2-4x1024", "gpt2-1x512"])
def test_the_same_fix_gains_nothing_where_the_host_is_the_limit(model):
    real = MODELS[model]
    answer = longpole.load(H100 / f"{model}-before.json.xz").whatif(
        {"*align1*": 0.2}, within="run", untraced_ns=round(real["before"] * MS)
    )
    assert answer.predicted_ns / MS == pytest.approx(real["after"], rel=0.05)


def test_removing_a_sync_from_resnet_training_within_5_percent():
    real = MODELS["resnet18"]
    trace = longpole.load(H100 / "resnet18-before.json.xz")
    traced = trace.whatif(no_wait="log_loss", within="run")
    assert abs(traced.saving_ns / MS - (real["before"] - real["after"])) <= 0.05 * real["before"]
    untraced = trace.whatif(
        no_wait="log_loss", within="run", untraced_ns=round(real["before"] * MS)
    )
    assert untraced.predicted_ns / MS == pytest.approx(real["after"], rel=0.02)


def test_an_answer_says_when_it_rests_on_inference():
    chain = longpole.load(H100 / "chain-default.json.gz")
    inferred = chain.whatif({"produce": 0.5}, within="run")
    assert inferred.saving_ns == pytest.approx(40 * MS, rel=0.01)
    assert inferred.baseline_ns - inferred.predicted_without_inference_ns < MS
    assert "rests on inferred waits" in inferred.to_text()
    assert "contention" in inferred.to_text()
    recorded = longpole.load(H100 / "stream-sync-sync.json.gz").whatif(
        {"produce": 0.5}, within="run"
    )
    assert recorded.predicted_without_inference_ns == recorded.predicted_ns < recorded.baseline_ns
