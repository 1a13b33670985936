"""`--backend rocprofv3`, against a stand-in for AMD's tool that replays real samples."""

import csv
import json
import lzma
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from recorded import record

import longpole

# Like the real one, it refuses flags that its release lacks, and becomes the program.
STAND_IN = """
import argparse, json, os, shutil, sys
is_7 = os.environ["RELEASE"] == "7"
parser = argparse.ArgumentParser()
for name in ["hip-runtime", "hsa", "marker", "kernel", "memory-copy", "scratch-memory"]:
    parser.add_argument(f"--{name}-trace", action="store_true")
parser.add_argument("-d", "--output-directory")
formats = ["csv", "json", "pftrace", *["otf2", "rocpd"] * is_7]
parser.add_argument("--output-format", nargs="+", choices=formats)
if is_7:
    parser.add_argument("--rccl-trace", nargs="?", const=True)
    parser.add_argument("--selected-regions", nargs="?", const=True)
    parser.add_argument("-P", "--collection-period", nargs="+")
    parser.add_argument("--collection-period-unit", choices=["sec", "nsec"])
end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
given = vars(parser.parse_args(sys.argv[1:end]))
folder = given.pop("output_directory")
print(json.dumps({name: value for name, value in given.items() if value}), flush=True)
if "REPLAY" in os.environ:
    shutil.copytree(os.environ["REPLAY"], folder, copy_function=shutil.copyfile)
    os.chmod(folder, 0o755)
os.execvp(sys.argv[end + 1], sys.argv[end + 1 :])
"""
USUAL = {f"{name}_trace": True for name in ("hip_runtime", "marker", "kernel", "memory_copy")}
USUAL["scratch_memory_trace"] = True


@pytest.fixture
def through_tool(tmp_path):
    (tool := tmp_path / "rocm" / "bin" / "rocprofv3").parent.mkdir(parents=True)
    tool.write_text(f"#!{sys.executable} -S\n{STAND_IN}")
    tool.chmod(0o755)

    def run(release, *command, options="", env=None, **keywords):
        path = f"{tool.parent}:{os.environ['PATH']}"
        env = {"PATH": path, "RELEASE": release, **(env or {})}
        options = ["--backend", "rocprofv3", *options.split()]
        return record(tmp_path, *command, options=options, env=env, **keywords)

    return run


def test_its_database_is_imported_reported_and_converted(through_tool, samples, tmp_path):
    (database := tmp_path / "replay" / "146104_results.db").parent.mkdir()
    packed = samples / "rocpd" / "flydsl-kernels-only" / "146104_results.db.xz"
    database.write_bytes(lzma.decompress(packed.read_bytes()))
    with closing(sqlite3.connect(database)) as connection:
        expected = connection.execute("SELECT count(*), sum(duration) FROM kernels").fetchone()
    command = ["sh", "-c", 'test -z "$LD_PRELOAD$ROCPROF_OUTPUT_FILE_NAME" && exit 5']
    env = {"REPLAY": database.parent, "ROCPROF_OUTPUT_FILE_NAME": "out", "COLUMNS": 100}
    done, folder = through_tool("7", *command, options="--to perfetto", env=env, report=True)
    assert done.returncode == 5
    assert json.loads(done.stdout) == USUAL | {"rccl_trace": True, "output_format": ["rocpd"]}
    assert longpole.load(folder).report().to_text() in done.stderr
    for trace in (folder, f"{folder}.pftrace"):
        totals = longpole.load(trace).stats().totals
        assert (totals["kernels"], totals["kernel_ns"]) == expected


def test_an_older_release_gets_only_the_flags_that_it_has(through_tool, samples):
    sample = samples / "rocprofv3-csv" / "pelagos-matmult"
    done, folder = through_tool("6.2", "true", env={"REPLAY": sample})
    assert (json.loads(done.stdout), done.stderr) == (USUAL | {"output_format": ["json"]}, "")
    kernels = list(csv.DictReader((sample / "output_kernel_trace.csv").read_text().splitlines()))
    assert longpole.load(folder).stats().totals["kernels"] == len(kernels)


def test_options_become_its_own(through_tool):
    options = "--sources hsa --kinds api,fill --paused --delay 2s --duration 5ms"
    done, _ = through_tool("7", "true", options=options)
    assert json.loads(done.stdout) == {
        "hsa_trace": True,
        "kernel_trace": True,
        "selected_regions": True,
        "collection_period": ["2000000000:5000000:1"],
        "collection_period_unit": "nsec",
        "output_format": ["rocpd"],
    }
    assert "nothing was recorded. rocprofv3" in done.stderr


@pytest.mark.parametrize(
    ("release", "options", "said"),
    [
        ("7", "--keep-last 1s", "--keep-last: has no counterpart"),
        ("7", "--sources hip,cuda", "--sources cuda"),
        ("7", "--sources roctx --kinds kernel", "nothing to record"),
        ("6.2", "--duration 1s", "needs --collection-period"),
        ("6.2", "--sources rccl", "needs --rccl-trace"),
    ],
)
def test_what_it_cannot_honour_is_refused(through_tool, release, options, said):
    done, folder = through_tool(release, "echo", "ran", options=options)
    assert (done.returncode, done.stdout, list(folder.iterdir())) == (2, "", [])
    assert said in done.stderr


def test_a_tool_that_is_broken_is_named(through_tool, tmp_path):
    Path(tmp_path, "rocm", "bin", "rocprofv3").write_text("#!/bin/sh\nexit 1\n")
    done, _ = through_tool("7", "true")
    assert (done.returncode, "rocprofv3 --help" in done.stderr) == (2, True)
