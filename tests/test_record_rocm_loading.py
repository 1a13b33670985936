"""Which SDK a program gets, and that one with none is unharmed and keeps its ROCTx ranges.

LONGPOLE_ROCTX_LIBRARY names a real libroctx64 that is not on the system's path.
"""

import ctypes.util
import os
import subprocess
import sys

import pytest
from recorded import compiled, record
from rocm_programs import SDK, install, library, play, whole_rocm
from support import problem_codes, tuples

import longpole
from longpole.record import rocm
from longpole.record.installation import library_folder

SHIM = f"{library_folder()}/liblongpole-rocm.so"
REAL_ROCTX = os.environ.get("LONGPOLE_ROCTX_LIBRARY") or ctypes.util.find_library("roctx64")

MARKING = r"""
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
int roctxRangePushA(const char*), roctxRangePop(void);
void roctxMarkA(const char*), roctxRangeStop(long);
long roctxRangeStartA(const char*);

void mark(void) {
  errno = 42;
  const long id = roctxRangeStartA("epoch");
  printf("%ld %d ", id, roctxRangePop());
  printf("%d ", roctxRangePushA("outer"));
  printf("%d ", roctxRangePushA("inner"));
  roctxMarkA("mark");
  printf("%d ", roctxRangePop());
  printf("%d ", roctxRangePop());
  roctxRangeStop(id);
  roctxRangeStop(id);
  printf("%d %d\n", errno, dlerror() != 0);
  fflush(stdout);
}
int main(void) { mark(); }
"""
BY_HANDLE = """
import ctypes, sys
roctx = ctypes.CDLL(sys.argv[1])
started = roctx.roctxRangeStartA(b"epoch")
print(started, roctx.roctxRangePushA(b"outer"), roctx.roctxRangePushA(b"inner"))
roctx.roctxMarkA(b"mark")
print(roctx.roctxRangePop(), roctx.roctxRangePop(), roctx.roctxRangePop())
roctx.roctxRangeStop(ctypes.c_uint64(started))
"""
# As PyTorch does: a plugin, whose libraries the rest of the program cannot see.
BY_PLUGIN = "import ctypes, sys; ctypes.CDLL(sys.argv[2]).mark()"
BESIDE_ROCTRACER = """
import ctypes, sys
heard = []
tracer = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int)(
    lambda domain, operation: heard.append(operation) or 0
)
ctypes.CDLL(sys.argv[1]).roctxRegisterTracerCallback(tracer)
ctypes.CDLL(sys.argv[2]).mark()
print(heard)
"""


def assert_unharmed_and_marked(parent, *command):
    alone = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    done, folder = record(parent, *command)
    assert (done.returncode, done.stdout) == (0, alone.stdout)
    trace = longpole.load(folder)
    spans = tuples(trace, "select name, depth from spans order by start")
    assert spans == [("epoch", 0), ("outer", 0), ("inner", 1)]
    assert tuples(trace, "select name from instants") == [("mark",)]
    return done, trace


@pytest.fixture(scope="module", params=filter(None, ["stand-in", REAL_ROCTX]))
def roctx(request, tmp_path_factory):
    """A libroctx64, and the flags that link it."""
    if request.param == "stand-in":
        file = tmp_path_factory.mktemp("roctx") / "libroctx64.so.4"
        file.write_bytes(library("roctx").read_bytes())
        return str(file), [file]
    folder = os.path.dirname(request.param)  # noqa: PTH120
    return request.param, [request.param, f"-Wl,-rpath,{folder}"] if folder else [
        f"-l:{request.param}"
    ]


@pytest.mark.parametrize(
    "script", [BY_HANDLE, BY_PLUGIN, BESIDE_ROCTRACER], ids=["handle", "plugin", "roctracer"]
)
def test_ranges_of_a_library_that_is_opened_later(script, roctx, tmp_path):
    file, flags = roctx
    plugin = compiled(MARKING, "-shared", "-fPIC", *flags)
    done, _ = assert_unharmed_and_marked(tmp_path, sys.executable, "-S", "-c", script, file, plugin)
    assert done.stderr == ""


def test_a_program_on_a_real_hip_runtime_with_no_sdk(roctx, tmp_path):
    hip = ctypes.util.find_library("amdhip64")
    if not hip:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install the package libamdhip64-5")
    calls = r"""
    int hipGetDeviceCount(int*), hipMalloc(void**, long), hipFree(void*);
    int main(void) {
      int count = 0;
      void* memory = 0;
      printf("%d ", hipGetDeviceCount(&count));
      printf("%d ", hipMalloc(&memory, 64));
      dlerror();
      mark();
    }"""
    source = MARKING.replace("int main(void) { mark(); }", calls)
    program = compiled(source, f"-l:{hip}", *roctx[1])
    alone = subprocess.run(["ldd", program], capture_output=True, text=True, check=True)
    if "rocprofiler-register" in alone.stdout:
        pytest.skip("needs a HIP that does not report to rocprofiler-sdk")
    done, trace = assert_unharmed_and_marked(tmp_path, program)
    assert "built without rocprofiler-register" in done.stderr
    assert "source_unavailable" in problem_codes(trace.stats())


