"""TrackEvent in general, and damage."""

import gzip
import itertools
import json
import random
import zlib

import perfetto_files as pf
import pytest
import zstandard
from fuzzing.perfetto import seeds
from perfetto_files import BEGIN, COUNTER, END, INSTANT, THREAD, event, packet, span
from support import assert_path_covers, mutated, problem_codes, tuples

import longpole
from longpole import LongpoleError

MAIN = [pf.process(), pf.thread()]


@pytest.fixture
def load(tmp_path):
    numbers = itertools.count()

    def load(content):
        path = tmp_path / f"trace-{next(numbers)}"
        path.write_bytes(content if isinstance(content, bytes) else pf.encoded(content))
        return longpole.load(path)

    return load


def spans(trace):
    return tuples(trace, "SELECT full_name, start, dur FROM spans ORDER BY start, dur DESC")


def arguments(trace, view="spans"):
    query = f"SELECT args FROM {view} JOIN args USING (id) ORDER BY start"
    return [json.loads(text) for (text,) in tuples(trace, query)]


def names(**texts):
    return {"event_names": [{"iid": iid, "name": name} for name, iid in texts.items()]}


def test_slices_pair_by_time_whatever_their_order_and_sequence(load):
    numbers, expected, events = random.Random(1), [], []
    times = iter(sorted(numbers.sample(range(1, 10**6), 2000)))

    def nest(uuid, depth):
        name, start = f"f{numbers.randrange(9)}", next(times)
        for _ in range(numbers.randrange(3) if depth < 4 else 0):
            nest(uuid, depth + 1)
        end = next(times)
        expected.append((name, start, end - start))
        events.extend(span(name, start, end, uuid))

    for _ in range(40):
        nest(numbers.choice([THREAD, 12]), 0)
    for each in events:
        each.trusted_packet_sequence_id = numbers.randrange(1, 4)
    packets = [*MAIN, pf.thread(12, 101, "worker"), *events]
    numbers.shuffle(packets)
    trace = load(packets)
    assert spans(trace) == sorted(expected, key=lambda row: row[1])
    assert trace.stats().totals["events"] == len(events)
    assert not trace.stats().problems


def test_interning_and_defaults_belong_to_a_sequence_until_it_resets(load):
    def start(sequence, uuid, **texts):
        defaults = {"track_event_defaults": {"track_uuid": uuid}}
        return packet(
            sequence, sequence_flags=1, interned_data=names(**texts), trace_packet_defaults=defaults
        )

    def use(sequence, time, iid=1):
        return span(None, time, time + 1, None, name_iid=iid, around={"sequence": sequence})

    trace = load([
        *MAIN, pf.thread(12, 101, "worker"), start(1, THREAD, a=1, lost=2), start(2, 12, b=1),
        *use(1, 10), *use(2, 20), start(1, 12, c=1), *use(1, 30), *use(1, 40, iid=2),
    ])  # fmt: skip
    assert tuples(trace, "SELECT name, track_name FROM spans ORDER BY start") == [
        ("a", "main"), ("b", "worker"), ("c", "worker"), ("event 2", "worker"),
    ]  # fmt: skip
    assert problem_codes(trace.stats()) == {"missing_name": 1}


def test_clocks_follow_their_snapshots(load):
    def on(clock, name, start, end):
        return span(name, start, end, around={"timestamp_clock_id": clock})

    incremental = {"timestamp": 50, "is_incremental": True, "unit_multiplier_ns": 1000}
    trace = load([
        *MAIN,
        pf.snapshot({3: 1_000, 64: incremental}),
        pf.snapshot({6: 10**6, 3: 1_000, 1: 17 * 10**17}),
        packet(timestamp=4, timestamp_clock_id=64),
        *on(64, "incremental", 1, 2),
        *on(1, "realtime", 17 * 10**17 + 10_000, 17 * 10**17 + 10_001),
        pf.snapshot({6: 3 * 10**6, 3: 101_000}),
        *on(3, "before a suspension", 21_000, 21_002),
        *on(3, "after it", 101_005, 101_008),
        event(1, INSTANT, "no snapshot", around={"timestamp_clock_id": 65}),
    ])  # fmt: skip
    assert spans(trace) == [
        ("incremental", 1_005_000, 2_000),
        ("realtime", 1_010_000, 1),
        ("before a suspension", 1_020_000, 2),
        ("after it", 3_000_005, 3),
    ]
    assert problem_codes(trace.stats()) == {"untimed_record": 1}


