"""Files whose bytes are damaged, cut off or re-saved."""

import codecs
import json
import random
import zlib

import kineto
import pytest
from simulator import EVERYTHING, random_program, simulate
from support import assert_path_covers, by_name, mutated, problem_codes, tuples

import longpole

STEPS = kineto.steps()
TOTALS = {"step": 3_000_000, "prepare": 600_000, "first": 900_000, "second": 1_440_000,
          "cudaLaunchKernel": 30_000, "cudaDeviceSynchronize": 2_370_000}  # fmt: skip


@pytest.fixture
def load(tmp_path):
    names = iter(range(10**6))

    def load_bytes(data, suffix=""):
        path = tmp_path / f"{next(names)}.json{suffix}"
        path.write_bytes(data)
        return longpole.load(path)

    return load_bytes


def with_odd_record(name=b"odd", args=b"{}"):
    odd = json.dumps(kineto.span("NAME", 10, 7, "cpu_op")).encode()
    return kineto.text([*STEPS[:9], odd.replace(b"{}", args).replace(b"NAME", name), *STEPS[9:]])


@pytest.mark.parametrize(
    ("written", "read", "problem"),
    [
        (b"a\xffb", "a\ufffdb", "invalid_text"),
        (b"caf\xe9", "caf\ufffd", "invalid_text"),
        (b"\xe2\x82", "\ufffd\ufffd", "invalid_text"),
        (b"\xed\xa0\x80", "\ufffd" * 3, "invalid_text"),
        (b'say "hi" twice', 'say "hi" twice', "repaired_json"),
        (b'one " quote', 'one " quote', "repaired_json"),
        (b'f("a", "b")', 'f("a", "b")', "repaired_json"),
        (b'x["key"]', 'x["key"]', "repaired_json"),
        (b'""', '""', "repaired_json"),
        (b"tab\tand\nline\x01", "tab\tand\nline\x01", "repaired_json"),
        (rb"C:\Users\me", r"C:\Users\me", "repaired_json"),
        (rb"\u12 short", r"\u12 short", "repaired_json"),
        (b"C:\\Users\\", "C:\\Users\\", "repaired_json"),
        (rb"caf\u00e9 \ud83d\ude00 \"q\"", 'café 😀 "q"', None),
        (rb"half \ud83d", "half \ufffd", None),
        (rb"}, {\"ph\": \"X\"}, ]}", '}, {"ph": "X"}, ]}', None),
    ],
)
def test_a_damaged_name_is_kept_and_reported(load, written, read, problem):
    stats = load(with_odd_record(name=written)).stats()
    assert by_name(stats, "total_ns") == TOTALS | {read: 7000}
    assert problem_codes(stats) == ({problem: 1} if problem else {})


@pytest.mark.parametrize(
    "args",
    [
        b'{"x": NaN, "kept": 1}',
        b'{"x": -Infinity, "kept": 1}',
        b'{"x": inf, "kept": 1}',
        b'{"x": , "kept": 1}',
        b'{"kept": 1,}',
        b'{"x": [1, 2,], "kept": 1}',
        b'{"x": "C:\\Users", "kept": 1}',
        b'{"x": "\xff", "kept": 1}',
    ],
)
def test_damaged_arguments_cost_neither_the_span_nor_the_other_arguments(load, args):
    trace = load(with_odd_record(args=args))
    assert by_name(trace.stats(), "total_ns") == TOTALS | {"odd": 7000}
    kept = "SELECT args->>'kept' FROM spans JOIN args USING (id) WHERE name = 'odd'"
    assert tuples(trace, kept) == [("1",)]


@pytest.mark.parametrize("args", ['{"x":None}', '{"x":0x7f00}', '{"x":"a"b"c"}'])
def test_arguments_that_are_no_json_are_kept_as_text(load, args):
    trace = load(with_odd_record(args=args.encode()))
    kept = "SELECT args->>'$' FROM spans JOIN args USING (id) WHERE name = 'odd'"
    assert tuples(trace, kept) == [(args,)]


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"\n]", b",\n]"), (b"},\n", b"}\n"), (b"},\n", b"},,\n"), (b"}},", b"},},")],
    ids=["trailing", "missing", "doubled", "in records"],
)
def test_stray_commas_lose_nothing(load, old, new):
    assert by_name(load(kineto.text(STEPS).replace(old, new)).stats(), "total_ns") == TOTALS


