"""longpole.h in C and C++ programs, recorded and not."""

import subprocess

import pytest
from recorded import INCLUDE, compiled, record
from support import problem_codes, tuples

import longpole

WARNINGS = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wcast-qual -Wundef -Werror"
C_WARNINGS = "-Wstrict-prototypes -Wmissing-prototypes -Wdeclaration-after-statement -Wc++-compat"
CXX_WARNINGS = "-Wold-style-cast -Wzero-as-null-pointer-constant -Weffc++ -Wuseless-cast"

LIBRARY = r"""
#include <longpole.h>

__attribute__((constructor)) static void loaded(void) { longpole_mark("library loaded"); }
__attribute__((destructor)) static void unloaded(void) { longpole_mark("library unloaded"); }
void begin_in_library(const char* name) { longpole_begin(name); }
"""

PROGRAM = r"""
extern "C" {
#include <longpole.h>
void begin_in_library(const char* name);
}
#include <pthread.h>
#include <stdio.h>

static struct Global {
  Global() {
    errno = EDOM;
    longpole::span guard("constructor");
    printf("%d %d\n", errno == EDOM, dlerror() == NULL);
  }
  ~Global() { longpole::span guard("destructor"); }
} global;

static void* stop(void* range) { return longpole_stop(*static_cast<uint64_t*>(range)), nullptr; }

int main() {
  longpole_end();
  longpole_stop(0);
  try {
    longpole::span guard("thrown through");
    begin_in_library("begun elsewhere");
    longpole_end();
    longpole_begin("outlasts the guard");
    throw 1;
  } catch (int) {
    longpole_mark("caught");
  }
  longpole_end();

  char name[] = "name 0";
  for (; name[5] < '2'; ++name[5]) longpole::span guard(name);

  uint64_t range = longpole_start("stopped elsewhere");
  pthread_t thread;
  pthread_create(&thread, nullptr, stop, &range);
  pthread_join(thread, nullptr);
  longpole_stop(range);

  longpole_pause();
  { longpole::span guard("paused"); }
  longpole_resume();
  longpole_flush();
  return 3;
}
"""


@pytest.fixture(scope="module")
def program():
    return compiled(PROGRAM, compiled(LIBRARY, "-shared", "-fPIC"), suffix=".cpp")


@pytest.mark.parametrize("standard", ["c89", "c99", "c11", "c2x", "c++98", "c++11", "c++20"])
def test_the_header_compiles_without_warnings(standard):
    language, more = ("c++", CXX_WARNINGS) if "+" in standard else ("c", C_WARNINGS)
    flags = f"-x {language} -std={standard} {WARNINGS} {more} -O2 -S -o -".split()
    source = 2 * '#include "longpole.h"\n' + "int main(void) { longpole_end(); return 0; }\n"
    command = ["cc", *flags, f"-I{INCLUDE}", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_markers_do_nothing_with_no_recorder(program, tmp_path):
    done = subprocess.run([program], capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (3, "1 1\n", "")
    assert not any(tmp_path.iterdir())


def test_markers_are_recorded_from_before_main_until_after_it(program, tmp_path):
    done, folder = record(tmp_path, program)
    assert (done.returncode, done.stdout) == (3, "1 1\n")
    trace = longpole.load(folder)
    assert "unclosed_span" not in problem_codes(trace.stats())
    events = (
        "SELECT name, track, start FROM spans UNION ALL SELECT name, track, start FROM instants"
    )
    query = f"SELECT name, type FROM ({events}) JOIN tracks USING (track) ORDER BY start"
    assert tuples(trace, query) == [
        ("library loaded", "thread"),
        ("constructor", "thread"),
        ("thrown through", "thread"),
        ("begun elsewhere", "thread"),
        ("outlasts the guard", "thread"),
        ("caught", "thread"),
        ("name 0", "thread"),
        ("name 1", "thread"),
        ("stopped elsewhere", "aside"),
        ("destructor", "thread"),
        ("library unloaded", "thread"),
    ]
    ends = dict(tuples(trace, "SELECT name, start + dur FROM spans"))
    ((caught,),) = tuples(trace, "SELECT start FROM instants WHERE name = 'caught'")
    assert ends["thrown through"] < caught < ends["outlasts the guard"]
