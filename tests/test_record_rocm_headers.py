"""Checks the recorder's own declarations against ROCm's or Triton's headers, where there are any.

LONGPOLE_ROCM_INCLUDE names further folders of headers, with colons between them.
"""

import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT

DECLARATIONS = ROOT / "native" / "recorder" / "rocm"


def _include_folders():
    folders = [
        Path(name) for name in os.environ.get("LONGPOLE_ROCM_INCLUDE", "").split(":") if name
    ]
    folders += [Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "include"), Path("/usr/include")]
    triton = importlib.util.find_spec("triton")
    if triton and triton.origin:
        folders.append(Path(triton.origin).parent / "backends" / "amd" / "include")
    return [folder for folder in folders if (folder / "rocprofiler-sdk" / "fwd.h").is_file()]


def _compile(include, declarations, scratch):
    signatures = (declarations / "signatures.hpp").read_text()
    ours = set(re.findall(r'\{"(hip\w+)"', signatures))
    theirs = re.findall(r"\} *(hip\w+);", (include / "rocprofiler-sdk/hip/api_args.h").read_text())
    # One that takes a stream, and that the recorder does not know, fails the check.
    submits = re.compile(r"(?!hipGraph)\w*(Launch(?!Host)|Memcpy|Memset)")
    calls = [name for name in theirs if name.removesuffix("_spt") in ours or submits.match(name)]
    assert len(calls) > 100
    lines = [f"HIP({name})" for name in calls]
    lines += [f"RCCL({name})" for name in re.findall(r'\{"(nccl\w+)"', signatures)]
    (scratch / "calls.inc").write_text("\n".join(lines) + "\n")
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", "-D__HIP_PLATFORM_AMD__"]
    command += [f"-I{folder}" for folder in (include, declarations, scratch)]
    command.append(ROOT / "tests" / "rocm" / "check_headers.cpp")
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("include", _include_folders() or [None], ids=str)
def test_declarations_agree_with_the_real_headers(include, tmp_path):
    if include is None:
        pytest.skip("needs a vendor file: rocprofiler-sdk's headers, from ROCm or Triton")
    done = _compile(include, DECLARATIONS, tmp_path)
    assert done.returncode == 0, done.stderr

    spoilt = shutil.copytree(DECLARATIONS, tmp_path / "spoilt")
    for file, right, wrong in (
        ("abi.hpp", "workgroup[3], grid[3]", "grid[3], workgroup[3]"),
        ("signatures.hpp", '"hipEventRecord", Effect::RECORD, 8', '"hipEventRecord", {}, 16'),
    ):
        (spoilt / file).write_text((spoilt / file).read_text().replace(right, wrong))
    errors = _compile(include, spoilt, tmp_path).stderr
    assert "dispatch_info.grid_size" in errors
    assert "failed: hipEventRecord" in errors