def utf16_with_crlf(text):
    return codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le")


RESAVES = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "powershell": utf16_with_crlf,
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "indented": lambda text: json.dumps(json.loads(text), indent="\t").encode(),
    "sorted keys": lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    "bare array": lambda text: json.dumps(json.loads(text)["traceEvents"]).encode(),
}


@pytest.mark.parametrize("resave", RESAVES)
def test_a_resaved_file_reads_the_same(load, resave):
    text = kineto.text(STEPS).decode().replace("prepare", "préparer")
    path = load(RESAVES[resave](text)).path()
    assert path.rows == load(text.encode()).path().rows
    assert by_name(path)["préparer"] == 600_000
    assert not path.problems


@pytest.mark.parametrize("suffix", [".gz", ".xz", ".zst"])
def test_compression_is_known_by_content_and_may_come_in_parts(load, suffix):
    text, pack = kineto.text(STEPS), kineto.PACKERS[suffix]
    stats = load(pack(text[:1000]) + pack(text[1000:])).stats()
    assert by_name(stats, "total_ns") == TOTALS
    assert not stats.problems


def test_a_file_cut_anywhere_keeps_every_whole_record(load):
    last = b'{"ph": "X", "name": "\xc3\xa9\\"", "ts": 1.5, "dur": 2, "args": {"a": [{}]}}'
    whole = kineto.text([STEPS[0], last])
    start = whole.index(last)
    for cut in [whole.index(b"[") + 1, *range(start - 3, len(whole))]:
        stats = load(whole[:cut]).stats()
        assert stats.totals["spans"] == (cut >= start - 2) + (cut >= start + len(last)), whole[:cut]
        assert problem_codes(stats) == {"cut_off": 1}, whole[:cut]


@pytest.mark.parametrize("kept", [0, 1, 10, 30])
def test_a_file_cut_before_its_events_is_said_to_be_cut(load, kept):
    with pytest.raises(longpole.LongpoleError, match=r"0\.json: .*(is empty|ends before)"):
        load(kineto.text(STEPS)[:kept])


@pytest.fixture(scope="module")
def large():
    """Three megabytes, so that it is parsed in several chunks."""
    return kineto.text(kineto.steps(3000))


@pytest.mark.parametrize("suffix", kineto.PACKERS)
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_large_file_cut_off_keeps_its_start(load, large, suffix, share):
    packed = kineto.PACKERS[suffix](large)
    trace = load(packed[: int(len(packed) * share)], suffix)
    stats = trace.stats()
    assert share - 0.1 < stats.totals["spans"] / 21_000 < share + 0.1
    assert problem_codes(stats) == {"cut_off": 1}
    assert_path_covers(trace)


def test_a_cut_gzip_gives_all_that_zlib_can_recover(load, large):
    cut = kineto.PACKERS[".gz"](large)[:50_000]
    recovered = zlib.decompressobj(31).decompress(cut)
    assert load(cut, ".gz").stats().totals["spans"] == recovered.count(b"}}")


@pytest.mark.parametrize("suffix", [".gz", ".xz"])
def test_a_missing_checksum_is_reported(load, suffix):
    stats = load(kineto.PACKERS[suffix](kineto.text(STEPS))[:-3], suffix).stats()
    assert by_name(stats, "total_ns") == TOTALS
    assert problem_codes(stats) == {"cut_off": 1}


@pytest.mark.parametrize("byte", [b"\0", b"\xff", b'"', b"{", b"]", b"}", b"x"])
def test_damage_in_a_large_file_costs_only_the_records_that_it_touches(load, large, byte):
    damaged, junk = bytearray(large), byte * 301
    places = [5000, (1 << 20) - 150, 1_500_037, 1_700_081, (2 << 20) - 320, 2_500_000]
    places.append(large.index(b"\n", 2_700_000))
    for place in places:
        damaged[place : place + len(junk)] = junk
    stats = load(damaged).stats()
    assert 21_000 - 4 * len(places) <= stats.totals["spans"] < 21_000
    assert "unreadable_record" in problem_codes(stats)


