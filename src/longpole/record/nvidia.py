"""The doctor's checks of NVIDIA's driver and CUPTI."""

from collections import Counter
from collections.abc import Mapping

from longpole.record import cupti, probes
from longpole.record.checks import Check, ProbeError, probe_command, run_probe
from longpole.record.environment import other_tool

_DRIVER = "NVIDIA driver"
_OLDEST_CUDA, _NEWEST_CUDA = 12, 13


def check_driver(environ: Mapping[str, str]) -> tuple[Check, int | None]:
    """Also gives the latest major version of CUDA that the driver runs."""
    try:
        answer = run_probe(probe_command(probes.driver), environ)
    except ProbeError as error:
        return Check(_DRIVER, "failed", f"asking it {error}", "See what `nvidia-smi` says"), None
    if "absent" in answer:
        step = "If there is an NVIDIA GPU, install its driver, or pass it into the container"
        return Check(_DRIVER, "absent", "libcuda.so.1 cannot be loaded", step), None
    major, rest = divmod(answer.get("version", 0), 1000)
    found = f"runs CUDA up to {major}.{rest // 10}" if major else "is installed"
    if not answer["gpus"]:
        detail = f"{found}, but {answer.get('refused', 'has no GPU')}"
        step = "See what `nvidia-smi` says, and check CUDA_VISIBLE_DEVICES"
        return Check(_DRIVER, "absent", detail, step), major or None
    gpus = ", ".join(f"{count} × {name}" for name, count in Counter(answer["gpus"]).items())
    if major < _OLDEST_CUDA:
        step = f"Install a driver for CUDA {_OLDEST_CUDA} or later"
        return Check(_DRIVER, "failed", f"{found}, on {gpus}", step), major
    return Check(_DRIVER, "ok", f"{found}, on {gpus}"), major


def _check_library(path: str, driver: int | None, environ: Mapping[str, str]) -> Check:
    try:
        version = run_probe(probe_command(probes.cupti, path), environ)["version"]
    except ProbeError as error:
        step = "Install it again, or name another in LONGPOLE_CUPTI"
        return Check("CUPTI", "warning", f"loading {path} {error}", step)
    # Until CUDA 13 the version was a count, which reached 18 with CUDA 12.
    major = version // 10_000 or (12 if version >= 18 else 11)
    found = f"{path} (CUDA {major}, API version {version})"
    if not _OLDEST_CUDA <= major <= _NEWEST_CUDA:
        step = f"Use that of CUDA {_OLDEST_CUDA} or {_NEWEST_CUDA}"
        return Check("CUPTI", "warning", f"{found} is a version that cannot be used", step)
    if driver is None:
        return Check("CUPTI", "ok", found)
    if major > driver:
        step = f"Update the driver, or use CUDA {driver}'s CUPTI"
        return Check("CUPTI", "warning", f"{found} is too new for the driver", step)
    return Check("CUPTI", "ok", f"{found} fits the driver")


def check_cupti(driver: int | None, environ: Mapping[str, str]) -> list[Check]:
    checks = [_check_library(path, driver, environ) for path in cupti.candidates(environ)]
    if not any(check.status == "ok" for check in checks):
        package = "nvidia-cuda-cupti-cu12" if driver == 12 else "'nvidia-cuda-cupti==13.*'"
        detail = "none that can be used was found, so only programs with their own are recorded"
        step = f"Run `pip install {package}`, or set LONGPOLE_CUPTI to the library"
        checks.append(Check("CUPTI", "absent", detail, step))
    for source in ("cuda", "nvtx"):
        if taken := other_tool(source, environ):
            step = f"Unset it, or name {source} in --sources"
            checks.append(Check("other tools", "warning", f"{taken} is another tool's", step))
    return checks
