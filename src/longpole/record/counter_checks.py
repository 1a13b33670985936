"""The doctor's checks of the sources of counters."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from longpole.record import counter_probes
from longpole.record.checks import Check, ProbeError, run_probe
from longpole.record.command import Command

_Answer = dict[str, Any]
_PERMIT = "Lower kernel.perf_event_paranoid to {}, or give the program CAP_PERFMON"


def _perf(errors: _Answer) -> Check:
    name = "perf counters"
    if errors["software"]:
        step = _PERMIT.format(2) + "; in a container, allow perf_event_open"
        return Check(name, "absent", f"refused ({os.strerror(errors['software'])})", step)
    events = "software events only" if errors["hardware"] else "hardware and software events"
    detail = events + ", as the machine shows no hardware counters" * bool(errors["hardware"])
    if errors["kernel"]:
        step = _PERMIT.format("1 (0 for sockets)")
        return Check(name, "ok", f"{detail}; none within the kernel, or by socket", step)
    if errors["sockets"]:
        return Check(name, "ok", f"{detail}; none by socket", _PERMIT.format(0))
    return Check(name, "ok", detail)


def _papi(answer: _Answer) -> Check:
    if not answer:
        step = "For its events in --counters, install it or add its folder to LD_LIBRARY_PATH"
        return Check("PAPI", "absent", "libpapi.so cannot be loaded", step)
    if not (version := answer["version"]):
        return Check("PAPI", "warning", "does not start as any version from 5 to 7")
    return Check("PAPI", "ok", f"version {version >> 24}.{version >> 16 & 0xFF}")


def _sensors(name: str, library: str, tool: str) -> Callable[[_Answer], Check]:
    def judge(answer: _Answer) -> Check:
        if not answer:
            step = f"For the GPU's counters, install it; it comes with {tool}"
            return Check(name, "absent", f"{library} cannot be loaded", step)
        if error := answer["error"]:
            return Check(
                name, "warning", f"does not start (error {error})", f"See what {tool} says"
            )
        return Check(name, "ok", "gives the GPU's utilisation, memory, clocks and power")

    return judge


def _check(
    name: str,
    probe: Callable[[], object],
    judge: Callable[[_Answer], Check],
    environ: Mapping[str, str],
) -> Check:
    # As a file, which spares importing the package.
    words = [sys.executable, "-P", "-S", counter_probes.__file__, probe.__name__]
    try:
        return judge(run_probe(Command.find(words, {}), environ))
    except ProbeError as error:
        return Check(name, "warning", f"trying it {error}")


def examine(environ: Mapping[str, str], has_nvidia: bool, has_amd: bool) -> list[Check]:
    checks = [
        _check("perf counters", counter_probes.perf, _perf, environ),
        _check("PAPI", counter_probes.papi, _papi, environ),
    ]
    for name, has_gpu, probe, library, tool in (
        ("NVML", has_nvidia, counter_probes.nvml, "libnvidia-ml.so.1", "`nvidia-smi`"),
        ("AMD SMI", has_amd, counter_probes.amd_smi, "libamd_smi.so", "`amd-smi`"),
    ):
        judge, unused = _sensors(name, library, tool), Check(name, "absent", "has no GPU to read")
        checks.append(_check(name, probe, judge, environ) if has_gpu else unused)
    return checks
