"""Where the package keeps the recorder's libraries and its C header."""

from pathlib import Path

import longpole
from longpole.model.errors import LongpoleError

RECORDER = "liblongpole.so"
THREADS_SHIM = "liblongpole-threads.so"
HEADER = "longpole.h"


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
