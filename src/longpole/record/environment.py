"""The environment in which a program is recorded: its own, and what loads the recorder."""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from longpole.record import counters, cupti, mpi, openmp, rocm
from longpole.record.command import Command
from longpole.record.installation import RECORDER, THREADS_SHIM, preloadable_folder
from longpole.record.settings import Settings

_INJECTIONS = {"cuda": "CUDA_INJECTION64_PATH", "nvtx": "NVTX_INJECTION64_PATH"}
_FROM_ROCM = {"hip", "hsa", "roctx", "rccl"}
_OUR_LIBRARY = re.compile(r"(.*/)?liblongpole(-\w+)?\.so")
# The address sanitizer stops a program in which another library is loaded before its own.
_ASAN_OPTION = "verify_asan_link_order=0"


@dataclass(frozen=True)
class Launch:
    """All that starts a recorded program, and what its user should be told first."""

    command: Command
    environ: Mapping[str, str]
    warnings: list[str] = field(default_factory=list)


def as_inherited(environ: Mapping[str, str]) -> dict[str, str]:
    """Undoes Python's start-up, which sets LC_CTYPE where the locale is C."""
    restored = {name: value for name, value in environ.items() if name}
    if restored.get("LC_CTYPE") not in ("C.UTF-8", "C.utf8", "UTF-8"):
        return restored
    try:
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    except OSError:
        return restored
    del restored["LC_CTYPE"]
    for name, _, value in (entry.partition("=") for entry in entries):
        if name == "LC_CTYPE":
            restored[name] = value
    return restored


def without_recorder(environ: Mapping[str, str]) -> dict[str, str]:
    """Leaves out what an enclosing or an earlier recording has set."""
    stale = {"LONGPOLE_OUTPUT", *Settings().variables(0)}
    kept = {name: value for name, value in environ.items() if name not in stale}
    for name in ("LD_PRELOAD", "ROCP_TOOL_LIBRARIES", *_INJECTIONS.values()):
        entries = re.split("[: ]" if name == "LD_PRELOAD" else ":", kept.get(name, ""))
        others = [entry for entry in entries if not _OUR_LIBRARY.fullmatch(entry)]
        if others != entries:
            kept[name] = ":".join(others)
            if not any(others):
                del kept[name]
    return kept


def other_tool(source: str, environ: Mapping[str, str]) -> str | None:
    """The setting by which another tool has taken a runtime's one place for an injected library."""
    library = without_recorder(environ).get(_INJECTIONS[source])
    is_there = library and ("/" not in library or os.access(library, os.F_OK))
    return f"{_INJECTIONS[source]}={library}" if is_there else None


def launch(
    command: Command, settings: Settings, folder: Path, inherited: Mapping[str, str]
) -> Launch:
    environ, warnings = without_recorder(inherited), []
    libraries, sources = preloadable_folder(), settings.chosen_sources
    if "LONGPOLE_OUTPUT" in inherited and RECORDER in inherited.get("LD_PRELOAD", ""):
        outer = inherited["LONGPOLE_OUTPUT"]
        if outer != str(folder):
            warnings.append(f"this command is left out of the enclosing recording in {outer}")

    # The user's come first: an allocator or a sanitizer relies on that.
    preloads = [environ.get("LD_PRELOAD"), str(libraries / RECORDER)]
    preloads += [str(libraries / THREADS_SHIM)] * ("threads" in sources)
    preloads += [str(libraries / counters.SHIM)] * bool(settings.counters)
    if "openmp" in sources:
        preloads[:0] = [str(libraries / openmp.SHIM)] * bool(environ.get("LD_PRELOAD"))
        environ |= openmp.environment(environ)
    environ["LD_PRELOAD"] = ":".join(filter(None, preloads))
    if "verify_asan_link_order" not in (asan := environ.get("ASAN_OPTIONS", "")):
        environ["ASAN_OPTIONS"] = ":".join(filter(None, [_ASAN_OPTION, asan]))

    for source, name in _INJECTIONS.items():
        taken = other_tool(source, environ)
        if not taken or source in settings.sources:
            environ[name] = str(libraries / RECORDER)
        elif source in sources:
            warnings.append(
                f"{source.upper()} is left to the tool that set {taken}. "
                f"To record it instead, unset that or name {source} in --sources"
            )
    if "cuda" in sources and (found := cupti.candidates(environ, command)):
        environ["LONGPOLE_CUPTI"] = "\n".join(found)
    if _FROM_ROCM.intersection(sources):
        environ |= rocm.environment(libraries, environ)

    environ["LONGPOLE_OUTPUT"] = str(folder)
    environ |= {name: text for name, text in settings.variables(time.time_ns()).items() if text}
    ours = [name for name in sorted(environ) if environ[name] != inherited.get(name)]
    return Launch(mpi.forwarding(command, environ, ours), environ, warnings)
