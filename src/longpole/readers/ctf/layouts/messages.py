"""The short forms in which a recording holds messages, polls, communicators and clock offsets."""

import re
from functools import lru_cache

from longpole._core.ctf import Action
from longpole.model.tracks import ClockOffset
from longpole.readers.ctf.layouts.layout import Record
from longpole.readers.ctf.rules import MINUS_ONE, Fields, Rule

MOST_RANKS = 1 << 22
_RUN = re.compile(r"(-?\d{1,10}):(\d{1,10}):(-?\d{1,10})")
_NONE_IF_LEFT_OUT = ("peer", "communicator", "tag", "request", "collective")
_SPAN_ARGUMENTS = ("calls", "inside_ns", "target")


def complete_rule(rule: Rule, fields: Fields) -> None:
    if rule.action == Action.MESSAGE:
        rule.inputs |= {name: fields.integer(name, default=MINUS_ONE) for name in _NONE_IF_LEFT_OUT}
        rule.inputs["duration"] = fields.integer("duration")
    elif rule.action == Action.INTERVAL_AT_END:
        rule.arguments = {name: fields.integer(name) for name in _SPAN_ARGUMENTS if name in fields}


# The ranks of a job define the same few communicators, and so share their numbers.
@lru_cache(maxsize=16)
def _ranks(runs: str) -> list[int]:
    """Empty, which means unknown, if the text is damaged."""
    ranks: list[int] = []
    for run in runs.split():
        if not (match := _RUN.fullmatch(run)) or len(ranks) + int(match[2]) > MOST_RANKS:
            return []
        first, count, stride = map(int, match.groups())
        ranks += range(first, first + count * stride, stride) if stride else [first] * count
    return ranks


def with_ranks(communicator: Record) -> Record:
    return Record(communicator, ranks=_ranks(communicator.text("runs")))


def clock_offset(record: Record) -> ClockOffset:
    offset, uncertainty, reference = map(record.integer, ("offset", "uncertainty", "reference"))
    return ClockOffset(record.time, offset, uncertainty, reference)
