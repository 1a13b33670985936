"""Makes a large Kineto trace by repeating a real one in time.

The text keeps the profiler's own layout. Times move on and ids are renumbered in each repeat, and
the steps become numbered `ProfilerStep` ranges, which HolisticTraceAnalysis needs.

    python benchmarks/kineto_input.py RECORDS OUT.json
"""

import gzip
import itertools
import re
import sys
from pathlib import Path

SEED_TRACE = Path(__file__).resolve().parent.parent / "examples" / "gpt2-train.json.gz"
_ID_STRIDE = 100_000
_GAP_NS = 50_000
_RECORD = re.compile(r"\n  \{\n.*?\n  \}", re.DOTALL)
_FIELD = re.compile(
    r'(?<="ts": )(?P<time>\d+\.\d{3})'
    r'|(?:(?<="correlation": )|(?<="External id": )|(?<="id": ))(?P<id>\d+)'
    r'|(?<="cat": "user_annotation", "name": ")(?P<step>step)(?=")'
)


def write(records: int, out: Path) -> int:
    """Gives the number of records written, which is the nearest to that asked for."""
    text = gzip.decompress(SEED_TRACE.read_bytes()).decode()
    header, opening, body = text.partition('"traceEvents": [')
    events = _RECORD.findall(body)
    trailer = body[body.rindex(events[-1]) + len(events[-1]) :]
    is_once = re.compile(r'"ph": "[Mi]"|"cat": "Trace"').search
    once, repeated = list(filter(is_once, events)), list(itertools.filterfalse(is_once, events))

    block = ",".join(repeated)
    fields = [(match.lastgroup, match[0].replace(".", "")) for match in _FIELD.finditer(block)]
    values = [(kind, 0 if kind == "step" else int(value)) for kind, value in fields]
    template = _FIELD.sub("%s", block.replace("%", "%%"))
    times = [value for kind, value in values if kind == "time"]
    period = max(times) - min(times) + _GAP_NS
    steps = itertools.count(1)

    def field(kind: str | None, value: int, repeat: int) -> str:
        if kind == "time":
            return "{}.{:03}".format(*divmod(value + repeat * period, 1000))
        return str(value + repeat * _ID_STRIDE) if kind == "id" else f"ProfilerStep#{next(steps)}"

    repeats = max(round(records / len(repeated)), 1)
    with out.open("w") as file:
        file.write(f'{header}"distributedInfo": {{"rank": 0}},\n  {opening}')
        for repeat in range(repeats):
            file.write(template % tuple(field(kind, value, repeat) for kind, value in values) + ",")
        file.write(",".join(once) + trailer)
    return repeats * len(repeated) + len(once)


if __name__ == "__main__":
    print(f"{write(int(sys.argv[1]), Path(sys.argv[2])):,} records")
