"""Markers for Python programs. Every traced program imports this, so it loads next to nothing."""

import os
import sys
from contextlib import nullcontext

from longpole import _markers
from longpole._markers import HAS_RECORDER, Counter, Span, scalars_as_json

# In the order of longpole.h.
_TYPES = ("level", "total", "delta")
_SCOPES = ("process", "thread")

if HAS_RECORDER:
    from longpole.record.marker_args import as_json

    if "threads" in os.environ.get("LONGPOLE_SOURCES", "").split():
        from longpole.record.python_handoffs import follow

        follow()


def is_being_compiled() -> bool:
    """Whether torch.compile is tracing the caller. A call into C would split its graph."""
    if "torch._dynamo" not in sys.modules:
        return False
    try:
        return sys.modules["torch"].compiler.is_dynamo_compiling() is True
    except (AttributeError, KeyError):  # An old PyTorch, or one that is still being imported.
        return False


def span(name: str, /, **args: object) -> Span:
    """Marks a range, in a `with` statement or as a decorator. Keywords become its arguments."""
    if "torch._dynamo" in sys.modules and is_being_compiled():
        return nullcontext()  # type: ignore[return-value]
    return Span(name, (scalars_as_json(args) or as_json(args)) if args and HAS_RECORDER else None)


def mark(name: str, /, **args: object) -> None:
    """Marks an instant. Keywords become its arguments."""
    if not is_being_compiled():
        json = (scalars_as_json(args) or as_json(args)) if args and HAS_RECORDER else None
        _markers.mark(name, json)


def counter(
    name: str,
    /,
    *,
    type: str = "level",
    unit: str = "",
    scope: str = "process",
    device: int | None = None,
) -> Counter:
    """A counter, whose `sample(value)` records a value.

    `type` is `level`, `total` (a running total) or `delta` (the amount since the last sample).
    With the `scope` `thread`, each thread has its own. `device` is the GPU that it is about.
    """
    for given, choices in ((type, _TYPES), (scope, _SCOPES)):
        if given not in choices:
            raise ValueError(f"{given!r} is not one of {', '.join(choices)}")
    number = -1 if device is None else device
    return Counter(name, unit, _TYPES.index(type), _SCOPES.index(scope), number)


def pause() -> None:
    """Stops recording in this process, until `resume`."""
    _markers.pause()


def resume() -> None:
    """Goes on recording after `pause`, or after `longpole record --paused`."""
    _markers.resume()


def flush() -> None:
    """Collects the GPU's finished work, and waits until the recording is on disk."""
    _markers.flush()
