"""CPU samples name the time that no span does."""

import shutil

import pytest
from scheduling import finding, need, on_path, record, recorded_scene, scenes, without_privileges
from support import problem_codes

import longpole

MS = 1_000_000


def test_samples_name_untraced_host_time_without_privileges(tmp_path):
    trace, _, _ = recorded_scene(
        tmp_path, "gap", options=["--sample"], preexec_fn=without_privileges
    )
    times = on_path(trace)
    # The program works for so much CPU time in each, some of it in the kernel.
    assert times["factorise"] == pytest.approx(120 * MS, rel=0.3)
    assert times["substitute"] == pytest.approx(40 * MS, rel=0.4)
    assert finding(trace, "untraced_host_time")["names"][:2] == ["factorise", "substitute"]
    saving = trace.whatif(scale={"factorise": 0.5})["saving_ns"]
    assert saving == pytest.approx(times["factorise"] / 2, abs=10)
    assert problem_codes(trace.stats()) == {}


def test_a_forked_childs_samples_stay_named_once_the_program_is_gone(tmp_path):
    need("scheduler")
    program = shutil.copy(scenes(), tmp_path / 'a "b" {c}%20')
    _, folder = record(tmp_path, program, "fork-unmarked", options=["--sample"])
    program.write_bytes(b"rebuilt")
    assert on_path(longpole.load(folder))["factorise"] > 80 * MS

    unnamed = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    trace = longpole.load(unnamed)
    assert on_path(trace)[program.name] > 80 * MS
    assert problem_codes(trace.stats()) == {"unnamed_code": 1}
