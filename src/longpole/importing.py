"""Reads raw traces into a new store, or goes on with an import of them that was stopped."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from longpole import _core
from longpole.model import memory
from longpole.model.concurrency import WORKERS
from longpole.model.errors import LongpoleError
from longpole.model.plugins import READERS_GROUP, installed
from longpole.model.problems import Problems
from longpole.model.progress import Progress
from longpole.model.units import size
from longpole.readers.inputs import InputFile
from longpole.readers.registry import find_sources
from longpole.readers.sizes import room_for
from longpole.readers.source import Source
from longpole.store import cache, relay, room
from longpole.store.builder import Builder
from longpole.store.checkpoints import Checkpoints, SourceRecord
from longpole.store.drafts import Draft, has_work
from longpole.store.manifest import MANIFEST
from longpole.store.resuming import resume

LEAST_KEPT_BYTES = 4 << 20
"""A smaller input is read again in a moment, and gets no checkpoints."""


class TakenError(Exception):
    """The folder was filled with something else meanwhile."""


def _size(source: Source) -> int:
    return sum(file.size for file in source.files)


def _seal(key: str, sources: Sequence[Source]) -> bytes:
    """Of the inputs, and of all that decides how they are cut up and what is made of them."""
    package = Path(__file__).parent
    code = [
        file for part in ("model", "readers", "store") for file in (package / part).rglob("*.py")
    ]
    statuses = [file.stat() for file in (Path(__file__), Path(_core.__file__), *sorted(code))]
    plugins = [(each.value, each.dist and each.dist.version) for each in installed(READERS_GROUP)]
    found = [(source.reader.format, len(source.files)) for source in sources]
    versions = [(status.st_size, status.st_mtime_ns) for status in statuses]
    return hashlib.sha256(repr((key, found, plugins, versions, WORKERS)).encode()).digest()


def _title(inputs: dict[Path, Sequence[Path]]) -> str:
    return next(iter(inputs)).resolve().name + f" and {len(inputs) - 1:,} more" * (len(inputs) > 1)


def _is_large(inputs: dict[Path, Sequence[Path]]) -> bool:
    files = {file for own in inputs.values() for file in own}
    return sum(InputFile(file).size for file in files) >= LEAST_KEPT_BYTES


def import_once(
    inputs: dict[Path, Sequence[Path]], key: str, folder: Path, progress: Progress, is_part: bool
) -> None:
    """Uses the work of any command that is importing the same. `key` stands for the inputs."""
    is_large = _is_large(inputs)
    turn = relay.turn(key, _title(inputs), folder, progress) if is_large else nullcontext()
    with turn as other, Draft(folder, key, progress) as draft:
        if (folder / MANIFEST).exists():
            is_ours = draft.awaited_key == key or (other and other.samefile(folder))
        elif other and relay.copy(other, draft):
            is_ours = draft.publish()
        else:
            is_ours = _import_into(inputs, key if is_large else None, draft, progress, is_part)
        if not is_ours:
            raise TakenError


def _import_into(
    inputs: dict[Path, Sequence[Path]],
    key: str | None,
    draft: Draft,
    progress: Progress,
    is_part: bool,
) -> bool:
    """Fills and publishes the draft. With a key it is kept, unless bad input stops that."""
    title, problems = _title(inputs), Problems()
    most = 0.0
    memory.keep_freed_buffers()
    try:
        sources = find_sources(inputs, problems)
        checkpoints = Checkpoints(draft, _seal(key, sources) if key else None)
        resume(draft, checkpoints, title, len(sources), progress)
        least, most = room_for(sources)
        room.require(draft.work, least, most, f"importing {title}", cache.size_of(draft.root))
        builder = Builder(draft, checkpoints, title, problems, progress)
        try:
            _read(inputs, sources, checkpoints.of_type(SourceRecord), builder, progress, is_part)
            builder.finish()
        except OverflowError as error:
            raise LongpoleError(title, str(error), "Check the times in this trace") from error
        finally:
            builder.stop()
        return draft.publish()
    except BaseException as error:
        is_hopeless = isinstance(error, LongpoleError) and not isinstance(error, room.NoRoomError)
        draft.is_kept = has_work(draft.root) and draft.work.exists() and not is_hopeless
        if isinstance(error, OSError) and room.is_full(error):
            raise _full_disk(draft, most, error) from error
        if draft.is_kept:
            error.add_note(
                f"the work so far is kept in {draft.root}, and the same command resumes it"
            )
        raise


def _full_disk(draft: Draft, most: float, error: OSError) -> LongpoleError:
    present = cache.size_of(draft.root)
    whole = max(most, 1.5 * present)
    cause = f"has no room for the import ({os.strerror(error.errno or 0)})"
    if not draft.is_kept:
        step = f"Make room for up to {size(whole)}, or {room.ELSEWHERE}"
        return room.NoRoomError(draft.root.parent, cause, step)
    kept = f"The work so far is kept in {draft.root.name} there ({size(present)})"
    step = f"Make room for up to {size(whole - present)} more, and run the same command to resume"
    return room.NoRoomError(draft.root.parent, f"{cause}. {kept}", step)


def _read(
    inputs: dict[Path, Sequence[Path]],
    sources: Sequence[Source],
    kept: Sequence[SourceRecord],
    builder: Builder,
    progress: Progress,
    is_part: bool,
) -> None:
    total, done = sum(map(_size, sources)), sum(map(_size, sources[: len(kept)]))

    def advance(input_bytes: int) -> None:
        nonlocal done
        done += input_bytes
        progress("Reading", done, total)

    for source, record in zip(sources, kept, strict=False):
        builder.restore(record, source.files[0].path, source.reader.format)
    failures = sum(record.failure is not None for record in kept)
    for source in sources[len(kept) :]:
        first = source.files[0].path
        intake = builder.new_intake(advance)
        intake.is_part = is_part
        try:
            source.reader.read(source.files, intake)
            builder.commit(intake, first, source.reader.format)
        except OverflowError as error:
            raise LongpoleError(first, str(error), "Check the times in this file") from error
        except LongpoleError as error:
            room.raise_if_full(error.cause)
            # One bad file in a folder does not cost the user the others.
            failures += 1
            if first in inputs or failures == len(sources):
                raise
            builder.give_up(intake, f"{error.subject} {error.cause}")
