"""A marker's arguments as JSON. No value may make a marker fail only because it is recorded."""

import json
import numbers

_MOST_BYTES = 16 << 10
_LONGEST_VALUE = 1000


def _plain(value: object) -> object:
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else str(value)


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
).encode


def _encoded(value: object) -> bytes | None:
    try:
        encoded = _encode(value).encode(errors="replace")
    except Exception:
        return None
    return encoded if len(encoded) <= _MOST_BYTES else None


def _shortened(value: object) -> object:
    if len(_encoded(value) or b"") in range(1, _LONGEST_VALUE):
        return value
    try:
        return str(value)[:_LONGEST_VALUE]
    except Exception:
        return f"<{type(value).__name__}>"


def as_json(args: dict[str, object]) -> bytes:
    return (
        _encoded(args)
        or _encoded({key: _shortened(value) for key, value in args.items()})
        or b'{"truncated":true}'
    )
