"""Records, from outside the program, when its threads run, and samples them on request."""

import contextlib
import ctypes
import errno
import os
import re
import resource
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from longpole.record.installation import library_folder
from longpole.record.settings import Settings
from longpole.record.tracepoints import Tracepoints, find_tracepoints

_LIBRARY = "liblongpole-sched.so"
_FOLDER = re.compile(r".*-sched-[\d-]+")
_PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
_SAMPLE_PERIOD_NS = 1_009_000  # out of step with what a program does every millisecond
_NEVER = 2**62
NOT_IN_THIS_KERNEL = (errno.ENOSYS, errno.ENODEV, errno.ENOENT, errno.EOPNOTSUPP, errno.EINVAL)


class Request(ctypes.Structure):
    """As native/recorder/sched/request.hpp declares it."""

    _NUMBERS = (
        *("pid", "has_switches", "sample_period", "buffer_bytes"),
        *("start_at_epoch", "stop_at_epoch", "keep_last", "starts_paused", "needs_range"),
        *Tracepoints._fields,
    )
    _fields_ = (("output", ctypes.c_char_p), *((name, ctypes.c_int64) for name in _NUMBERS))


def is_scheduler_trace(trace: Path) -> bool:
    return bool(_FOLDER.fullmatch(trace.name))


def paranoia() -> int:
    with contextlib.suppress(OSError, ValueError):
        return int(_PARANOID.read_text())
    return 2


def refusal(code: int) -> tuple[str, str]:
    """The cause, and the next step."""
    if code in (errno.EACCES, errno.EPERM) and paranoia() > 2:
        return f"kernel.perf_event_paranoid is {paranoia()}", "Set it to 2 with sysctl"
    if code in (errno.EACCES, errno.EPERM):
        return "perf events are not permitted", "In a container, add the capability PERFMON"
    if code == errno.ENOBUFS:
        return "no more memory may be locked", "Raise `ulimit -l`"
    if code in NOT_IN_THIS_KERNEL:
        return "this kernel has no perf events", "Record outside its sandbox"
    return f"perf events cannot be opened ({os.strerror(code)})", "Check `ulimit -n`"


def _allow_more_files() -> None:
    """There are up to four for each CPU. The program has been forked, and keeps its own limit."""
    with contextlib.suppress(OSError, ValueError):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@contextlib.contextmanager
def watched(request: Request) -> Iterator[int]:
    """Gives an errno, or 0 if the process is being watched."""
    library, watcher = ctypes.CDLL(str(library_folder() / _LIBRARY)), ctypes.c_void_p()
    _allow_more_files()
    code = library.longpole_sched_start(ctypes.byref(request), ctypes.byref(watcher))
    try:
        yield code
    finally:
        if not code:
            library.longpole_sched_stop(watcher)


@contextlib.contextmanager
def watching(
    settings: Settings, environ: Mapping[str, str], warn: Callable[[str], None], pid: int
) -> Iterator[None]:
    """Takes the program's environment, and its process before that has called exec."""
    has_switches = "sched" in settings.chosen_sources and not settings.no_sched
    if "LONGPOLE_OUTPUT" not in environ or not (has_switches or settings.sample):
        yield
        return
    request = Request(
        output=os.fsencode(environ["LONGPOLE_OUTPUT"]),
        pid=pid,
        has_switches=has_switches,
        sample_period=_SAMPLE_PERIOD_NS * settings.sample,
        buffer_bytes=settings.buffer_size or 0,
        start_at_epoch=int(environ.get("LONGPOLE_START_AT", 0)),
        stop_at_epoch=int(environ.get("LONGPOLE_STOP_AT", _NEVER)),
        keep_last=settings.keep_last or 0,
        starts_paused=settings.paused,
        needs_range=bool(settings.only_within),
        **((has_switches and find_tracepoints()) or Tracepoints())._asdict(),
    )
    with watched(request) as code:
        was_asked_for = settings.sample or "sched" in settings.sources
        if code and (was_asked_for or code not in NOT_IN_THIS_KERNEL):
            left_out = ["context switches"] * has_switches + ["CPU samples"] * settings.sample
            cause, step = refusal(code)
            warn(f"{' and '.join(left_out)} are not recorded: {cause}. {step}")
        yield