def test_the_primary_clock_is_kept_and_an_unrelated_one_reported(load):
    trace = load([
        pf.snapshot({6: 5_000, 3: 1_000}, primary_trace_clock=3), *MAIN, *span("a", 10, 20),
        *span("b", 5_100, 5_200, around={"timestamp_clock_id": 6}),
        *span("c", 9_000, 9_001, around={"timestamp_clock_id": 200}),
    ])  # fmt: skip
    assert spans(trace) == [("a", 10, 10), ("b", 1_100, 100), ("c", 9_000, 1)]
    assert problem_codes(trace.stats()) == {"unrelated_clocks": 1}


def test_tracks_counters_and_instants(load):
    trace = load([
        *MAIN,
        pf.track(20, name="I/O"), pf.track(21, 20, name="disk"),
        pf.track(30, name="heap", counter={"unit": 3, "unit_multiplier": 1024}),
        pf.track(31, THREAD, counter={"type": 1, "is_incremental": True}),
        *span("read", 5, 9, 21), event(6, INSTANT, "tick", args={"n": 1}),
        event(1, COUNTER, on=30, counter_value=2),
        event(2, COUNTER, on=30, double_counter_value=0.5),
        event(3, BEGIN, "f", extra_counter_track_uuids=[31], extra_counter_values=[10]),
        event(7, END, extra_counter_track_uuids=[31], extra_counter_values=[3]),
    ])  # fmt: skip
    query = """SELECT name, kind, s.track_name, type, pid
               FROM spans s JOIN tracks USING (track) ORDER BY 1"""
    assert tuples(trace, query) == [
        ("f", "function", "main", "thread", 100), ("read", "range", "I/O / disk", "aside", 100),
    ]  # fmt: skip
    sorts = tuples(trace, "SELECT DISTINCT unit, type, scope FROM counters ORDER BY unit")
    assert sorts == [("bytes", "level", "process"), ("ns", "total", "thread")]
    assert tuples(trace, "SELECT name, value, unit FROM counters ORDER BY start") == [
        ("heap", 2048, "bytes"), ("heap", 512, "bytes"),
        ("main 100 / thread time", 10, "ns"), ("main 100 / thread time", 13, "ns"),
    ]  # fmt: skip
    assert tuples(trace, "SELECT name, start FROM instants") == [("tick", 6)]
    assert arguments(trace, "instants") == [{"n": 1}]


def test_plain_tracks_carry_the_path_where_there_are_no_threads(load):
    trace = load([pf.track(1, 0, name="pipeline"), *span("a", 10, 30, 1), *span("b", 30, 35, 1)])
    assert {row["name"]: row["ns"] for row in trace.path().rows} == {"a": 20, "b": 5}


def test_annotations_of_both_ends_are_the_arguments(load):
    stated = {'q"\n': "é\\\0", "deep": {"list": [1, -2.5, True, {"k": "v"}]}}
    old = {"nested_type": 1, "dict_keys": ["a"], "dict_values": [
        {"nested_type": 2, "array_values": [{"int_value": 1}, {"string_value": "x"}]}]}  # fmt: skip
    interned = {
        "debug_annotation_names": [{"iid": 1, "name": "interned"}],
        "debug_annotation_string_values": [{"iid": 7, "str": b"bad \xff"}],
    }
    others = [
        {"name_iid": 1, "string_value_iid": 7},
        {"name": "large", "uint_value": 2**64 - 1},
        {"name": "pointer", "pointer_value": 255},
        {"name": "infinite", "double_value": float("inf")},
        {"name": "old", "nested_value": old},
        {"name": "json", "legacy_json_value": '{"a": [null]}'},
        {"name": "no json", "legacy_json_value": '{"a'},
    ]
    end = event(2, END, debug_annotations=others, around={"interned_data": interned})
    assert arguments(load([*MAIN, event(1, BEGIN, "f", args=stated), end])) == [
        stated
        | {"interned": "bad \ufffd", "large": 2**64 - 1, "pointer": "0xff", "infinite": "inf"}
        | {"old": {"a": [1, "x"]}, "json": {"a": [None]}, "no json": '{"a'}
    ]


