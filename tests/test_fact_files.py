"""The Parquet that is encoded here reads the same in Arrow, DuckDB, Polars and Longpole."""

import json

import duckdb
import kineto
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import tuples

import longpole
from longpole.model.arrays import concatenate
from longpole.plugins import Kind, Process, Reader, Track, TrackType
from longpole.readers import registry
from longpole.store import arguments, draining
from longpole.store.fact_reader import read_facts

LOADERS = (pq.read_table, lambda path: duckdb.read_parquet(str(path)), pl.read_parquet)


def numbers_of(random, dtype, rows):
    """Of any spread, from one value to the type's whole range, and of each encoding's sort."""
    limits, bits = np.iinfo(dtype), int(random.integers(0, 8 * np.dtype(dtype).itemsize + 1))
    least = [limits.min, 0, max(limits.max - 2**bits + 1, limits.min)][random.integers(3)]
    numbers = random.integers(
        least, min(least + 2**bits - 1, limits.max), rows, dtype, endpoint=True
    )
    match random.integers(4):
        case 0:
            return random.choice(numbers[: random.choice([2, 3, 11, 200, 600])], rows)
        case 1:
            numbers = numbers[0] + np.arange(rows, dtype=dtype)
            numbers[random.random(rows) < 0.02] = 0
        case 2 if bits % 4 == 0:
            return random.choice(np.array([limits.min, 0, 1, limits.max], dtype), rows)
    return numbers


def import_spans(tmp_path, monkeypatch, args, **spans):
    def read(files, sink):
        track = sink.add_track(Track(sink.add_process(Process()), TrackType.THREAD, "main"))
        sink.add_rows("spans", args, track=track, name=sink.name_ids(["a"]), kind=Kind.OP, **spans)

    monkeypatch.setattr(registry, "READERS", [Reader("any", lambda files: [tuple(files)], read)])
    (tmp_path / "input").write_text("anything")
    return longpole.import_trace(tmp_path / "input", store=tmp_path / "store")


@pytest.mark.parametrize("seed", range(40))
def test_any_numbers_come_back(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([1, 2, 31, 33, 129, 257, 1000, 4097, 9000, 9000]))
    spans = {
        "start": np.cumsum(random.integers(1, 2 ** int(random.integers(1, 30)) + 1, rows)),
        "dur": np.zeros(rows, np.int64),
        "correlation": numbers_of(random, np.int64, rows),
        "bytes": numbers_of(random, np.int64, rows),
    }
    fields = {np.dtype(t).name: numbers_of(random, t, rows) for t in ("i4", "u4", "i8", "u8")}
    fields["float"] = random.normal(size=rows) * random.integers(2)

    args = pa.StructArray.from_arrays(list(map(pa.array, fields.values())), list(fields))
    for module in (draining, arguments):
        monkeypatch.setattr(module, "ROW_GROUP_ROWS", 5000)
    store = import_spans(tmp_path, monkeypatch, args, **spans).store_path
    [facts], [typed] = store.glob("spans/*/*"), store.glob("fields/*/*/*")
    for load in LOADERS:
        table, args = pa.table(load(facts)), pa.table(load(typed))["args"].combine_chunks()
        for name, expected in spans.items():
            assert table[name].to_pylist() == expected.tolist(), name
        for name, expected in fields.items():
            assert args.field(name).to_pylist() == expected.tolist(), name
    batches = list(read_facts(facts, None, int(random.choice([7, 128, 1000, 10_000]))))
    table = pq.read_table(facts)
    for name, column in concatenate(batches).items():
        assert pa.array(column) == table[name].combine_chunks(), name
    assert list(batches[0]) == table.column_names


