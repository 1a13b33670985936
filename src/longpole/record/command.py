"""The command to record: where its file is, and whether a library can be preloaded into it."""

import os
import shutil
import stat
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from longpole.model.errors import LongpoleError

_HEAD_BYTES = 1 << 16
_ELF_64 = b"\x7fELF\x02"
_PT_INTERP = 3


@dataclass(frozen=True)
class Command:
    file: Path
    words: Sequence[str]

    @classmethod
    def find(cls, words: Sequence[str], environ: Mapping[str, str]) -> "Command":
        name = words[0]
        if found := shutil.which(name, path=environ.get("PATH")):
            return cls(Path(found).absolute(), words)
        if name and os.path.isdir(name):  # noqa: PTH112 (Path raises for a name that is too long)
            raise LongpoleError(name, "is a folder", "Name a program")
        if not os.path.isfile(name):  # noqa: PTH113
            cause = "does not exist" if "/" in name else "is no command on the PATH"
            step = "Check its name"
            if " " in name:
                step = "Give the program and its arguments as separate words, or use `sh -c`"
            raise LongpoleError(name or "''", cause, step)
        if os.access(name, os.X_OK):
            raise LongpoleError(name, "is no command on the PATH", f"Write ./{name}")
        step = "Run `chmod +x` on it, or put its interpreter first, as in `python train.py`"
        raise LongpoleError(name, "is not executable", step)

    def head(self) -> bytes:
        try:
            with self.file.open("rb") as file:
                return file.read(_HEAD_BYTES)
        except OSError:
            return b""

    def interpreter(self) -> Path | None:
        """The program on a script's first line."""
        head = self.head()
        words = head[2:].partition(b"\n")[0].split() if head.startswith(b"#!") else []
        return Path(os.fsdecode(words[0])) if words and b"\0" not in words[0] else None

    def why_not_preloaded(self) -> str | None:
        """Why the dynamic linker leaves the recorder out of this program, and what to do."""
        name, head = self.words[0], self.head()
        if head.startswith(_ELF_64[:-1]) and not head.startswith(_ELF_64):
            return f"{name} is a 32-bit program. Build it for 64 bits"
        if _is_static(head):
            return f"{name} is linked statically, so nothing can be preloaded. Link it dynamically"
        if _gains_privileges(self.file):
            return f"{name} gains privileges, so nothing can be preloaded. Record a plain copy"
        return None


def _is_static(head: bytes) -> bool:
    if not head.startswith(_ELF_64):
        return False
    try:
        table, entry_bytes, count = struct.unpack_from("=Q14xHH", head, 32)
        types = [struct.unpack_from("=I", head, table + n * entry_bytes)[0] for n in range(count)]
    except (struct.error, OverflowError):
        return False
    return _PT_INTERP not in types


def _gains_privileges(file: Path) -> bool:
    try:
        status = file.stat()
        return bool(
            (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid())
            or (status.st_mode & stat.S_ISGID and status.st_gid != os.getgid())
            or (os.getuid() and "security.capability" in os.listxattr(file))
        )
    except OSError:
        return False
