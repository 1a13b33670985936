"""The output folder: never an earlier run's, yet shared by the launchers of one job.

Launchers sign in and out with files in a hidden roll. Ranks rely only on exclusive creation, which
cluster file systems have; none waits for another's program, or a failed rank could not end its job.
"""

import contextlib
import itertools
import os
import shutil
import time
from pathlib import Path

from longpole.model.errors import LongpoleError
from longpole.record.job import Job

_ROLL = ".launchers"
_IN, _OUT = ".in", ".out"
# How long after one rank has ended another may still be starting.
_LATECOMERS_S = 3.0


def _create(file: Path) -> int:
    return os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)


def _is_locked(file: Path) -> bool:
    with contextlib.suppress(OSError), file.open("rb") as opened:
        try:
            os.lockf(opened.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False


class Folder:
    """One launcher's hold on the folder."""

    def __init__(self, path: Path, job: Job | None, is_ours: bool = False) -> None:
        self.shown = f"./{path}" if str(path).startswith("-") else str(path)
        self.path = Path(os.path.realpath(path))
        self.is_shared_by_chance = False
        self._job = job
        self._is_ours = is_ours  # we chose its name, so nobody misses it if it stays empty
        self._is_new = not os.path.lexists(path)
        self._roll = self.path / (f"{_ROLL}-{job.size}-{job.id}" if job else _ROLL)
        self._name = "-".join(map(str, job.ranks)) if job else os.urandom(8).hex()

    @classmethod
    def claim(cls, given: str | None, job: Job | None) -> "Folder":
        try:
            if given is None:
                return cls._fresh(job)
            folder = cls(Path(os.path.expanduser(given)), job)  # noqa: PTH111 (Path's raises)
            folder.path.mkdir(parents=True, exist_ok=True)
            if folder._sign_in():
                return folder
        except FileExistsError as error:
            raise LongpoleError(given, "is not a folder", "Give -o another name") from error
        except OSError as error:
            cause = f"cannot be written ({error.strerror})"
            raise LongpoleError(given or ".", cause, "Give -o another place") from error
        cause = "holds an earlier run, or other folders"
        raise LongpoleError(given, cause, "Remove it, or give -o another name")

    @classmethod
    def _fresh(cls, job: Job | None) -> "Folder":
        """Each rank passes over the same earlier runs, and so all come to the same name."""
        stem = f"longpole-{job.id}" if job and job.id else "longpole-run"
        for number in itertools.count(1):
            folder = cls(Path(f"{stem}-{number}"), job, is_ours=True)
            is_converted = any(Path().glob(f"{folder.shown}[.-]*"))
            if is_converted and not folder._roll.exists():
                continue
            with contextlib.suppress(FileExistsError):
                folder.path.mkdir(exist_ok=job is not None)
                is_free = not any(folder.path.iterdir()) or folder._roll.exists()
                if is_free and folder._sign_in():
                    break
        return folder

    def traces(self) -> list[Path]:
        with contextlib.suppress(FileNotFoundError), os.scandir(self.path) as entries:
            return sorted(Path(e) for e in entries if e.is_dir() and not e.name.startswith("."))
        return []

    def _signed(self) -> tuple[set[str], set[str]]:
        """All who have signed in, and those of them who have not signed out."""
        names = [file.name for file in self._roll.iterdir()]
        came = {name.removesuffix(_IN) for name in names if name.endswith(_IN)}
        return came, came - {name.removesuffix(_OUT) for name in names}

    def _others_run(self) -> bool:
        """For launchers without ranks, which hold a lock for as long as they live."""
        with contextlib.suppress(FileNotFoundError):
            return any(_is_locked(self._roll / f"{name}{_IN}") for name in self._signed()[1])
        return False

    def _sign_in(self) -> bool:
        # In this order, since a launcher of this run signs in before its program makes a trace.
        has_traces = bool(self.traces())
        self.is_shared_by_chance = not self._job and self._others_run()
        if has_traces and not (self._roll.exists() if self._job else self.is_shared_by_chance):
            return False
        self._roll.mkdir(exist_ok=True)
        try:
            entry = _create(self._roll / f"{self._name}{_IN}")
        except FileExistsError:
            return False
        if self._job:
            os.close(entry)
        else:
            with contextlib.suppress(OSError):
                os.lockf(entry, os.F_TLOCK, 0)
        return True

    def _is_last(self, patience_s: float) -> tuple[bool, bool]:
        """Whether no other launcher runs, and whether it is sure that none will come."""
        if not self._job:
            return not self._others_run(), True
        deadline = time.monotonic() + patience_s
        while True:
            came, running = self._signed()
            is_whole = len(came) == self._job.size
            if running or is_whole or time.monotonic() >= deadline:
                return not running and (is_whole or patience_s > 0), is_whole
            time.sleep(0.05)

    def sign_out(self, waits: bool) -> bool:
        """True for one launcher at most, the last, which speaks for the run.

        `waits` allows for ranks that never come: they are not recorded, or see another disk.
        """
        try:
            # A link needs no room on a disk that the recording has filled.
            entry = self._roll / f"{self._name}{_IN}"
            try:
                entry.with_suffix(_OUT).hardlink_to(entry)
            except OSError:
                os.close(_create(entry.with_suffix(_OUT)))
            is_last, is_whole = self._is_last(_LATECOMERS_S * waits)
            if not is_last:
                return False
            if not is_whole:
                os.close(_create(self._roll / "reported"))
                return True
            closed = self._roll.rename(self.path / f".closed-{self._name}")
        except OSError:
            # Either another has closed the roll, or the disk fails, and a lone launcher goes on.
            return not (self._job or self.is_shared_by_chance)
        is_first = not (closed / "reported").exists()
        shutil.rmtree(closed, ignore_errors=True)
        return is_first

    def withdraw(self) -> None:
        """Undoes the claim, when the program could not be started."""
        with contextlib.suppress(OSError):
            (self._roll / f"{self._name}{_IN}").unlink()
            self._roll.rmdir()
            if self._is_new:
                self.path.rmdir()

    def discard_if_empty(self) -> None:
        """Leaves nothing behind of a run that recorded nothing."""
        with contextlib.suppress(OSError):
            if not self.traces() and not self._roll.exists():
                for control in self.path.glob(".control-*"):
                    control.unlink()
                if self._is_ours:
                    self.path.rmdir()
