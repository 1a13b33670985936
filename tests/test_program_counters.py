"""Counters that a program samples itself, and the arguments of Python's markers."""

import json
import subprocess
import sys
from collections import Counter

import pytest
from recorded import compiled, record
from support import ROOT, problem_codes, tuples

import longpole

QUEUE = ROOT / "examples" / "counters" / "queue.c"
PROGRAM = """
import fractions, os, pickle, threading
import longpole

class Unconvertible:
    def __float__(self):
        raise RuntimeError

memory = longpole.counter("memory", unit="bytes", device=1)
tokens = longpole.counter("tokens", type="delta")
steps = pickle.loads(pickle.dumps(longpole.counter("steps", type="total", scope="thread")))
steps.sample(0)
for step in range(1, 4):
    with longpole.span("step"):
        memory.sample(fractions.Fraction(step, 2))
        longpole.counter("tokens", type="delta").sample(10**step)
        steps.sample(step)
memory.sample(Unconvertible())
longpole.pause()
tokens.sample(10**9)
longpole.resume()
thread = threading.Thread(target=lambda: (steps.sample(10), steps.sample(17)))
thread.start()
thread.join()
if os.fork() == 0:
    tokens.sample(5), steps.sample(1), steps.sample(2)
    os._exit(0)
os.wait()
"""


def totals(result):
    return sorted((r["name"], r["total"]) for r in result.rows if r["total"] is not None)


def test_the_example_in_c(tmp_path):
    program = compiled(QUEUE)
    assert subprocess.run([program]).returncode == 0
    done, folder = record(tmp_path, program)
    stats = longpole.load(folder).stats(by="counter")
    assert (done.stderr, problem_codes(stats)) == ("", {})
    assert [(row["name"], row["scope"], row["count"], row["total"]) for row in stats.sums] == [
        ("filled", "process", 1, 40 * 100 * 4096),
        ("finished", "thread", 2, 40),
    ]
    level = stats.rows[-1]
    assert [level[key] for key in ("unit", "samples", "min", "max")] == ["jobs", 41, 0, 40]


@pytest.mark.parametrize(
    ("options", "names"), [(["--skip", "fi*"], [("waiting",)]), (["--kinds", "range"], [])]
)
def test_filters_apply(tmp_path, options, names):
    _, folder = record(tmp_path, compiled(QUEUE), options=options)
    assert tuples(longpole.load(folder), "SELECT DISTINCT name FROM counters") == names


def test_python(tmp_path):
    assert subprocess.run([sys.executable, "-c", PROGRAM]).returncode == 0
    done, folder = record(tmp_path, sys.executable, "-c", PROGRAM)
    assert done.returncode == 0, done.stderr
    trace = longpole.load(folder)
    assert totals(trace.stats(by="counter")) == [
        *[("steps", count) for count in (1, 3, 7)],
        *[("tokens", count) for count in (5, 1110)],
    ]
    assert totals(trace.stats(by="counter", within="step:2")) == [("steps", 1), ("tokens", 100)]
    query = "SELECT value, type, unit, scope, device FROM counters WHERE name = 'memory'"
    found = tuples(trace, f"{query} AND isfinite(value) ORDER BY start")
    assert found == [(value, "level", "bytes", "process", 1) for value in (0.5, 1, 1.5)]


def test_mistakes_show_with_no_recorder():
    with pytest.raises(ValueError, match="'sum' is not one of level, total, delta"):
        longpole.counter("a", type="sum")
    with pytest.raises(TypeError, match="must be a number, not str"):
        longpole.counter("a").sample("1")


def test_too_many_counters(tmp_path):
    program = "import longpole\nfor n in range(16_400): longpole.counter(str(n)).sample(n)"
    done, folder = record(tmp_path, sys.executable, "-c", program)
    assert (done.returncode, len(done.stderr.splitlines())) == (0, 1)
    assert tuples(longpole.load(folder), "SELECT count(*) FROM counters") == [(16_384,)]


def test_scalar_arguments_are_what_json_gives(tmp_path):
    values = [0, -(2**63), 2**63, 0.1, -0.0, 3.0, 1e22, 5e-324, True, None, "", "é", 'a"\\\n']
    values += ["x" * size for size in range(1008, 1020)]
    program = f"import longpole\nfor value in {values!r}: longpole.mark('m', a=1, b=value)"
    _, folder = record(tmp_path, sys.executable, "-c", program)
    found = tuples(longpole.load(folder), "SELECT args FROM instants JOIN args USING (id)")
    assert Counter(repr(json.loads(args)) for (args,) in found) == Counter(
        repr({"a": 1, "b": value}) for value in values
    )
