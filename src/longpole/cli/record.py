"""`longpole record`."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from longpole.record.installation import RECORDER, library_folder
from longpole.trace import load


def record(args: argparse.Namespace) -> int:
    folder = Path(args.output).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    recorder = str(library_folder() / RECORDER)
    added = {
        "LONGPOLE_OUTPUT": str(folder),
        "LD_PRELOAD": ":".join(filter(None, [recorder, os.environ.get("LD_PRELOAD")])),
        "CUDA_INJECTION64_PATH": recorder,
        "NVTX_INJECTION64_PATH": recorder,
    }
    status = subprocess.call(args.program, env=os.environ | added, close_fds=False)
    if not args.no_report:
        print(load(folder).report().to_text(), file=sys.stderr)
    if status < 0:
        os.kill(os.getpid(), -status)
    return status
