"""usage: gpt2.py REQUESTS REPLIES [--profile]

Answers each line of batch size, length and steps with the nanoseconds that those training steps
took. It says 0 when ready, and stops at a 0.
"""

import contextlib
import gc
import sys
import time
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile
from transformers import GPT2Config, GPT2LMHeadModel


class Training:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.config = GPT2Config(use_cache=False)
        with torch.device("cuda"):
            self.model = GPT2LMHeadModel(self.config)
        self.model.to(torch.bfloat16).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)

    def run(self, tokens: torch.Tensor, steps: int) -> int:
        start = time.perf_counter_ns()
        for _ in range(steps):
            self.model(tokens, labels=tokens).loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
        torch.cuda.synchronize()
        return time.perf_counter_ns() - start

    def take_turn(self, batch: int, length: int, steps: int, profiled: bool) -> int:
        tokens = torch.randint(self.config.vocab_size, (batch, length), device="cuda")
        activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA]
        with profile(activities=activities) if profiled else contextlib.nullcontext():
            self.run(tokens, 1)  # Takes the memory back, and the profiler's first buffers.
            took = self.run(tokens, steps)
        torch.cuda.empty_cache()  # The workers' peaks would not fit in the GPU together.
        return took


def main() -> None:
    with Path(sys.argv[1]).open() as requests, Path(sys.argv[2]).open("w") as replies:
        training = Training()
        training.take_turn(1, 64, 1, "--profile" in sys.argv)
        gc.freeze()  # A full collection of all that was imported takes as long as many steps.
        print(0, file=replies, flush=True)
        while len(request := [int(word) for word in requests.readline().split()]) == 3:
            print(training.take_turn(*request, "--profile" in sys.argv), file=replies, flush=True)


if __name__ == "__main__":
    main()
