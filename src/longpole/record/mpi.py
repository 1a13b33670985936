"""Gets the recorder to a job's other hosts, and tells whether an MPI library can be recorded."""

import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from longpole.record import probes
from longpole.record.checks import Check, ProbeError, probe_command, run_probe
from longpole.record.command import Command
from longpole.record.installation import RECORDER, preloadable_folder

_STARTERS = ("mpirun", "mpiexec", "orterun", "oshrun")
_LIST = "mca_base_env_list"
_LIST_VARIABLE = f"OMPI_MCA_{_LIST}"
_LIBRARIES = ("libmpi.so.12", "libmpi.so.40", "libmpi_abi.so.1", "libmpich.so.12")


def _is_open_mpis_starter(word: str, environ: Mapping[str, str]) -> bool:
    if word.rpartition("/")[2].partition(".")[0] not in _STARTERS:
        return False
    if not (found := shutil.which(word, path=environ.get("PATH"))):
        return False
    file = Path(os.path.realpath(found))
    # Where several libraries share a folder, each starter is a link to its own program.
    return "hydra" not in file.name and (file.parent / "ompi_info").exists()


def forwarding(command: Command, environ: dict[str, str], names: Sequence[str]) -> Command:
    """Has Open MPI pass these variables to other hosts, as the other starters do unasked.

    It has two ways, and before version 5 it refuses to mix them. So the user's way is followed.
    """
    words = list(command.words)
    starters = (n for n, word in enumerate(words) if _is_open_mpis_starter(word, environ))
    if (starter := next(starters, None)) is None:
        return command
    separator = environ.get(f"{_LIST_VARIABLE}_delimiter", ";")
    if _LIST in words[starter:-1]:
        at = words.index(_LIST, starter) + 1
        words[at] = separator.join([words[at], *names])
    elif "-x" in words[starter:] and _LIST_VARIABLE not in environ:
        flags = [word for name in names for word in ("-x", name)]
        programs = [n for n in range(starter, len(words)) if n == starter or words[n] == ":"]
        for at in reversed(programs):
            words[at + 1 : at + 1] = flags
    else:
        environ[_LIST_VARIABLE] = separator.join(
            filter(None, [environ.get(_LIST_VARIABLE), *names])
        )
    return replace(command, words=words)


def _library(environ: Mapping[str, str]) -> Path | None:
    """That of the starter on the PATH, or else of this Python environment."""
    starter = shutil.which("mpiexec", path=environ.get("PATH"))
    prefixes = [Path(os.path.realpath(starter)).parent.parent] if starter else []
    for prefix in [*prefixes, Path(sys.prefix)]:
        folders = [prefix / "lib", prefix / "lib64", *prefix.glob("lib/*-linux-gnu")]
        for file in (folder / name for folder in folders for name in _LIBRARIES):
            if file.is_file():
                return file
    return None


def check(environ: Mapping[str, str]) -> Check:
    if (library := _library(environ)) is None:
        detail = (
            "no library beside an mpiexec on the PATH; a program's own is recorded all the same"
        )
        return Check("MPI", "absent", detail)
    with tempfile.TemporaryDirectory() as folder:
        recorded = {"LD_PRELOAD": str(preloadable_folder() / RECORDER), "LONGPOLE_OUTPUT": folder}
        try:
            answer = run_probe(probe_command(probes.mpi, str(library)), {**environ, **recorded})
        except ProbeError as error:
            return Check("MPI", "warning", f"loading {library} {error}", "Repair that library")
    if not answer["entrance"].endswith(RECORDER):
        step = "Use MPICH, Open MPI or one derived from them; `longpole record` says more"
        return Check("MPI", "warning", f"calls to {library} are not recorded", step)
    return Check("MPI", "ok", f"{answer['version']}, in {library}")
