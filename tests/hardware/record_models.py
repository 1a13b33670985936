"""Trace and time real training loops, before and after a real fix."""

import argparse
import statistics
from pathlib import Path

import numpy as np
import torch
import torchvision
from recording import record_trace, run_steps, write_json
from torch.profiler import record_function
from transformers import GPT2Config, GPT2LMHeadModel

WARM_UP_RUNS = 3
REPEATS = 31
TRACE_ATTEMPTS = 5
GPT2_VOCABULARY = 50257
PADDED_VOCABULARY = 50304


class Gpt2Training:
    """An odd vocabulary size misaligns the output layer's matrices, which selects slow GEMMs."""

    steps = 2

    def __init__(self, vocabulary: int, batch: int, length: int) -> None:
        with torch.device("cuda"):
            self.model = GPT2LMHeadModel(GPT2Config(vocab_size=vocabulary, use_cache=False))
            self.tokens = torch.randint(GPT2_VOCABULARY, (batch, length))
        self.model.to(torch.bfloat16).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)

    def step(self) -> None:
        with record_function("forward"):
            loss = self.model(self.tokens, labels=self.tokens).loss
        with record_function("backward"):
            loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def run(self) -> float:
        return run_steps(self.step, self.steps, torch.cuda.synchronize)


class ResnetTraining:
    """Reading the loss each step keeps the next batch's preparation from overlapping the GPU."""

    steps = 4
    batch = 512

    def __init__(self, *, sync_each_step: bool) -> None:
        self.sync_each_step = sync_each_step
        self.model = torchvision.models.resnet18().to("cuda", memory_format=torch.channels_last)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-3, momentum=0.9)
        self.random = np.random.default_rng(0)
        self.dataset = self.random.integers(256, size=(1024, 224, 224, 3), dtype=np.uint8)
        self.labels = torch.randint(1000, (self.batch,), device="cuda")
        # One buffer a step, so that the host never overwrites a batch that is yet to be copied.
        shape = (self.steps, self.batch, *self.dataset.shape[1:])
        self.staging = torch.empty(shape, dtype=torch.uint8, pin_memory=True)
        self.losses = []

    def step(self) -> None:
        with record_function("prepare_batch"):
            staged = self.staging[len(self.losses)]
            chosen = self.random.integers(len(self.dataset), size=self.batch)
            np.take(self.dataset, chosen, axis=0, out=staged.numpy(), mode="clip")
        with record_function("forward"), torch.autocast("cuda", torch.bfloat16):
            images = staged.to("cuda", non_blocking=True).permute(0, 3, 1, 2) / 255
            loss = torch.nn.functional.cross_entropy(self.model(images), self.labels)
        with record_function("backward"):
            loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        with record_function("log_loss"):
            self.losses.append(loss.item() if self.sync_each_step else loss.detach())

    def run(self) -> float:
        self.losses.clear()
        return run_steps(self.step, self.steps, torch.cuda.synchronize)


Variants = dict[str, Gpt2Training | ResnetTraining]


def build_fixes() -> dict[str, Variants]:
    fixes: dict[str, Variants] = {
        f"gpt2-{batch}x{length}": {
            "before": Gpt2Training(GPT2_VOCABULARY, batch, length),
            "after": Gpt2Training(PADDED_VOCABULARY, batch, length),
        }
        for batch, length in ((16, 1024), (4, 1024), (1, 512))
    }
    fixes["resnet18"] = {
        "before": ResnetTraining(sync_each_step=True),
        "after": ResnetTraining(sync_each_step=False),
    }
    return fixes


def measure(name: str, variants: Variants) -> dict[str, float]:
    times = {variant: [] for variant in variants}
    # Interleaved, so that drift in clocks and temperature falls on both variants alike.
    for _ in range(WARM_UP_RUNS + REPEATS):
        for variant, training in variants.items():
            times[variant].append(training.run())
    medians = {}
    for variant, all_times in times.items():
        low, median, high = statistics.quantiles(all_times[WARM_UP_RUNS:])
        medians[variant] = round(median, 2)
        print(f"{name} {variant}: {median:.2f} ms (quartiles {low:.2f} and {high:.2f})")
    return medians


def prime() -> None:
    """Launch a kernel from the main thread and one from the autograd thread."""
    torch.ones(1, device="cuda", requires_grad=True).exp().backward()
    torch.cuda.synchronize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write traces and models-ms.json")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    fixes = build_fixes()
    # Time first: the profiler's hooks stay in the process once it has run.
    medians = {name: measure(name, variants) for name, variants in fixes.items()}
    write_json(folder / "models-ms.json", medians)
    for name, variants in fixes.items():
        for variant, training in variants.items():
            path = folder / f"{name}-{variant}.json.xz"
            record_trace(path, prime, training.run, attempts=TRACE_ATTEMPTS)


if __name__ == "__main__":
    main()
