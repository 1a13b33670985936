"""Chrome's Trace Event Format beyond what PyTorch writes."""

import json

import pytest
from support import US, assert_path_covers, by_name, problem_codes, tuples

import longpole

SPANS = "SELECT name, start // 1000, dur // 1000, depth FROM spans ORDER BY start, depth"


def event(ph, name, ts, tid=1, pid=1, **rest):
    return {"ph": ph, "name": name, "ts": ts, "pid": pid, "tid": tid, **rest}


@pytest.fixture
def load(tmp_path):
    def load_events(*events, ending="]"):
        (tmp_path / "trace.json").write_text(json.dumps(events)[:-1] + ending)
        return longpole.load(tmp_path / "trace.json")

    return load_events


@pytest.mark.parametrize("order", [1, -1])
def test_begins_and_ends_pair_on_their_own_thread(load, order):
    events = [
        event("B", "outer", 10),
        event("B", "other", 15, tid=2),
        event("B", "inner", 20),
        event("E", "", 30),
        event("X", "whole", 32, dur=3),
        event("E", "outer", 40),
        event("E", "other", 50, tid=2),
    ]
    trace = load(*events[::order])
    expected = [
        ("outer", 10, 30, 0),
        ("other", 15, 35, 0),
        ("inner", 20, 10, 1),
        ("whole", 32, 3, 1),
    ]
    assert tuples(trace, SPANS) == expected
    assert not trace.stats().problems


def test_events_at_one_time_pair_in_file_order(load):
    trace = load(
        event("B", "outer", 10),
        event("B", "inner", 10),
        event("E", "", 20),
        event("E", "", 20),
        event("B", "empty", 20),
        event("E", "", 20),
    )
    assert tuples(trace, SPANS) == [("outer", 10, 10, 0), ("inner", 10, 10, 1), ("empty", 20, 0, 0)]


def test_unbalanced_events_are_reported(load):
    trace = load(event("E", "lost", 5), event("B", "open", 10), event("X", "last", 20, dur=30))
    assert tuples(trace, SPANS) == [("open", 10, 40, 0), ("last", 20, 30, 1)]
    assert problem_codes(trace.stats()) == {"unopened_span": 1, "unclosed_span": 1}


def test_spans_that_cross_are_kept_and_share_no_time(load):
    trace = load(event("X", "early", 0, dur=30), event("X", "late", 20, dur=30))
    assert by_name(trace.stats(), "total_ns") == {"early": 30 * US, "late": 30 * US}
    assert by_name(trace.stats(), "self_ns") == {"early": 20 * US, "late": 30 * US}
    assert by_name(trace.path()) == {"early": 20 * US, "late": 30 * US}
    assert problem_codes(trace.stats()) == {"crossed_spans": 1}


@pytest.mark.parametrize("ending", ["", ",", ",\n", "]"])
def test_a_bare_array_needs_no_closing_bracket(load, ending):
    stats = load(event("X", "a", 1, dur=2), ending=ending).stats()
    assert by_name(stats, "total_ns") == {"a": 2 * US}
    assert not stats.problems


@pytest.mark.parametrize(("begin", "end"), ["be", "SF"])
def test_async_spans_pair_by_category_and_id_across_threads(load, begin, end):
    trace = load(
        event(begin, "fetch", 10, cat="net", id="0x1"),
        event(begin, "fetch", 20, cat="net", id="0x2"),
        event(begin, "read", 25, cat="disk", id="0x1"),
        event(end, "fetch", 30, cat="net", id="0x1", tid=2),
        event(end, "fetch", 70, cat="net", id="0x2"),
        event(end, "read", 90, cat="disk", id="0x1"),
    )
    spans = [row[:3] for row in tuples(trace, SPANS)]
    assert spans == [("fetch", 10, 20), ("fetch", 20, 50), ("read", 25, 65)]
    assert not assert_path_covers(trace).problems


def test_local_async_ids_belong_to_their_process(load):
    ends = [("b", 10, 1), ("b", 20, 2), ("e", 30, 1), ("e", 70, 2)]
    trace = load(*(event(ph, "job", ts, pid=pid, id2={"local": "0x1"}) for ph, ts, pid in ends))
    assert [row[1:3] for row in tuples(trace, SPANS)] == [(10, 20), (20, 50)]


def test_each_series_of_a_counter_is_a_track(load):
    trace = load(
        event("C", "heap", 1, args={"used": 1.5, "free": "2", "note": "full"}),
        event("C", "heap", 2, args={"used": -3e9}),
    )
    assert tuples(trace, "SELECT name, start, value FROM counters ORDER BY ALL") == [
        ("heap free", 1000, 2),
        ("heap used", 1000, 1.5),
        ("heap used", 2000, -3e9),
    ]


def test_instants_keep_their_arguments_and_unknown_phases_are_passed_over(load):
    trace = load(event("i", "new", 1, args={"n": 1}), event("I", "old", 2), event("O", "dump", 3))
    query = "SELECT name, start, args->>'n' FROM instants LEFT JOIN args USING (id) ORDER BY start"
    assert tuples(trace, query) == [("new", 1000, "1"), ("old", 2000, None)]
    assert trace.stats().totals["events"] == 3


def test_metadata_names_threads_wherever_it_stands(load):
    trace = load(
        event("X", "a", 1, dur=1, tid="io"),
        event("X", "a", 1, dur=1, tid=2),
        event("M", "thread_name", 0, tid=2, args={"name": "renderer"}),
    )
    assert set(by_name(trace.stats(by="track"), "count")) == {"thread io", "renderer"}


@pytest.mark.parametrize("pid", [1, 2])
@pytest.mark.parametrize("arrival", [{"ts": 1000, "bp": "e"}, {"ts": 1500, "bp": "e"}, {"ts": 995}])
def test_the_path_follows_a_flow_to_another_thread(load, pid, arrival):
    trace = load(
        event("X", "idle", 0, dur=10, tid=2, pid=pid),
        event("X", "produce", 0, dur=3000 - 100),
        event("s", "item", 990, id=1, cat="queue"),
        event("f", "item", tid=2, pid=pid, id=1, cat="queue", **arrival),
        event("X", "consume", 1000, dur=2000, tid=2, pid=pid),
    )
    charged = by_name(trace.path())
    assert (charged["produce"], charged["consume"]) == (990 * US, 2000 * US)
    assert trace.whatif({"produce": 0.5}).saving_ns == 495 * US
