"""Times, sizes and shares as people read and write them."""

import re
from fractions import Fraction

from longpole.model.errors import LongpoleError

_NS_PER_UNIT = {"s": 10**9, "ms": 10**6, "µs": 10**3, "us": 10**3, "ns": 1}


def _three_digits(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2}f}"


def duration(ns: float) -> str:
    for unit in ("s", "ms", "µs"):
        if abs(ns) >= _NS_PER_UNIT[unit] * 0.9995:
            return f"{_three_digits(ns / _NS_PER_UNIT[unit])} {unit}"
    return f"{round(ns)} ns" if round(ns) else "0"


def size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{_three_digits(count / scale)} {unit}"
    return f"{round(count)} B"


def share(part: float, whole: float) -> str:
    percent = 100 * part / whole if whole else 0
    return f"{percent:.{1 if 0.05 <= abs(percent) < 9.95 else 0}f} %"


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith(("ch", "ss")) else "s"
    return f"{count:,} {noun}{ending}"


def parse_duration(text: str) -> int:
    match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d{1,18})?)\s*(s|ms|µs|us|ns)\s*", text)
    if not match:
        raise LongpoleError(repr(text), "is not a time", "Write one like 29ms, 1.5s or 800us")
    return round(Fraction(match[1]) * _NS_PER_UNIT[match[2]])
