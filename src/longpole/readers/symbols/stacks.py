"""A call's arguments, from the stack that the recorder wrote for it."""

import json
from pathlib import Path

from longpole.readers.symbols.frameworks import is_library_source
from longpole.readers.symbols.naming import CodeNames
from longpole.readers.symbols.references import REFERENCE

STACK_START = '{"stack":['
_TYPED_IN = ("<string>", "<stdin>")


def stack_arguments(text: str, code: CodeNames) -> str:
    """Names the frames, innermost first, and adds `source`: the first that is the user's."""
    labels, own = [], []
    frames = json.loads(text)["stack"]
    for frame in frames if isinstance(frames, list) else ():
        match frame:
            case [str(function), str(file), int(line)]:
                labels.append(f"{function} ({Path(file).name}:{line})")
                own += labels[-1:] * (file in _TYPED_IN or not is_library_source(file))
            case str() if REFERENCE.fullmatch(frame):
                labels.append(code.in_text(frame))
                own += labels[-1:] * code.is_users(frame)
    return json.dumps(({"source": own[0]} if own else {}) | {"stack": labels})
