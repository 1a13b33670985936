"""Finds rocprofiler-sdk, and says how a program's ROCm libraries are to load the recorder.

Each ROCm loads the SDK that lies beside it. The launcher cannot know which ROCm a program uses, so
the recorder makes the last check inside it (native/recorder/rocm/loading.cpp).
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

_SHIM = "liblongpole-rocm.so"
_SDK = "librocprofiler-sdk.so"
_TOOLS = "ROCP_TOOL_LIBRARIES"
_CHOSEN_SDK = "ROCPROFILER_REGISTER_LIBRARY"
_SYSTEM_FOLDERS = ("/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib", "/usr/local/lib")
_WITHOUT_SDK = "only ROCTx ranges can be recorded"


def environment(library_folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables to add. None without an SDK, since a runtime that cannot load it aborts."""
    sdk, shim = _find_sdk(environ), str(library_folder / _SHIM)
    if sdk is None or _obstacle(sdk, environ) or ":" in shim or not _exists(shim):
        return {}
    tools = [tool for tool in environ.get(_TOOLS, "").split(":") if tool and tool != shim]
    # SDK 1.0 drops the last of several entries unless a colon follows it.
    added = {_TOOLS: "".join(f"{tool}:" for tool in (*tools, shim))}
    release = _rocm_release(sdk)
    if release and not environ.get(_CHOSEN_SDK) and _release_of_bare_wheel(environ) == release:
        added[_CHOSEN_SDK] = str(sdk)
    return added


def describe() -> tuple[bool, str]:
    """Whether HIP programs can be recorded here, and with what or why not."""
    sdk = _find_sdk(os.environ)
    if sdk is None:
        if chosen := os.environ.get(_CHOSEN_SDK):
            return False, f"{_CHOSEN_SDK} names {chosen}, which is missing; unset it"
        remedy = "install rocprofiler-sdk (ROCm 6.2 or later), or set ROCM_PATH"
        return False, f"no {_SDK} was found, so {_WITHOUT_SDK}; {remedy}"
    if obstacle := _obstacle(sdk, os.environ):
        return False, f"{obstacle}, so {_WITHOUT_SDK}"
    version = ".".join(map(str, _sdk_version(sdk)))
    found = f"rocprofiler-sdk {version}".strip() + f" in {sdk.parent}"
    wheel = _release_of_bare_wheel(os.environ)
    if wheel and wheel != _rocm_release(sdk) and not os.environ.get(_CHOSEN_SDK):
        found += f" (PyTorch brings ROCm {wheel} with no SDK: to record it, install that release's)"
    if not os.access("/dev/kfd", os.R_OK | os.W_OK):
        if _exists("/dev/kfd"):
            return False, f"{found}, but /dev/kfd may not be opened; join the group `render`"
        return False, f"{found}, but there is no AMD GPU (/dev/kfd)"
    return True, found


def _obstacle(sdk: Path, environ: Mapping[str, str]) -> str | None:
    if environ.get("ROCPROFILER_REGISTER_ENABLED", "").lower() in ("0", "off", "false", "no"):
        return "ROCPROFILER_REGISTER_ENABLED turns rocprofiler-sdk off"
    version = _sdk_version(sdk)
    if len(version) > 1 and not (version[0] == 1 or (0, 4) <= version[:2] <= (0, 6)):
        return f"{sdk} is version {version[0]}.{version[1]}, and Longpole knows 0.4 to 1.x"
    return None


def _find_sdk(environ: Mapping[str, str]) -> Path | None:
    chosen = environ.get(_CHOSEN_SDK, "")
    if "/" in chosen:
        return Path(chosen) if _exists(chosen) else None
    return next(filter(None, map(_sdk_in, _library_folders(environ))), None)


def _sdk_in(folder: Path) -> Path | None:
    # Wheels have no links, so the name may carry a version.
    files = (folder / f"{_SDK}{suffix}" for suffix in ("", ".1", ".0"))
    return next((file.absolute() for file in files if _exists(file)), None)


def _library_folders(environ: Mapping[str, str]) -> Iterator[Path]:
    yield from map(Path, filter(None, environ.get("LD_LIBRARY_PATH", "").split(":")))
    roots = [environ.get(name) for name in ("ROCM_PATH", "ROCM_HOME", "HIP_PATH")]
    for packages in _site_packages(environ):
        yield from (packages / "torch" / "lib", packages / "_rocm_sdk_core" / "lib")
    if tool := shutil.which("rocprofv3", path=environ.get("PATH")):
        roots.append(str(Path(tool).resolve().parents[1]))
    roots += [environ.get("CONDA_PREFIX"), "/opt/rocm"]
    roots += sorted(map(str, Path("/opt").glob("rocm-*")), reverse=True)
    yield from (Path(root, lib) for root in roots if root for lib in ("lib", "lib64"))
    yield from map(Path, _SYSTEM_FOLDERS)


def _site_packages(environ: Mapping[str, str]) -> Iterator[Path]:
    """Where the Python on the program's path, or else ours, keeps its packages."""
    yield from map(Path, filter(None, environ.get("PYTHONPATH", "").split(":")))
    if python := shutil.which("python3", path=environ.get("PATH")):
        yield from Path(python).absolute().parents[1].glob("lib/python3*/*-packages")
    yield from (Path(folder) for folder in sys.path if folder.endswith("-packages"))


def _release_of_bare_wheel(environ: Mapping[str, str]) -> str | None:
    """The ROCm release that PyTorch's wheel brings, if it brings no SDK with it."""
    for packages in _site_packages(environ):
        torch = packages / "torch"
        if _exists(torch):
            if _sdk_in(torch / "lib") or not any(torch.glob("lib/libamdhip64*")):
                return None
            return _first_match(r"(?m)^hip\b.*= *['\"](\d+\.\d+)", torch / "version.py")
    return None


def _rocm_release(sdk: Path) -> str | None:
    return _first_match(r"(\d+\.\d+)", sdk.resolve().parent.parent / ".info" / "version")


def _sdk_version(sdk: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\.(\d+)", sdk.resolve().name)))


def _exists(path: Path | str) -> bool:
    # `Path.exists` raises for a folder that may not be entered.
    return os.access(path, os.F_OK)


def _first_match(pattern: str, file: Path) -> str | None:
    try:
        match = re.search(pattern, file.read_text(errors="replace"))
    except OSError:
        return None
    return match[1] if match else None
