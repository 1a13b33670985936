"""Prints the nanoseconds that `longpole.span` adds to a loop, as intervals.c does."""

import resource
import sys
import time

import longpole


def empty(count: int) -> None:
    for _ in range(count):
        pass


def marked(count: int) -> None:
    for _ in range(count):
        with longpole.span("step"):
            pass


if __name__ == "__main__":
    count, readings = int(sys.argv[1]), []
    for loop in (empty, marked):
        began, used = time.perf_counter_ns(), time.thread_time_ns()
        loop(count)
        readings.append((time.perf_counter_ns() - began, time.thread_time_ns() - used))
    added = ((after - before) / count for before, after in zip(*readings, strict=True))
    print(*added, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
