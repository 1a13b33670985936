"""Anything dropped, repaired or guessed: a code, a count and a remedy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Meaning(NamedTuple):
    what: str
    remedy: str
    only_waits: bool = False  # leaves counts and totals as they are


CATALOGUE = {
    "cut_off": Meaning(
        "files end early; everything before the cut was read",
        "Let the profiler finish writing, or copy the file again",
    ),
    "invalid_text": Meaning(
        "records hold bytes that are not UTF-8, now shown as U+FFFD",
        "Times are not affected",
    ),
    "repaired_json": Meaning(
        "records were not valid JSON and were repaired",
        "Check names that hold quotes or backslashes",
    ),
    "unreadable_record": Meaning(
        "records could not be read and were left out", "Export or copy the trace again"
    ),
    "unreadable_file": Meaning("files could not be read and were left out", "Open one alone"),
    "damaged_table": Meaning(
        "database tables are damaged; their rows before the damage were read",
        "Copy the file again, or try the `.recover` command of sqlite3",
    ),
    "missing_name": Meaning(
        "records refer to a name that the trace does not hold, and are named by its number",
        "Times are not affected",
    ),
    "no_reading": Meaning(
        "sensor samples hold no reading, such as a power of 65535, and were left out",
        "The GPU or its driver does not report that value",
    ),
    "untimed_record": Meaning(
        "records have no time and were left out",
        "The profiler lost their timestamps; record a shorter run",
    ),
    "rounded_time": Meaning(
        "times are rounded, like 8.1E+14, as a spreadsheet saves them",
        "Use the file as the profiler wrote it",
    ),
    "impossible_duration": Meaning(
        "spans have a negative or impossibly long duration and were left out",
        "The profiler's clock misbehaved; record again if they matter",
    ),
    "unclosed_span": Meaning(
        "spans never end and were closed at the end of the trace",
        "Their durations are lower bounds",
    ),
    "unopened_span": Meaning(
        "end events have no beginning and were left out", "Start the profiler earlier"
    ),
    "crossed_spans": Meaning(
        "spans on one thread overlap without nesting; all are kept",
        "Shared time is charged to the later one",
    ),
    "duplicate_run": Meaning(
        "inputs repeat a run that was already read, and are counted once",
        "Name one file to choose which is read",
    ),
    "guessed_rank": Meaning(
        "processes state no rank and were numbered in file order",
        "See the `tracks` view for their files and pids",
    ),
    "missing_ranks": Meaning(
        "ranks of the job are not in the input, so waiting for them counts as communication",
        "Open the folder with every rank's trace",
        only_waits=True,
    ),
    "missing_launch": Meaning(
        "GPU operations have no launch call in the trace, so their start is explained by timing",
        "Trace the runtime's API too, and synchronise before the profiler starts",
        only_waits=True,
    ),
    "device_clock_shifted": Meaning(
        "GPU clocks disagree with their host's and were shifted for the wait graph",
        "Launch delays are uncertain by about the shift",
        only_waits=True,
    ),
    "starts_before_launch": Meaning(
        "GPU operations start before their launch call, so their launch edge is approximate",
        "The GPU's clock drifts; record a shorter run",
        only_waits=True,
    ),
    "ends_after_sync": Meaning(
        "GPU operations end after the call that waited for them, so that edge is approximate",
        "The GPU's clock drifts; record a shorter run",
        only_waits=True,
    ),
    "rank_clock_shifted": Meaning(
        "ranks' clocks disagree and were aligned on the ends of collectives",
        "Waits between ranks are uncertain by the spread of those ends",
        only_waits=True,
    ),
    "unmatched_collective": Meaning(
        "collective kernels have no partner on another rank, so all their time is communication",
        "Trace the same steps on every rank",
        only_waits=True,
    ),
    "call_paths_cut": Meaning(
        "spans lie beyond the limit on call paths and are shown without their callers",
        "Record without Python stacks",
        only_waits=True,
    ),
}


@dataclass(frozen=True)
class Problem:
    code: str
    count: int
    detail: str = ""

    @property
    def message(self) -> str:
        meaning = CATALOGUE[self.code]
        detail = f" ({self.detail})" if self.detail else ""
        return f"{meaning.what}{detail}. {meaning.remedy}."

    def to_dict(self) -> dict[str, object]:
        return {"code": self.code, "count": self.count, "message": self.message}


class Problems:
    """Counts by code, keeping the first detail given for each."""

    def __init__(self, problems: Iterable[Problem] = ()) -> None:
        self._by_code: dict[str, Problem] = {}
        self.extend(problems)

    def __contains__(self, code: str) -> bool:
        return code in self._by_code

    def add(self, code: str, count: int = 1, detail: str = "") -> None:
        if code not in CATALOGUE:
            raise KeyError(code)
        if count:
            known = self._by_code.get(code, Problem(code, 0, detail))
            self._by_code[code] = Problem(code, known.count + count, known.detail or detail)

    def add_counts(self, counts: Mapping[str, int], detail: str = "") -> None:
        for code, count in counts.items():
            self.add(code, count, detail)

    def extend(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.add(problem.code, problem.count, problem.detail)

    def to_list(self) -> list[Problem]:
        return list(self._by_code.values())
