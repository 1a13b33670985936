"""What the command line says for itself."""

import argparse
import contextlib
import os
import sys
from typing import NoReturn

from longpole.model.errors import LongpoleError

BAD_INPUT = 2


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        command = self.prog.removeprefix("longpole").strip() or "usage"
        raise LongpoleError(command, message, f"See `{self.prog} --help`")


def say(message: str) -> None:
    """One line of our own. A standard error that is closed or full is no reason to fail."""
    if not message.isprintable():
        from longpole.analyses.layout import printable

        message = printable(message)
    with contextlib.suppress(OSError):
        if sys.stderr:
            line = f"longpole: {message}\n"
            try:
                # Unbuffered, since Python exits with 120 if it is left with text to flush.
                os.write(sys.stderr.fileno(), line.encode(sys.stderr.encoding, "backslashreplace"))
            except ValueError:
                sys.stderr.write(line)