def test_a_damaged_file_of_facts_is_named_or_read_within_its_bounds(tmp_path):
    random = np.random.default_rng(0)
    steps = [kineto.kernel(f"k{n % 40}", 9 * n, int(random.integers(9)), n) for n in range(700)]
    store = longpole.import_trace(
        kineto.write(tmp_path / "t.json", steps), store=tmp_path / "store"
    )
    [path] = store.store_path.glob("spans/*/*")
    sound, refused = path.read_bytes(), 0
    for _ in range(500):
        content = bytearray(sound)
        content[random.integers(len(content))] = int(random.integers(256))
        path.write_bytes(content)
        try:
            for batch in read_facts(path, None, 256):
                assert len({len(column) for column in batch.values()}) == 1
        except longpole.LongpoleError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > 20


@pytest.mark.parametrize(
    ("footer", "cause"),
    [
        (b"\x1c" * 100_000, "nested too deeply"),
        (b"\x19\xf5" + b"\xff" * 8 + b"\x7f", "cut short"),
        (b"\x18" + b"\xff" * 11, "number is too long"),
        (b"\x1f\0", "unknown type"),
        (b"", "damaged"),
    ],
    ids=["nested", "a vast list", "a long number", "an unknown type", "empty"],
)
def test_a_malformed_footer_is_refused(tmp_path, footer, cause):
    source = kineto.write(tmp_path / "t.json", kineto.steps(1))
    [path, *_] = longpole.import_trace(source, store=tmp_path / "s").store_path.glob("spans/*/*")
    sound = path.read_bytes()
    # A footer that does not name the writer is left to Arrow.
    footer += b"longpole version" * bool(footer)
    path.write_bytes(sound[:-8] + footer + len(footer).to_bytes(4, "little") + sound[-4:])
    with pytest.raises(longpole.LongpoleError, match=path.name) as refusal:
        list(read_facts(path, None, 256))
    assert cause in refusal.value.cause


def test_percentiles_hold_where_a_bucket_outgrows_its_counter(tmp_path, monkeypatch):
    # A counter has 16 bits, and the last bucket ends at about two minutes.
    dur = np.repeat([1000, 5000, 10**12], [140_000, 100_000, 3000])
    np.random.default_rng(0).shuffle(dur)
    trace = import_spans(tmp_path, monkeypatch, None, start=np.cumsum(dur) - dur + 1, dur=dur)
    [row] = trace.stats().rows
    found = [row[f"p{percent}_ns"] for percent in (50, 90, 99)]
    assert found == pytest.approx([1000, 5000, 10**12], rel=0.01)


def test_durations_that_cluster_take_little_more_than_their_entropy(tmp_path, monkeypatch):
    random, rows = np.random.default_rng(0), 40_000
    dur = random.choice([80, 5_000, 9_000_000], rows) + random.integers(0, 64, rows)
    trace = import_spans(tmp_path, monkeypatch, None, start=np.arange(1, rows + 1) << 24, dur=dur)
    [facts] = trace.store_path.glob("spans/*/*")
    assert pq.read_table(facts)["dur"].to_pylist() == dur.tolist()
    assert facts.stat().st_size < 1.2 * rows * np.log2(3 * 64) / 8


@pytest.mark.parametrize(("rows", "kinds"), [(10, 3), (5000, 1), (5000, 3), (9000, 700)])
def test_arguments_that_rows_share_come_back(tmp_path, monkeypatch, rows, kinds):
    texts = [
        json.dumps({"grid": [n, 1], "of": "é" * (n % 9)}, ensure_ascii=False) for n in range(kinds)
    ]
    places = np.random.default_rng(0).integers(0, kinds, rows)
    args = pa.DictionaryArray.from_arrays(places, texts)
    trace = import_spans(tmp_path, monkeypatch, args, start=np.arange(1, rows + 1), dur=0)
    expected = [texts[place] for place in places]
    [path] = trace.store_path.glob("args/*")
    for load in LOADERS:
        assert pa.table(load(path))["args"].to_pylist() == expected
    joined = tuples(trace, "SELECT args FROM spans JOIN args USING (id) ORDER BY start")
    assert [text for (text,) in joined] == expected
