"""Files whose bytes are damaged, cut off or re-saved."""

import codecs
import json
import random
import zlib

import kineto
import pytest
from simulator import EVERYTHING, random_program, simulate
from support import assert_path_covers, by_name, problem_codes, tuples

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


@pytest.fixture(scope="module")
def large():
    """Three megabytes, so that it is parsed in several chunks."""
    return kineto.text(kineto.steps(3000))


def test_a_cut_gzip_gives_all_that_zlib_can_recover(load, large):
    cut = kineto.PACKERS[".gz"](large)[:50_000]
    recovered = zlib.decompressobj(31).decompress(cut)
    assert load(cut, ".gz").stats().totals["spans"] == recovered.count(b"}}")


@pytest.mark.parametrize("suffix", [".gz", ".xz"])
def test_a_missing_checksum_is_reported(load, suffix):
    stats = load(kineto.PACKERS[suffix](kineto.text(STEPS))[:-3], suffix).stats()
    assert by_name(stats, "total_ns") == TOTALS
    assert problem_codes(stats) == {"cut_off": 1}


def test_a_second_trace_in_one_file_is_reported(load):
    stats = load(kineto.text(STEPS) * 2).stats()
    assert by_name(stats, "total_ns") == TOTALS
    assert problem_codes(stats) == {"unreadable_record": len(STEPS)}


def test_events_quoted_in_arguments_are_not_taken_for_records(load):
    inner = kineto.span("inner", 0, 1)
    quoted = json.dumps([inner] * 30)
    records = [kineto.span("outer", ts, 1, cause=inner, text=quoted) for ts in range(800)]
    stats = load(kineto.text(records)).stats()
    assert by_name(stats, "count") == {"outer": 800}
    assert not stats.problems


def test_a_record_larger_than_a_chunk_is_read(load):
    stats = load(with_odd_record(args=b'{"stack": "%b"}' % (b"frame; " * 500_000))).stats()
    assert by_name(stats, "total_ns") == TOTALS | {"odd": 7000}
    assert not stats.problems


def mutated(numbers, data):
    data = bytearray(data)
    for _ in range(numbers.choice([1, 3, 20])):
        at, other = numbers.randrange(len(data)), numbers.randrange(len(data))
        data[at : at + numbers.choice([0, 1, 1, 8, 200])] = numbers.choice(
            [b"", numbers.randbytes(1), data[other : other + 150], b"9" * 12,
             bytes([numbers.choice(b'"{}[],:\\-.e0')])]
        )  # fmt: skip
    return data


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