def test_markers_with_no_library_return_what_one_would(tmp_path):
    plugin = compiled(MARKING, "-shared", "-fPIC")
    done, folder = record(tmp_path, sys.executable, "-S", "-c", BY_PLUGIN, "", plugin)
    assert done.stdout == "1 -1 0 1 1 0 42 0\n"
    assert longpole.load(folder).stats()["totals"]["spans"] == 3


def kernels_in(folder):
    return longpole.load(folder).stats()["totals"]["kernels"]


def test_a_wheel_with_no_sdk_does_not_abort_where_the_system_has_one(tmp_path):
    wheel = install(tmp_path / "site-packages" / "torch" / "lib", sdk=None)
    done, _ = play(tmp_path, "everything", rocm=wheel, env={"LD_LIBRARY_PATH": whole_rocm()})
    assert (done.returncode, done.stdout) == (3, "finished\n")
    assert f"the ROCm in {wheel}/ has no rocprofiler-sdk" in done.stderr

    chosen = {"ROCPROFILER_REGISTER_LIBRARY": whole_rocm() / SDK}
    assert kernels_in(play(tmp_path, "everything", rocm=wheel, env=chosen)[1]) == 2


def test_a_wheels_own_sdk_is_used_though_the_launcher_saw_none(tmp_path):
    wheel = install(tmp_path / "site-packages" / "_rocm_sdk_core" / "lib", sdk=f"{SDK}.1")
    done, folder = play(tmp_path, "everything", rocm=wheel, env={"ROCM_PATH": tmp_path})
    assert (done.returncode, done.stderr, kernels_in(folder)) == (3, "", 2)


@pytest.fixture
def system(tmp_path, monkeypatch):
    """A ROCm 6.4 of empty files, and the environment that names it."""
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / f"{SDK}.0.6.0").touch()
    (tmp_path / "lib" / SDK).symlink_to(f"{SDK}.0.6.0")
    (tmp_path / ".info").mkdir()
    (tmp_path / ".info" / "version").write_text("6.4.1-83\n")
    monkeypatch.setattr(sys, "path", [])
    return {"ROCM_PATH": str(tmp_path), "PATH": ""}


def test_the_tool_is_named_only_with_a_usable_sdk(system, tmp_path):
    def added(**more):
        return rocm.environment(library_folder(), system | more)

    assert added() == {"ROCP_TOOL_LIBRARIES": f"{SHIM}:"}
    assert added(ROCP_TOOL_LIBRARIES=f"a.so:{SHIM}") == {"ROCP_TOOL_LIBRARIES": f"a.so:{SHIM}:"}
    assert added(ROCPROFILER_REGISTER_LIBRARY=str(tmp_path / "gone.so")) == {}
    assert added(ROCPROFILER_REGISTER_ENABLED="0") == {}
    assert rocm.environment(tmp_path, system) == {}
    (tmp_path / "lib" / SDK).unlink()
    (tmp_path / "lib" / SDK).symlink_to(
        (tmp_path / "lib" / f"{SDK}.0.6.0").rename(tmp_path / f"{SDK}.2.0.0")
    )
    assert added() == {}


@pytest.mark.parametrize(("release", "is_lent"), [("6.4", True), ("6.3", False)])
def test_a_wheel_is_lent_the_sdk_of_its_own_release(
    release, is_lent, system, tmp_path, monkeypatch
):
    torch = tmp_path / "site-packages" / "torch"
    (torch / "lib").mkdir(parents=True)
    (torch / "lib" / "libamdhip64.so").touch()
    (torch / "version.py").write_text(f"cuda = None\nhip: Optional[str] = '{release}.43482-0f2'\n")
    environ = system | {"PYTHONPATH": str(torch.parent)}
    chosen = rocm.environment(library_folder(), environ).get("ROCPROFILER_REGISTER_LIBRARY")
    assert chosen == (str(tmp_path / "lib" / SDK) if is_lent else None)

    monkeypatch.setattr(os, "environ", environ)
    _, text = rocm.describe()
    assert text.startswith(f"rocprofiler-sdk 0.6.0 in {tmp_path}/lib")
    assert (f"PyTorch brings ROCm {release}" in text) != is_lent
