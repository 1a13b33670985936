"""Where the package keeps the recorder's libraries and its C header."""

import contextlib
import os
import re
import stat
from pathlib import Path

import longpole
from longpole.model.errors import LongpoleError

RECORDER = "liblongpole.so"
THREADS_SHIM = "liblongpole-threads.so"
HEADER = "longpole.h"
# The dynamic linker splits LD_PRELOAD at the first two and expands the last, and has no quoting.
_SPECIAL_TO_LINKER = re.compile(r"[\s:$]")


def _folder_with(subfolder: str, file: str) -> Path:
    # An editable install has two roots: the sources, and what was built from them.
    folders = [Path(root, subfolder).absolute() for root in longpole.__path__]
    for folder in folders:
        if (folder / file).is_file():
            return folder
    raise LongpoleError(folders[0] / file, "is missing", "Install Longpole again")


def library_folder() -> Path:
    return _folder_with("lib", RECORDER)


def include_folder() -> Path:
    return _folder_with("include", HEADER)


def _link_to(target: Path, parent: Path) -> Path:
    import hashlib

    links = parent / f"longpole-links-{os.getuid()}"
    links.mkdir(0o755, parents=True, exist_ok=True)
    status = links.lstat()
    if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"another user could put a library in {links}")
    link = links / hashlib.sha256(bytes(target)).hexdigest()[:16]
    with contextlib.suppress(FileExistsError):
        link.symlink_to(target)
    return link


def preloadable_folder() -> Path:
    """The library folder, by a path that LD_PRELOAD can hold.

    A link to it stays, as the program's children may outlive the launcher.
    """
    folder = library_folder()
    if not _SPECIAL_TO_LINKER.search(str(folder)):
        return folder
    cache = os.environ.get("XDG_CACHE_HOME") or f"{os.environ.get('HOME', '~')}/.cache"
    for parent in (cache, os.environ.get("TMPDIR", ""), "/tmp"):
        if parent.startswith("/") and not _SPECIAL_TO_LINKER.search(parent):
            with contextlib.suppress(OSError):
                return _link_to(folder, Path(parent))
    cause = "has a space, colon or $ in its path, which LD_PRELOAD cannot hold"
    raise LongpoleError(folder, cause, "Set TMPDIR to a folder without, for a link to it")
