"""A program that runs under some tool, and does timed work on request."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

# Given a place for its output, the words that go before a program to trace it.
Tool = Callable[[Path], Sequence[str | Path]]


class Failure(Exception):
    pass


class Worker:
    """It talks through named pipes, as a tool may keep the standard streams to itself."""

    def __init__(
        self, tool: Tool, program: Sequence[str | Path], scratch: Path, flags: Sequence[str] = ()
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.output = self.folder / "output"
        self.output.mkdir()
        pipes = [self.folder / "requests", self.folder / "replies"]
        for pipe in pipes:
            os.mkfifo(pipe)
        self._requests, self._replies = (os.open(pipe, os.O_RDWR) for pipe in pipes)
        self._unread = b""
        with (self.folder / "log").open("w") as log:
            self._began = time.perf_counter()
            self._process = subprocess.Popen(
                [*tool(self.output), *program, *pipes, *flags],
                env=os.environ | {"LONGPOLE_CACHE": str(self.folder / "cache")},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def failure(self, cause: str) -> Failure:
        return Failure(f"{cause}\n{(self.folder / 'log').read_text(errors='replace')[-800:]}")

    def send(self, *numbers: int) -> None:
        os.write(self._requests, f"{' '.join(map(str, numbers))}\n".encode())

    def reply(self, seconds: float) -> int:
        deadline = time.monotonic() + seconds
        while b"\n" not in self._unread:
            status = self._process.poll()
            if select.select([self._replies], [], [], 0.5)[0]:
                self._unread += os.read(self._replies, 4096)
            elif status is not None:
                raise self.failure(f"it ended with status {status}")
            elif time.monotonic() > deadline:
                raise self.failure(f"no answer in {seconds:.0f} s")
        line, _, self._unread = self._unread.partition(b"\n")
        return int(line)

    def finish(self, seconds: float) -> tuple[int, float]:
        """Stops it once its requests are done. Gives its status and the seconds that it lived."""
        self.send(0)
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise self.failure(f"it did not end in {seconds:.0f} s") from None
        return status, time.perf_counter() - self._began

    def bytes_written(self) -> int:
        return sum(file.stat().st_size for file in self.output.rglob("*") if file.is_file())

    def close(self) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        os.close(self._requests)
        os.close(self._replies)
