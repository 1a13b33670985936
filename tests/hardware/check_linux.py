"""Checks stacks and the scheduler under PyTorch: python tests/hardware/check_linux.py FOLDER

It prints the time of a training step under each setting, in interleaved runs. It leaves short
recordings in FOLDER: `default`, and `detailed`, whose sync should come from the line it prints.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 2
SETTINGS = {
    "without sched": ["--no-sched"],
    "default": [],
    "detailed": ["--stacks", "--sample"],
}


def train():
    import torch

    import longpole

    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True, device="cuda")
    model = torch.nn.TransformerEncoder(layer, 12)
    optimiser, batch = torch.optim.AdamW(model.parameters()), torch.randn(4, 128, 768).cuda()
    times = []
    for step in range(45):
        start = time.perf_counter()
        with longpole.span("step" if step >= 5 else "warm-up"):
            loss = model(batch).square().mean()
            with longpole.span("backward"):
                loss.backward()
            optimiser.step()
            line = (loss.item(), sys._getframe().f_lineno)[1]
        times.append(time.perf_counter() - start)
    print(1000 * statistics.median(times[5:]), line)


def main(out):
    times = {name: [] for name in SETTINGS}
    for _ in range(ROUNDS):
        for name, options in SETTINGS.items():
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.executable, "-m", "longpole", "record", "--no-report", "-o", folder]
                command += [*options, "--", sys.executable, __file__]
                printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=100)
                milliseconds, line = printed.stdout.split()
                times[name].append(round(float(milliseconds), 2))
                if name != "without sched" and not (out / name).exists():
                    shutil.copytree(folder, out / name)
    print(f"ms a step: {times}; the sync is on line {int(line)}")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if sys.argv[1:] else train()
