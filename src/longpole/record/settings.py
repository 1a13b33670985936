"""What to record, and the variables by which the recorder is told."""

from collections.abc import Sequence
from dataclasses import dataclass

USUAL_SOURCES = (
    "markers",
    "nvtx",
    "roctx",
    "cuda",
    "hip",
    "hsa",
    "nccl",
    "rccl",
    "mpi",
    "openmp",
    "nvml",
    "amdsmi",
    "sched",
)
SOURCES = (*USUAL_SOURCES, "threads")
KINDS = ("kernel", "copy", "fill", "api", "range", "paging", "mpi", "counter")
SMALLEST_BUFFER = 4 << 10
LARGEST_BUFFER = 256 << 20
LONGEST_NS = 365 * 86_400 * 10**9


@dataclass(frozen=True)
class Settings:
    """Each is named as its flag, and is empty unless that was given. Times are nanoseconds."""

    sources: Sequence[str] = ()
    kinds: Sequence[str] = ()
    calls: Sequence[str] = ()
    skip: Sequence[str] = ()
    only_within: str | None = None
    delay: int | None = None
    duration: int | None = None
    paused: bool = False
    pause_on: int | None = None
    resume_on: int | None = None
    flush_on: int | None = None
    keep_last: int | None = None
    buffer_size: int | None = None
    watermark: int | None = None
    when_full: str | None = None
    flush_every: int | None = None
    threads: bool = False
    replace_libgomp: str | None = None
    no_sched: bool = False
    sample: bool = False
    stacks: bool = False
    counters: Sequence[str] = ()
    counter_period: int | None = None
    client: Sequence[str] = ()

    @property
    def chosen_sources(self) -> list[str]:
        return list(dict.fromkeys([*(self.sources or USUAL_SOURCES), *["threads"] * self.threads]))

    def variables(self, now_ns: int) -> dict[str, str | None]:
        """Every variable that a flag stands for, with None for those that must not be set."""
        start = now_ns + (self.delay or 0)
        values = {
            "SOURCES": "\n".join(self.chosen_sources) if self.sources or self.threads else None,
            "KINDS": "\n".join(self.kinds),
            "CALLS": "\n".join(self.calls),
            "SKIP": "\n".join(self.skip),
            "ONLY_WITHIN": self.only_within,
            "START_AT": self.delay and start,
            "STOP_AT": self.duration and start + self.duration,
            "STACKS": int(self.stacks),
            "PAUSED": int(self.paused),
            "PAUSE_SIGNAL": self.pause_on,
            "RESUME_SIGNAL": self.resume_on,
            "FLUSH_SIGNAL": self.flush_on,
            "REPLACE_LIBGOMP": self.replace_libgomp,
            "KEEP_LAST": self.keep_last,
            "BUFFER_BYTES": self.buffer_size,
            "WATERMARK": self.watermark,
            "WHEN_FULL": self.when_full,
            "FLUSH_EVERY": self.flush_every,
            "COUNTERS": "\n".join(dict.fromkeys(self.counters)),
            "COUNTER_PERIOD": self.counter_period,
            "CLIENTS": "\n".join(self.client),
        }
        return {f"LONGPOLE_{name}": str(value) if value else None for name, value in values.items()}
