"""Tells a span that holds its thread throughout from one that an `await` or `yield` may leave open.

Other work runs on the thread meanwhile, which must not count as part of the second sort.
"""

import dis
import functools
from types import CodeType, FrameType

_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200
# These enter a context on behalf of their caller.
_RELAYS = ("__enter__", "enter_context")


@functools.lru_cache(maxsize=4096)
def _is_unbroken_with(code: CodeType, offset: int) -> bool:
    """Whether that instruction enters a `with` block in which nothing yields or awaits."""
    bytecode = dis.Bytecode(code)
    names = {instruction.offset: instruction.opname for instruction in bytecode}
    handlers = {
        covered: entry.target
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
        for covered in range(entry.start, entry.end, 2)
    }
    block = handlers.get(min(later for later in names if later > offset))
    if block is None or block == handlers.get(offset):
        return False
    if names.get(block + 2) != "WITH_EXCEPT_START":
        return False
    for place in (place for place, name in names.items() if name == "YIELD_VALUE"):
        around = set()
        while place in handlers and handlers[place] not in around:
            around.add(place := handlers[place])
        if block in around:
            return False
    return True


def may_be_suspended(frame: FrameType | None) -> bool:
    """`frame` is entering a span."""
    while frame:
        code, caller = frame.f_code, frame.f_back
        if code.co_flags & (_GENERATOR | _COROUTINE | _ASYNC_GENERATOR):
            if _is_unbroken_with(code, frame.f_lasti):
                return False
            # A generator under @contextmanager yields to the block of whoever entered it.
            if not (caller and caller.f_code.co_name == "__enter__"):
                return True
        elif code.co_name not in _RELAYS:
            return False
        frame = caller
    return False
