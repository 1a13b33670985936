"""The list that `--counters` takes."""

import argparse
import re

SHIM = "liblongpole-counters.so"
MOST_COUNTERS = 64
# A PMU's terms have commas of their own, as in cpu/event=0x3c,umask=1/.
_NAME = re.compile(r"\s*([\w.-]+/[^/\n]+/\w*|[^,\n/]*:::[^,\n]+|[^,\n/]*[^,\s/])\s*(?:,|\Z)")


def counter_names(text: str) -> list[str]:
    names, at = [], 0
    while match := _NAME.match(text, at):
        names.append(match[1])
        at = match.end()
    if at < len(text) or not 0 < len(names) <= MOST_COUNTERS:
        example = "like cycles,power/energy-pkg/"
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of 1 to {MOST_COUNTERS} events, {example}"
        )
    return names
