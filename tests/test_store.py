"""Stores and the cache."""

import json
import os
import shutil
import signal
import subprocess
import sys

import duckdb
import kineto
import pandas as pd
import pytest
from support import tuples

import longpole
from longpole.cli.main import main


@pytest.fixture
def source(tmp_path):
    return kineto.write(tmp_path / "in" / "run.json", kineto.steps())


@pytest.fixture
def store(tmp_path, source):
    return longpole.import_trace(source, store=tmp_path / "store").store_path


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LONGPOLE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def answers(path):
    trace = longpole.load(path)
    edges = tuples(trace, "FROM edges ORDER BY ALL")
    return trace.stats().to_dict(), trace.path().to_dict(), edges


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


def test_other_tools_read_a_store(store):
    query = f"""SELECT sum(dur) FROM '{store}/spans/*/*.parquet' s
                JOIN '{store}/names.parquet' n ON s.name = n.id WHERE text = 'second'"""
    assert duckdb.connect().sql(query).fetchall() == [(1_440_000,)]
    assert len(pd.read_parquet(store / "spans")) == 21


@pytest.mark.parametrize("name", ["moved", "it's [a] *copy* é", "rank=1"])
def test_a_store_needs_neither_its_place_nor_its_source(tmp_path, source, store, name):
    expected = answers(source)
    source.unlink()
    assert answers(store.rename(tmp_path / name)) == expected


def test_derived_data_is_rebuilt(store):
    expected = answers(store)
    shutil.rmtree(store / "derived")
    assert answers(store) == expected


def test_a_read_only_store_is_left_as_it_is(store, cache, monkeypatch):
    expected = answers(store)
    shutil.rmtree(store / "derived")
    # Modes do not bind root, whom containers run as.
    monkeypatch.setattr(os, "access", lambda path, _: not path.is_relative_to(store))
    before = snapshot(store)
    assert answers(store) == expected
    assert snapshot(store) == before


def test_a_store_beside_its_trace_is_not_read_as_input(source):
    longpole.import_trace(source.parent, store=source.parent / "store")
    assert answers(source.parent) == answers(source)


def test_an_existing_output_is_refused_unless_it_is_empty(tmp_path, source, store):
    before = snapshot(store)
    with pytest.raises(longpole.LongpoleError, match="exists already"):
        longpole.import_trace(source, store=store)
    assert snapshot(store) == before
    (tmp_path / "empty").mkdir()
    assert longpole.import_trace(source, store=tmp_path / "empty").stats().totals["spans"] == 21


def test_an_output_that_appears_during_the_import_is_not_taken_for_its_own(tmp_path, source, store):
    other = kineto.write(tmp_path / "other.json", kineto.steps(1))

    def race(*_):
        if store.exists():
            store.rename(tmp_path / "wanted")

    with pytest.raises(longpole.LongpoleError, match="exists already"):
        longpole.import_trace(other, store=tmp_path / "wanted", progress=race)


def test_a_store_from_a_newer_version_is_refused(store):
    manifest = json.loads((store / "longpole.json").read_text())
    (store / "longpole.json").write_text(json.dumps(manifest | {"format_version": 999}))
    with pytest.raises(longpole.LongpoleError, match="Upgrade"):
        longpole.load(store)


@pytest.mark.parametrize("damage", ["cut", "removed"])
def test_a_store_with_a_damaged_file_gives_the_right_answer_or_a_message(store, capsys, damage):
    def outputs():
        for command in (["stats"], ["path", "--within", "first"]):
            yield main([*command, str(store), "--json"]), *capsys.readouterr()

    expected, refusals = list(outputs()), 0
    for file in filter(os.path.isfile, sorted(store.rglob("*"))):
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2]) if damage == "cut" else file.unlink()
        for (code, out, err), right in zip(outputs(), expected, strict=True):
            assert (code, out, err) == right or (code, out, err.count("\n")) == (2, "", 1), file
            assert code == 0 or str(store) in err, file
            refusals += code == 2
        file.write_bytes(whole)
    assert refusals


