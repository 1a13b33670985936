"""The chain of waits behind one span."""

import kineto
import pytest
from kineto import call, kernel, span
from support import US, tuples

import longpole


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """`consume` waits for `produce` on another stream, which waited for `load` on the host."""
    records = [
        span("load", 0, 500),
        call("cudaLaunchKernel", 500, 5, 1),
        call("cudaEventRecord", 505, 5, 2),
        call("cudaStreamWaitEvent", 510, 5, 3),
        kernel("Stream Wait Event", 511, 1, 3, 21, "cuda_sync", wait_on_stream=20,
               wait_on_cuda_event_record_corr_id=2),
        call("cudaLaunchKernel", 515, 5, 4),
        call("cudaLaunchKernel", 520, 5, 5),
        call("cudaDeviceSynchronize", 525, 2990, 6),
        kernel("produce", 510, 2000, 1, 20),
        kernel("consume", 2512, 1000, 4, 21),
        kernel("decoy", 530, 2500, 5, 22),
        span("load", 3515, 100),
    ]  # fmt: skip
    return longpole.load(kineto.write(tmp_path_factory.mktemp("why") / "run.json", records))


def chain(result):
    return [(row["name"], row["edge"]) for row in result.rows]


def test_a_kernel_is_traced_back_through_its_event_to_the_host(trace):
    why = trace.why("consume")
    assert chain(why) == [("consume", "event"), ("produce", "launch"), ("cudaLaunchKernel", None)]
    assert [row["evidence"] for row in why.rows] == ["recorded", "recorded", None]
    assert (why.rows[-1]["mostly"], why.rows[-1]["mostly_ns"]) == ("load", 500 * US)
    assert why.causes[0]["name"] == "produce"
    assert why.slack_ns == 0


def test_a_kernel_waits_from_its_launch(trace):
    assert trace.why("consume").waited_ns == (2512 - 515) * US


def test_a_sync_is_explained_by_the_work_that_ended_last(trace):
    why = trace.why("cudaDeviceSynchronize")
    assert chain(why)[:2] == [("cudaDeviceSynchronize", "sync"), ("consume", "event")]
    assert sum(cause["ns"] for cause in why.causes) == why.waited_ns == 2990 * US
    assert "decoy" not in why.to_text()


def test_a_span_off_the_path_has_slack(trace):
    assert trace.why("decoy").slack_ns == (3512 - 3030) * US


def test_a_span_is_named_by_its_longest_or_nth_occurrence_or_its_id(trace):
    [(last,)] = tuples(trace, "SELECT arg_max(id, start) FROM spans")
    chosen = [trace.why(span).span["dur"] / US for span in ("load", "load:2", last, str(last))]
    assert chosen == [500, 100, 100, 100]


def test_every_span_can_be_asked_about(trace):
    for span_id, name in tuples(trace, "SELECT id, name FROM spans"):
        why = trace.why(span_id)
        assert why.rows[0]["name"] == name
        assert sum(cause["ns"] for cause in why.causes) == why.waited_ns


@pytest.mark.parametrize(
    ("span", "message"),
    [("consum", "Try 'consume'"), ("load:3", "occurs 2 times"), ("load:0", "Give 1 to 2"),
     (999, "no span's id"), (-(2**70), "no span's id")],
)  # fmt: skip
def test_a_span_that_is_not_there_is_an_error(trace, span, message):
    with pytest.raises(longpole.LongpoleError, match=message):
        trace.why(span)
