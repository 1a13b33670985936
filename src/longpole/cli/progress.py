"""A progress bar on standard error, once work has gone on long enough to want one."""

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_S = 1.0


class ProgressBar:
    def __init__(self) -> None:
        self._shows_at = time.monotonic() + _QUIET_S if sys.stderr.isatty() else float("inf")
        self._bar: Progress | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() < self._shows_at:
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(stage)
            self._bar.start()
        [task] = self._bar.tasks
        if task.description != stage or done < task.completed:
            self._bar.reset(task.id, description=stage)
        self._bar.update(task.id, completed=done, total=max(total, done, 1))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
