"""How long work tells its caller how far it is."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Takes a stage's name, the work done and the work in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Shows no progress."""
