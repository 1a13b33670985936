"""Markers from Python, recorded and not."""

import json
import subprocess
import sys
import textwrap

import pytest
from recorded import record
from support import problem_codes, tuples

import longpole

PROGRAM = r"""
import asyncio, contextlib, copy, fractions, inspect, multiprocessing, os, pickle, random, sys
import threading, time
import longpole
from longpole import span

def raises(error, function, *args):
    try:
        function(*args)
    except error:
        return True
    return False

def nesting():
    with contextlib.suppress(KeyError), span("nest outer"):
        with span("nest inner"):
            longpole.mark("nest mark", step=3)
            raise KeyError
        print("the exception was swallowed")
    shared = span("nest again")
    with shared, shared:
        pass
    with pickle.loads(pickle.dumps(shared)), copy.deepcopy(shared):
        pass

def misuse():
    assert raises(TypeError, span, 7) and raises(TypeError, span, nesting)
    assert raises(TypeError, longpole.mark, b"bytes") and raises(TypeError, span("x"), 7)
    span("never entered").__exit__(None, None, None)

def names():
    for name in ("text \0 null", "text \ud800", "text é'\"\n😀", "text " + "x" * 1_000_000):
        with span(name):
            pass

def arguments():
    class Unprintable:
        def __str__(self):
            raise ValueError
    loop = []
    loop.append(loop)
    with span("args plain", name="é\"", n=2**62, shape=(1, 2), no=None,
              half=fractions.Fraction(1, 2)):
        pass
    with span("args odd", n=1, nan=float("nan"), bad=Unprintable(), loop=loop, big="x" * 10**6,
              lone="\ud800"):
        pass

@span("decorated function")
def factorial(n):
    "Its own text."
    return n * factorial(n - 1) if n else 1

@span("decorated coroutine")
async def slow(value):
    await asyncio.sleep(0.01)
    return value

@span("decorated generator")
def echo():
    time.sleep(0.01)
    return (yield 1)

@span("decorated stream")
async def stream():
    await asyncio.sleep(0.01)
    try:
        yield (yield 1)
    except KeyError:
        yield "caught"

class Owner:
    @span("decorated method")
    @classmethod
    def make(cls):
        return cls

def decorators():
    assert factorial(2) == 2 and factorial.__doc__ == "Its own text." and Owner.make() is Owner
    assert inspect.iscoroutinefunction(slow) and inspect.isasyncgenfunction(stream)
    generator = echo()
    next(generator)
    try:
        generator.send(5)
    except StopIteration as stop:
        assert stop.value == 5

    async def main():
        items = stream()
        seen = [await anext(items), await items.asend(2), await items.athrow(KeyError())]
        await items.aclose()
        return seen, await slow(4)
    assert asyncio.run(main()) == ([1, 2, "caught"], 4)

@contextlib.contextmanager
def phase(name):
    with span(name):
        yield

def generators():
    def batches(name):
        with span("lazy whole " + name):
            for _ in range(2):
                with span("lazy load"):
                    pass
                yield
    with phase("lazy phase"), contextlib.ExitStack() as stack:
        stack.enter_context(span("lazy stacked"))
        moved = batches("moved")
        next(moved)
        list(zip(batches("a"), batches("b")))
    other = threading.Thread(target=moved.close)
    other.start()
    other.join()

def tasks():
    shared = span("task shared")

    async def task(number, turns):
        with contextlib.ExitStack() as stack, phase("task phase"):
            stack.enter_context(span("task stacked"))
            longpole.mark("task before", number=number)
            with shared:
                for _ in range(turns):
                    try:
                        with span("task compute"), phase("task helper"):
                            pass
                    finally:
                        await asyncio.sleep(0)
            longpole.mark("task after", number=number)

    async def main():
        turns = random.Random(1).choices(range(1, 9), k=20)
        await asyncio.gather(*(task(*each) for each in enumerate(turns)))
        print(sum(turns))
    with span("task loop"):
        asyncio.run(main())

def threads():
    shared, together = span("thread shared"), threading.Barrier(4)

    def work():
        for _ in range(25):
            with shared, span("thread own"):
                together.wait()
    workers = [threading.Thread(target=work) for _ in range(4)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]

def child(method):
    with span("child " + method):
        pass

def processes():
    with span("child parent"):
        pid = os.fork()
    if pid == 0:
        child("bare")
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    for method in ("fork", "spawn"):
        process = multiprocessing.get_context(method).Process(target=child, args=(method,))
        process.start()
        process.join()

def control():
    longpole.pause()
    with span("control paused"):
        longpole.mark("control paused")
    longpole.resume()
    with span("control resumed"):
        longpole.flush()

if __name__ == "__main__":
    for part in (processes, nesting, misuse, names, arguments, decorators, generators, tasks,
                 threads, control):
        part()
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("markers") / "program.py"
    path.write_text(PROGRAM)
    return path


@pytest.fixture(scope="module")
def recorded(program):
    done, folder = record(program.parent, sys.executable, program)
    assert (done.returncode, done.stderr) == (0, "")
    return done, longpole.load(folder)


@pytest.fixture(scope="module")
def trace(recorded):
    return recorded[1]


def spans(trace, prefix, columns, rest="ORDER BY start"):
    source = "spans JOIN tracks USING (track) LEFT JOIN args USING (id)"
    return tuples(trace, f"SELECT {columns} FROM {source} WHERE full_name ^@ '{prefix}' {rest}")


def test_the_program_does_the_same_with_no_recorder(program, recorded):
    done = subprocess.run([sys.executable, program], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, recorded[0].stdout, "")


def test_every_span_is_closed(trace):
    assert "unclosed_span" not in problem_codes(trace.stats())
    assert spans(trace, "never", "name") == []


def test_spans_nest_under_exceptions_and_reuse(trace):
    again = [("nest again", 0), ("nest again", 1)]
    assert spans(trace, "nest", "name, depth") == [("nest outer", 0), ("nest inner", 1), *again * 2]
    query = "SELECT args->>'step' FROM instants JOIN args USING (id) WHERE name = 'nest mark'"
    assert tuples(trace, query) == [("3",)]


def test_any_text_is_a_name(trace):
    *short, (long,) = spans(trace, "text", "full_name")
    assert short == [("text \ufffd null",), ("text \\ud800",), ("text é'\"\n😀",)]
    assert long == "text ".ljust(32 << 10, "x")


def test_any_value_is_an_argument(trace):
    plain, odd = (json.loads(args) for (args,) in spans(trace, "args", "args"))
    assert plain == {"name": 'é"', "n": 2**62, "shape": [1, 2], "half": 0.5, "no": None}
    assert odd == {
        "n": 1,
        "nan": "nan",
        "bad": "<Unprintable>",
        "loop": "[[...]]",
        "big": "x" * 1000,
        "lone": "?",
    }


def test_a_decorator_covers_the_work_of_any_sort_of_function(trace):
    assert spans(trace, "decorated f", "type, depth") == [("thread", n) for n in range(3)]
    assert spans(trace, "decorated m", "type") == [("thread",)]
    for sort in ("coroutine", "generator", "stream"):
        assert spans(trace, f"decorated {sort}", "type, dur > 9e6") == [("aside", True)]


def test_only_spans_that_yield_leave_their_thread(trace):
    assert spans(trace, "lazy whole", "type") == [("aside",)] * 3
    on_thread = spans(trace, "lazy", "name, depth", "AND type = 'thread' ORDER BY start")
    assert on_thread == [("lazy phase", 0), ("lazy stacked", 1)] + [("lazy load", 2)] * 5


def test_interleaved_tasks_leave_the_threads_stack_whole(recorded):
    done, trace = recorded
    turns = int(done.stdout)
    depth = "max(CASE type WHEN 'thread' THEN depth END)"
    assert spans(trace, "task", f"name, type, count(*), {depth}", "GROUP BY ALL ORDER BY 1") == [
        ("task compute", "thread", turns, 1),
        ("task helper", "thread", turns, 2),
        ("task loop", "thread", 1, 0),
        ("task phase", "aside", 20, None),
        ("task shared", "aside", 20, None),
        ("task stacked", "aside", 20, None),
    ]


def test_tasks_that_share_a_span_each_end_their_own(trace):
    marks = (
        "SELECT args->>'number', start FROM instants JOIN args USING (id) WHERE name = 'task {}'"
    )
    began, ended = (dict(tuples(trace, marks.format(when))) for when in ("before", "after"))
    for start, end in spans(trace, "task shared", "start, start + dur"):
        first = max((time, task) for task, time in began.items() if time <= start)
        last = min((time, task) for task, time in ended.items() if time >= end)
        assert first[1] == last[1]


def test_threads_share_a_span(trace):
    rows = spans(trace, "thread", "name, depth, count(*)", "GROUP BY 1, 2, tid ORDER BY 2")
    assert rows == [("thread shared", 0, 25)] * 4 + [("thread own", 1, 25)] * 4


def test_child_processes_record_their_own(trace):
    pids = dict(spans(trace, "child", "name, pid"))
    assert sorted(pids) == ["child bare", "child fork", "child parent", "child spawn"]
    assert len(set(pids.values())) == len(spans(trace, "child", "name")) == 4


def test_a_pause_leaves_markers_out(trace):
    assert spans(trace, "control", "name") == [("control resumed",)]
    assert tuples(trace, "SELECT name FROM instants WHERE name ^@ 'control'") == []


def test_markers_load_nothing_heavy_and_the_rest_loads_on_use():
    code = """
        import sys, longpole
        with longpole.span("x", n=1):
            longpole.mark("y")
        print(*sorted({"duckdb", "pyarrow", "numpy", "longpole._core"} & set(sys.modules)))
        assert set(longpole.__all__) <= set(dir(longpole)) and not hasattr(longpole, "nothing")
        from longpole import *
        print(load.__module__, LongpoleError.__name__)
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("\nlongpole.trace LongpoleError\n", "")