def test_a_second_trace_in_one_file_is_reported(load):
    stats = load(kineto.text(STEPS) * 2).stats()
    assert by_name(stats, "total_ns") == TOTALS
    assert problem_codes(stats) == {"unreadable_record": len(STEPS)}


@pytest.mark.parametrize("before", [1, 2, 3])
def test_a_stray_bracket_at_the_end_of_a_chunk_does_not_end_the_events(load, large, before):
    cut = 1 << 20
    for _ in range(before):
        cut = large.rindex(b",\n", 0, cut)
    stats = load(large[:cut] + b"]" + large[cut + 1 :]).stats()
    assert (stats.totals["spans"], problem_codes(stats)) == (21_000, {"unreadable_record": 1})


def test_events_quoted_in_arguments_are_not_taken_for_records(load):
    inner = kineto.span("inner", 0, 1)
    quoted = json.dumps([inner] * 30)
    records = [kineto.span("outer", ts, 1, cause=inner, text=quoted) for ts in range(800)]
    stats = load(kineto.text(records)).stats()
    assert by_name(stats, "count") == {"outer": 800}
    assert not stats.problems


def test_an_array_of_events_in_arguments_costs_at_most_a_reported_record_a_chunk(load):
    """A chunk is cut without parsing what came before, so it cannot know how deep it is."""
    inner = [kineto.span("inner", 0, 1)] * 30
    stats = load(kineto.text([kineto.span("outer", n, 1, all=inner) for n in range(800)])).stats()
    lost = 800 - by_name(stats, "count")["outer"]
    assert lost <= min(problem_codes(stats).get("unreadable_record", 0), 3)


def test_a_record_larger_than_a_chunk_is_read(load):
    stats = load(with_odd_record(args=b'{"stack": "%b"}' % (b"frame; " * 500_000))).stats()
    assert by_name(stats, "total_ns") == TOTALS | {"odd": 7000}
    assert not stats.problems


ODD_NUMBERS = [-1, 0, 1, 7, 0.0005, 2**31, 2**63, -(2**62), 4e15, 1e300]
ODD_WORDS = ["", "x", "7", "\0", "\ud800", *"BEXCMibesft", "kernel", "cuda_sync", "overhead"]
ODD_VALUES = [None, True, [], {}, *ODD_NUMBERS, *ODD_WORDS]


def with_odd_values(numbers, records):
    records = json.loads(json.dumps(records))
    for _ in range(numbers.choice([2, 10, 60])):
        record = numbers.choice(records)
        inner = record.get("args")
        fields = inner if isinstance(inner, dict) and inner and numbers.random() < 0.3 else record
        key = numbers.choice(list(fields))
        fields[key] = numbers.choice([*ODD_VALUES, *[numbers.choice(records).get(key)] * 15])
    return records


def exercise(trace):
    stats = trace.stats()
    assert all(0 <= row["self_ns"] <= row["total_ns"] for row in stats.rows)
    results = [stats, assert_path_covers(trace), trace.slack(), trace.stats(by="top-down")]
    if stats.rows:
        assert trace.report().to_text()
        results.append(trace.whatif({"*": 1}))
        assert results[-1].predicted_ns == results[-1].baseline_ns
    for result in results:
        assert json.loads(result.to_json())["rows"] == result.rows
        assert repr(result).encode()


@pytest.mark.parametrize("seed", range(30))
def test_random_damage_still_gives_an_answer(load, seed):
    numbers = random.Random(seed)
    [records] = simulate(random_program(seed, EVERYTHING, legacy=True)).records
    text = kineto.text(with_odd_values(numbers, records))
    events = text.index(b"[") + 1
    exercise(load(text[:events] + mutated(numbers, text[events:]) if seed % 2 else text))