def test_flows_are_recorded_wake_ups(load):
    trace = load([
        *MAIN, pf.thread(12, 101, "second"), pf.thread(13, 102, "third"),
        *span("third", 500, 600, 13, terminating_flow_ids=[9]),
        *span("first", 100, 200, flow_ids=[9]), *span("second", 300, 400, 12, flow_ids=[9]),
    ])  # fmt: skip
    query = "SELECT source_time, target_time FROM edges WHERE evidence = 'recorded' ORDER BY 1"
    assert tuples(trace, query) == [(100, 300), (300, 500)]


def test_legacy_events(load):
    def legacy(phase, name, delta=1, args=(), **fields):
        annotations = [pf.annotation(value, name=key) for key, value in args]
        return packet(track_event={
            "timestamp_delta_us": delta, "name": name, "categories": ["net"],
            "debug_annotations": annotations, "legacy_event": {"phase": ord(phase), **fields},
        })  # fmt: skip

    trace = load([
        packet(thread_descriptor={"pid": 7, "tid": 8, "reference_timestamp_us": 100}),
        legacy("M", "thread_name", 0, [("name", "renderer")]),
        legacy("B", "outer"), legacy("X", "inner", duration_us=2), legacy("E", "outer", 5),
        legacy("b", "one", unscoped_id=1), legacy("b", "two", unscoped_id=2),
        legacy("e", "one", unscoped_id=1), legacy("e", "two", 3, unscoped_id=2),
        legacy("X", "elsewhere", duration_us=1, tid_override=9),
        legacy("C", "queue", args=[("length", 4)]), legacy("O", "object"),
    ])  # fmt: skip
    query = "SELECT name, start // 1000, dur // 1000, track_name FROM spans ORDER BY 2"
    assert tuples(trace, query) == [
        ("outer", 101, 6, "renderer"), ("inner", 102, 2, "renderer"), ("one", 108, 2, "net"),
        ("two", 109, 4, "net"), ("elsewhere", 114, 1, "thread 9"),
    ]  # fmt: skip
    assert tuples(trace, "SELECT name, value FROM counters") == [("queue length", 4)]
    assert problem_codes(trace.stats()) == {"unsupported_record": 1}


def deflated(packets):
    return pf.TracePacket(compressed_packets=zlib.compress(pf.encoded(packets)))


def zstd(packets):
    return pf.TracePacket(zstd_compressed_packets=zstandard.compress(pf.encoded(packets)))


@pytest.mark.parametrize("pack", [deflated, zstd])
def test_compressed_packets(load, pack):
    noise = random.Random(0).randbytes(100_000).hex()  # more than detection sees
    trace = load(
        [pack([*MAIN, event(1, BEGIN, "f", args={"noise": noise})]), pack([event(5, END)])]
    )
    assert spans(trace) == [("f", 1, 4)]
    assert arguments(trace) == [{"noise": noise}]

    ruined = pf.encoded([pack(span("g", 2, 3, 99) * 50)])
    ruined = ruined[:20] + bytes(8) + ruined[28:]
    trace = load(pf.encoded([*MAIN, *span("f", 1, 5), pack([pack(span("h", 2, 3))])]) + ruined)
    assert spans(trace)[0] == ("f", 1, 4)
    assert {"damaged_block", "unsupported_record"} <= problem_codes(trace.stats()).keys()


def test_lost_packets_are_reported_and_no_stale_name_is_used(load):
    first = packet(sequence_flags=1, previous_packet_dropped=1, interned_data=names(a=1))
    stats = packet(9, trace_stats={"buffer_stats": [{"chunks_discarded": 4}]})
    whole = [first, *MAIN, *span(None, 1, 2, name_iid=1)]
    assert not load(whole).stats().problems
    assert problem_codes(load([*whole, stats, stats]).stats()) == {"lost_packets": 4}
    trace = load([*whole, packet(previous_packet_dropped=1), *span(None, 3, 4, name_iid=1)])
    assert spans(trace) == [("a", 1, 1), ("event 1", 3, 1)]
    assert problem_codes(trace.stats()) == {"lost_packets": 1, "missing_name": 1}


