"""Finds the traces in a session's tree. Each is a folder with a metadata file."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from longpole.readers.ctf.metadata import is_metadata
from longpole.readers.inputs import InputFile

_PACKET_MAGIC = (b"\xc1\x1f\xfc\xc1", b"\xc1\xfc\x1f\xc1")
_UUID = re.compile(
    rb'(?:\btrace\s*\{|\A\s*\x1e\s*\{)[^{}]{0,999}?uuid"?\s*[=:]\s*("[^"]+"|\[[^]]+\])'
)
_STREAM_ID = re.compile(rb'stream_instance_id|"data-stream-id"')
_TEXT = re.compile(rb"[^\x00-\x08\x0e-\x1a]+")
_SCHEDULER = b'tracer_name = "longpole";\n\tscheduler = '
_OTHER_SUFFIXES = {".json", ".csv", ".txt", ".md", ".log", ".db", ".sqlite", ".pftrace", ".yaml"}


def _streams(siblings: Sequence[InputFile]) -> list[InputFile]:
    """Leaves out what a user has put beside them, such as notes or another tool's trace."""
    have_magic = any(file.head.startswith(_PACKET_MAGIC) for file in siblings)
    return [
        file
        for file in siblings
        if file.head.startswith(_PACKET_MAGIC)
        or not (
            is_metadata_file(file)
            or _OTHER_SUFFIXES.intersection(file.path.suffixes)
            or (have_magic and _TEXT.fullmatch(file.head))
        )
    ]


def _identity(metadata: InputFile) -> Hashable:
    """The chunks and snapshots of an LTTng session are one trace: its streams run through them."""
    uuid = _UUID.search(metadata.head)
    return uuid[1] if uuid and _STREAM_ID.search(metadata.head) else metadata.path


def _siblings(folder: Path) -> list[InputFile]:
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    return [InputFile(path) for path in paths if path.is_file()]


def streams_now(folder: Path, listed: Sequence[InputFile]) -> list[InputFile]:
    """A recorder may have added and removed files since its folder was listed."""
    known = {file.path: file for file in listed}
    return _streams([known.get(file.path, file) for file in _siblings(folder)])


def claim(files: Sequence[InputFile]) -> list[tuple[InputFile, ...]]:
    """Gives each trace's metadata files, and then its stream files."""
    by_folder: dict[Path, list[InputFile]] = defaultdict(list)
    for file in files:
        by_folder[file.path.parent].append(file)
    traces: dict[Hashable, tuple[list[InputFile], list[InputFile]]] = defaultdict(lambda: ([], []))
    for folder, given in by_folder.items():
        found = [file for file in given if is_metadata_file(file)]
        if found:
            metadata = min(found, key=lambda file: file.path.name != "metadata")
            # A metadata file that is named alone stands for its folder.
            siblings = given if len(given) > 1 else _siblings(folder)
            all_metadata, streams = traces[_identity(metadata)]
            all_metadata.append(metadata)
            streams += _streams([file for file in siblings if file.path != metadata.path])
    groups = [(*all_metadata, *streams) for all_metadata, streams in traces.values()]
    return sorted(groups, key=lambda group: is_scheduler_trace(group[0]))


def is_scheduler_trace(metadata: InputFile) -> bool:
    return metadata.path.name.startswith("metadata") and _SCHEDULER in metadata.head[:1024]


def is_metadata_file(file: InputFile) -> bool:
    # Early tracers left out the comment with which TSDL should start.
    is_tsdl = file.path.name == "metadata" and re.search(rb"\btrace\s*\{", file.head)
    return is_metadata(file.head) or bool(is_tsdl)
