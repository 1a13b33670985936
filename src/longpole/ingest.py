"""Chains the readers and the store: raw traces in, facts out."""

from collections.abc import Sequence
from pathlib import Path

from longpole.model.errors import LongpoleError
from longpole.model.progress import Progress
from longpole.readers.registry import find_sources
from longpole.store.builder import Builder


def write_facts(inputs: dict[Path, Sequence[Path]], folder: Path, progress: Progress) -> None:
    """Reads the files under each named path into an empty folder."""
    builder = Builder(folder, progress)
    try:
        sources = find_sources(inputs, builder.problems)
        total, done = sum(file.size for source in sources for file in source.files), 0

        def advance(input_bytes: int) -> None:
            nonlocal done
            done += input_bytes
            progress("Reading", done, total)

        failures = []
        for source in sources:
            first = source.files[0].path
            intake = builder.new_intake(advance)
            try:
                source.reader.read(source.files, intake)
            except LongpoleError as error:
                # One bad file in a folder does not cost the user the others.
                failures.append(error)
                if first in inputs or len(failures) == len(sources):
                    raise failures[-1 if first in inputs else 0] from None
                intake.finish_args()
                builder.problems.add("unreadable_file", detail=f"{error.subject} {error.cause}")
                continue
            try:
                builder.commit(intake, first, source.reader.format)
            except OverflowError as error:
                raise LongpoleError(first, str(error), "Check the times in this file") from error
        builder.finish()
    finally:
        builder.stop()
