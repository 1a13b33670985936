"""NVTX and NCCL's use of it, from a program that is built with NVIDIA's headers."""

import json
import subprocess
from importlib.metadata import distribution

import pytest
from recorded import compiled, record
from support import ROOT, problem_codes, tuples

import longpole

EVENTS = """(
    SELECT full_name AS name, id, track, start, dur, depth FROM spans
    UNION ALL SELECT name, id, track, start, 0, NULL FROM instants
) JOIN tracks USING (track) LEFT JOIN args USING (id)"""

# Reads calls with their communicators, and prints the communicator within and after each.
NCCL_CALLS = r"""
#include <cstdio>
#include <cstring>
#include "nvtx/nccl.cpp"
using namespace longpole::recorder;

int main() {
  const NameEntry communicators[] = {{.text = "a"}, {.text = "b"}};
  const auto show = [] {
    printf("%s", nvtx::nccl_communicator() ? nvtx::nccl_communicator()->text : "-");
  };
  for (char call[64], letter; scanf("%63s %c", call, &letter) == 2;) {
    const NameEntry name{.text = call, .length = static_cast<uint32_t>(strlen(call))};
    nvtx::enter_nccl_call(&name, letter == '-' ? nullptr : &communicators[letter - 'a']);
    show();
    nvtx::leave_nccl_call();
    show();
  }
}
"""


@pytest.fixture(scope="module")
def program():
    headers = distribution("nvidia-nvtx").locate_file("nvidia/cu13/include")
    return compiled(ROOT / "tests" / "programs" / "nvtx.c", f"-I{headers}")


@pytest.fixture(scope="module")
def recorded(program, tmp_path_factory):
    done, folder = record(tmp_path_factory.mktemp("nvtx"), program)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines(), longpole.load(folder), folder


@pytest.fixture(scope="module")
def trace(recorded):
    return recorded[1]


def events(trace, prefix, columns):
    return tuples(trace, f"SELECT {columns} FROM {EVENTS} WHERE name ^@ '{prefix}' ORDER BY start")


def arguments(trace, prefix):
    return {name: json.loads(args) for name, args in events(trace, prefix, "name, args")}


def test_pushes_and_pops_give_their_level_in_their_domain_and_thread(recorded):
    assert recorded[0] == ["1 0 0 1 1 0 0 1", "0", "1 1"]


def test_each_domain_has_a_stack_of_its_own(trace):
    ends = dict(events(trace, "stack", "name, start + dur"))
    order = ["stack wé😀", "stack outer", "stack between", "stack crossing"]
    assert sorted(ends, key=ends.get) == order
    assert "unclosed_span" not in problem_codes(trace.stats())


def test_attributes_become_the_arguments_that_nsight_traces_have(trace):
    assert arguments(trace, "re") == {
        "registered": {"domain": "solver", "category": 'a "phase"', "payload": -5},
        "real": {"category": "9", "real_payload": 0.1},
    }


def test_threads_are_named_and_started_ranges_belong_to_none(trace):
    assert events(trace, "thread", "name, type, track_name") == [
        ("thread none", "aside", "ranges"),
        ("thread main", "thread", "first"),
        ("thread other", "thread", "second"),
    ]


def test_binary_payloads_are_decoded_by_their_schemas(trace):
    solver = {"domain": "solver"}
    assert arguments(trace, "payload") == {
        "payload named": solver
        | {
            "small": -1,
            "points": [{"x": 1.5, "y": -2}, {"x": "nan", "y": 3}],
            "count": 2,
            "pointed": "a\n",
            "embedded": "abc",
            "mode": "read|write",
            "wide": "😀",
            "counted": [-8, 9],
            "terminated": "hi",
            "11": 2**64 - 1,
        },
        "payload packed": solver | {"a": 1, "b": 2},
        "payload short": solver | {"a": 1},
        "payload unknown": solver,
        "payload plain": solver | {"payload": "text"},
    }


def test_random_schemas_give_json_and_stay_within_their_payloads(trace):
    decoded = [json.loads(args) for (args,) in events(trace, "random", "args")]
    assert [args["domain"] for args in decoded] == ["random"] * 2000
    assert sum(len(args) > 1 for args in decoded) > 1000


def test_nccl_calls_have_their_communicator_and_sizes(trace):
    made = {"domain": "NCCL", "communicator": "0xfedcba9876543210"}
    assert arguments(trace, "nccl") == {
        "ncclCommInitRank": made,
        "ncclReduce": made | {"bytes": 4096, "root": 3, "op": "Product"},
    }


def test_babeltrace2_reads_as_many_ranges(recorded, babeltrace2):
    _, trace, folder = recorded
    done = babeltrace2(folder)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" range: ") == trace.stats().totals["spans"]


@pytest.mark.parametrize(("source", "enabled"), [("nvtx", "1 0"), ("nccl", "0 1")])
def test_nccl_is_a_source_of_its_own(program, tmp_path, trace, source, enabled):
    done, folder = record(tmp_path, "env", f"LONGPOLE_SOURCES={source}", program)
    assert done.stdout.splitlines()[2] == enabled
    names = {name for (name,) in events(trace, "", "name")}
    kept = {name for (name,) in events(longpole.load(folder), "", "name")}
    assert kept == {name for name in names if name.startswith("nccl") == (source == "nccl")}


@pytest.mark.parametrize(
    ("calls", "within"),
    [
        ("AllReduce a, MemAlloc -, Send b", "a-b"),
        ("GroupStart -, Send a, Recv a, GroupEnd -, GroupStart -, GroupEnd -", "-aaa--"),
        ("GroupStart -, GroupStart -, Send b, GroupEnd -, GroupEnd -", "--b-b"),
        ("GroupStart -, Send a, Send b, GroupEnd -, GroupStart -, Send b, GroupEnd -", "-ab--bb"),
        ("GroupEnd -, GroupStart -, Send a, GroupSimulateEnd -, GroupEnd -", "--aa-"),
    ],
)
def test_a_group_ends_with_its_communicator_if_it_has_only_one(calls, within):
    program = compiled(NCCL_CALLS, f"-I{ROOT}/native/recorder", suffix=".cpp")
    text = " ".join(f"nccl{call}" for call in calls.split(", "))
    done = subprocess.run([program], input=text, capture_output=True, text=True, timeout=60)
    assert (done.stdout[::2], set(done.stdout[1::2])) == (within, {"-"})
