"""Real programs that run their steps inside the range `run`, for Longpole or their own profiler."""

import argparse
import gzip
import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import longpole

WARM_UP_STEPS = 3
PROFILED_STEPS = 5
GPT2_VOCABULARY = 50257


class Workload(NamedTuple):
    step: Callable[[], object]
    finish: Callable[[], object]
    steps: int

    def run(self, steps: int) -> None:
        for _ in range(steps):
            with longpole.span("step"):
                self.step()
        self.finish()


def gpt2() -> Workload:
    """As `gpt2-16x1024` in record_models.py, before its vocabulary is padded."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(vocab_size=GPT2_VOCABULARY, use_cache=False))
        tokens = torch.randint(GPT2_VOCABULARY, (16, 1024))
    model.to(torch.bfloat16).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step() -> None:
        with longpole.span("forward"):
            loss = model(tokens, labels=tokens).loss
        with longpole.span("backward"):
            loss.backward()
        with longpole.span("optimizer"):
            optimizer.step()
            optimizer.zero_grad()

    return Workload(step, torch.cuda.synchronize, 2)


def torch_graph() -> Workload:
    """A captured graph that forks and joins, between two ordinary launches."""
    import torch

    matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    home, side = torch.cuda.Stream(), torch.cuda.Stream()

    def branches() -> torch.Tensor:
        scaled = matrix * 0.01
        side.wait_stream(home)
        with torch.cuda.stream(side):
            weights = torch.softmax(scaled, 0)
        product = torch.relu(scaled @ scaled)
        home.wait_stream(side)
        return (product + weights).sum()

    torch.cuda.synchronize()
    with torch.cuda.stream(home):
        branches()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=home):
        total = branches()

    def step() -> None:
        matrix.neg_()
        graph.replay()
        total.abs().item()

    return Workload(step, torch.cuda.synchronize, 4)


def jax_training() -> Workload:
    # Autotuning could choose other kernels in the next process.
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as jnp

    def loss(weights: list[jax.Array], values: jax.Array) -> jax.Array:
        for weight in weights:
            values = jnp.tanh(values @ weight)
        return jnp.mean(values**2)

    @jax.jit
    def update(weights: list[jax.Array], batch: jax.Array) -> list[jax.Array]:
        gradients = jax.grad(loss)(weights, batch)
        return [w - 0.01 * g for w, g in zip(weights, gradients, strict=True)]

    weights = [jnp.full((2048, 2048), 0.001) for _ in range(3)]
    batch = jnp.ones((4096, 2048))

    def step() -> None:
        weights[:] = jax.block_until_ready(update(weights, batch))

    return Workload(step, lambda: None, 4)


def kernels_by_torch(run: Callable[[], None]) -> Counter[str]:
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        run()
    with tempfile.TemporaryDirectory() as folder:
        exported = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(exported))
        events = json.loads(exported.read_text())["traceEvents"]
    return Counter(event["name"] for event in events if event.get("cat") == "kernel")


def kernels_by_jax(run: Callable[[], None]) -> Counter[str]:
    import jax

    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            run()
        exported = next(Path(folder).rglob("perfetto_trace.json.gz"))
        events = json.loads(gzip.decompress(exported.read_bytes()))["traceEvents"]
    return Counter(event["name"] for event in events if "kernel_details" in event.get("args", {}))


def profile_beside_longpole(after_other_work: bool) -> Counter[str]:
    """The profiler should see a `neg` kernel for each step. The work around it is `abs`."""
    import torch

    def work(operation: Callable[[torch.Tensor], object]) -> None:
        with longpole.span(operation.__name__):
            values = torch.empty(1 << 20, device="cuda")
            for _ in range(PROFILED_STEPS):
                operation(values)
            torch.cuda.synchronize()

    if after_other_work:
        work(torch.abs)
    kernels = kernels_by_torch(lambda: work(torch.neg))
    work(torch.abs)
    print(f"The profiler saw {kernels.total()} of its {PROFILED_STEPS} kernels")
    return kernels


WORKLOADS = {
    "gpt2": (gpt2, kernels_by_torch),
    "torch-graph": (torch_graph, kernels_by_torch),
    "jax": (jax_training, kernels_by_jax),
}
BESIDE_LONGPOLE = {"profiler-first": False, "profiler-later": True}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=[*WORKLOADS, *BESIDE_LONGPOLE])
    parser.add_argument("--kernels", type=Path, help="write its own profiler's kernel counts here")
    arguments = parser.parse_args()

    if arguments.program in BESIDE_LONGPOLE:
        kernels = profile_beside_longpole(BESIDE_LONGPOLE[arguments.program])
    else:
        build, count_kernels = WORKLOADS[arguments.program]
        workload = build()
        workload.run(WARM_UP_STEPS)
        if arguments.kernels:
            kernels = count_kernels(lambda: workload.run(workload.steps))
        else:
            start = time.perf_counter()
            with longpole.span("run"):
                workload.run(workload.steps)
            print(f"run: {(time.perf_counter() - start) * 1e3:.2f} ms")
    if arguments.kernels:
        arguments.kernels.write_text(json.dumps(kernels, indent=1, sort_keys=True) + "\n")
        if not kernels:
            raise SystemExit("The profiler saw no kernels")


if __name__ == "__main__":
    main()