def test_data_that_is_not_read_is_reported(load):
    trace = load([*MAIN, *span("f", 1, 2), packet(ftrace_events={"cpu": 1})])
    assert problem_codes(trace.stats()) == {"unsupported_record": 1}


def many(count=300):
    return [
        *MAIN,
        *(each for i in range(1, count + 1) for each in span("work", 10 * i, 10 * i + 5)),
    ]


def test_a_stray_zero_costs_nothing(load):
    packets = many(3)
    trace = load(pf.encoded(packets[:4]) + b"\0" + pf.encoded(packets[4:]))
    assert len(spans(trace)) == 3 and not trace.stats().problems


def test_everything_before_a_cut_is_read(load):
    packets = many()
    for kept, extra in ((100, 1), (100, 2), (101, 9), (601, 5)):
        trace = load(pf.encoded(packets)[: len(pf.encoded(packets[:kept])) + extra])
        assert len(spans(trace)) == (kept - 1) // 2
        assert problem_codes(trace.stats()) == {"cut_off": 1} | (
            {"unclosed_span": 1} if kept % 2 else {}
        )
    trace = load(gzip.compress(pf.encoded(packets))[:-400])
    assert spans(trace) and problem_codes(trace.stats())["cut_off"] == 1
    with pytest.raises(LongpoleError, match="cut off before its first event"):
        load(pf.encoded(packets[:3])[:-2])


@pytest.mark.parametrize("damage", [bytes(64), b"\xff" * 64, b"\x0a\xff\xff\x7f" * 16])
@pytest.mark.parametrize("packets_before", [0, 100])
def test_reading_goes_on_after_damage(load, damage, packets_before):
    data, at = pf.encoded(many()), len(pf.encoded(many()[:packets_before])) or 2
    trace = load(data[:at] + damage + data[at + 64 :])
    assert sum(dur == 5 for _, _, dur in spans(trace)) >= 297
    assert "damaged_block" in problem_codes(trace.stats())


def test_arguments_that_would_explode_are_refused(load):
    interned = {"debug_annotation_string_values": [{"iid": 1, "str": b"x" * 2**20}]}
    repeated = [{"name": "a", "string_value_iid": 1}] * 5000
    deep = 1
    for _ in range(70):
        deep = [deep]
    trace = load([
        *MAIN, *span("f", 1, 9), event(3, INSTANT, "deep", args={"a": deep}),
        event(2, INSTANT, "large", debug_annotations=repeated, around={"interned_data": interned}),
    ])  # fmt: skip
    assert problem_codes(trace.stats()) == {"unreadable_record": 2}


def test_other_files_are_not_claimed(samples, tmp_path):
    from longpole.readers import perfetto, xla
    from longpole.readers.inputs import InputFile

    numbers = random.Random(2)
    others = [b"\nPZ plain text\n" * 99, b"\n" * 999, b"\n\x04\x08\x01\x10\x02" * 99]
    others += [b"\n" + numbers.randbytes(3000) for _ in range(300)]
    for index, content in enumerate(others):
        (tmp_path / str(index)).write_bytes(content)
    files = [
        InputFile(p) for folder in (samples, tmp_path) for p in folder.rglob("*") if p.is_file()
    ]
    for module, suffixes in ((perfetto, {".pftrace", ".proto"}), (xla, {".xplane"})):
        claimed = {group[0].path for group in module.READERS[0].claim(files)}
        assert claimed == {file.path for file in files if suffixes & set(file.path.suffixes)}


def test_mutated_files_are_read_or_refused(load, tmp_path):
    numbers, read = random.Random(3), 0
    for seed in seeds(tmp_path) * 3:
        try:
            assert_path_covers(load(bytes(mutated(numbers, seed.read_bytes()))))
            read += 1
        except LongpoleError:
            continue
    assert read >= 8