SIGNAL_AT_STAGE = """
import os, sys
from longpole.cli import main, progress
stage, number, *arguments = sys.argv[1:]
def report(self, now, done, total):
    if now == stage:
        os.kill(os.getpid(), int(number))
progress.ProgressBar.__call__ = report
sys.exit(main.main(arguments))
"""


def signalled(stage, number, *arguments):
    command = [sys.executable, "-c", SIGNAL_AT_STAGE, stage, str(number.value), *arguments]

    def heed_interrupts():  # a shell's background jobs ignore them
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.run(
        command, capture_output=True, text=True, timeout=60, preexec_fn=heed_interrupts
    )


def test_ctrl_c_after_the_facts_are_written_leaves_a_whole_store(tmp_path, source):
    output = tmp_path / "store"
    assert signalled("Linking", signal.SIGINT, "import", source, "-o", output).returncode == 130
    assert answers(output) == answers(source)


@pytest.mark.parametrize("stage", ["Reading", "Writing"])
def test_ctrl_c_leaves_nothing(tmp_path, source, stage):
    done = signalled(stage, signal.SIGINT, "import", source, "-o", tmp_path / "out" / "store")
    assert (done.returncode, done.stderr.count("\n")) == (130, 1)
    assert not list((tmp_path / "out").iterdir())


def test_what_a_killed_import_leaves_is_not_taken_for_a_store(tmp_path, source):
    output = tmp_path / "out" / "store"
    assert signalled("Writing", signal.SIGKILL, "import", source, "-o", output).returncode == -9
    [left] = output.parent.iterdir()
    with pytest.raises(longpole.LongpoleError, match="cut short"):
        longpole.load(left)
    longpole.import_trace(source, store=output)
    assert answers(output) == answers(source)


@pytest.mark.parametrize("stage", ["Writing", "Linking"])
def test_a_killed_command_does_not_spoil_the_cache(source, store, cache, stage):
    assert signalled(stage, signal.SIGKILL, "path", source).returncode == -9
    assert answers(source) == answers(store)


def stages_of_loading(path):
    stages = set()
    longpole.load(path, progress=lambda stage, *_: stages.add(stage)).path()
    return stages


def test_a_trace_is_imported_once_and_left_untouched(source, cache):
    before = snapshot(source.parent)
    assert {"Reading", "Linking"} <= stages_of_loading(source)
    assert not stages_of_loading(source)
    assert snapshot(source.parent) == before


def test_a_changed_input_is_imported_again_even_with_its_old_size_and_date(source, cache):
    longpole.load(source.parent).stats()
    old = source.stat()
    source.write_bytes(source.read_bytes().replace(b"second", b"latter"))
    os.utime(source, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert "latter" in longpole.load(source.parent).stats().to_text()
    kineto.write(source.with_name("more.json"), kineto.steps(1))
    assert longpole.load(source.parent).stats().totals["kernels"] == 8


def test_the_cache_drops_what_was_least_lately_used_and_nothing_else(tmp_path, cache, monkeypatch):
    a, b, c = (kineto.write(tmp_path / f"{name}.json", kineto.steps()) for name in "abc")
    entries = [longpole.load(path).store_path for path in (a, b)]
    for age, entry in enumerate(entries):
        os.utime(entry, (age, age))
    longpole.load(a)
    (cache / "mine.txt").write_text("keep")
    size = sum(file.stat().st_size for file in entries[0].rglob("*"))
    monkeypatch.setenv("LONGPOLE_CACHE_GIB", str(2.5 * size / 2**30))
    newest = longpole.load(c).store_path
    assert set(cache.iterdir()) == {entries[0], newest, cache / "mine.txt"}


def test_a_trace_larger_than_the_cache_still_opens(source, cache, monkeypatch):
    monkeypatch.setenv("LONGPOLE_CACHE_GIB", "0")
    assert longpole.load(source).path().length_ns == 3_000_000


def test_a_cache_that_cannot_be_written_names_the_remedy(source, cache):
    cache.write_text("a file")
    with pytest.raises(longpole.LongpoleError, match="LONGPOLE_CACHE"):
        longpole.load(source)
