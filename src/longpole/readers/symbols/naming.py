"""Puts names in the place of a recording's references to code."""

import json
from collections.abc import Iterable
from pathlib import Path

from longpole.model.problems import Problems
from longpole.readers.symbols.frameworks import is_library_code, is_library_source
from longpole.readers.symbols.references import (
    REFERENCE,
    Location,
    Reference,
    read_kept,
    references_in,
)
from longpole.readers.symbols.resolving import resolve


class CodeNames:
    def __init__(self, trace: Path, texts: Iterable[str], problems: Problems) -> None:
        """Takes all of a trace's texts that may refer to code."""
        references = references_in(texts)
        self._locations = read_kept(trace) if references else {}
        self._locations |= resolve(references - self._locations.keys())
        unnamed = {Reference.parse(text).path.name for text in references - self._locations.keys()}
        problems.add("unnamed_code", len(unnamed), ", ".join(sorted(unnamed)[:3]))

    def _find(self, reference: str) -> tuple[Reference, Location]:
        parsed = Reference.parse(reference)
        return parsed, self._locations.get(reference, Location("", parsed.address))

    def function(self, reference: str) -> str:
        """Or else its file."""
        parsed, location = self._find(reference)
        return location.function or parsed.path.name

    def _label(self, reference: str) -> str:
        _, (_, offset, file, line) = self._find(reference)
        place = f" ({Path(file).name}:{line})" if line else f"+{offset:#x}"
        return self.function(reference) + place

    def in_text(self, text: str) -> str:
        return REFERENCE.sub(lambda match: self._label(match[0]), text)

    def in_json(self, text: str) -> str:
        return REFERENCE.sub(lambda match: json.dumps(self._label(match[0]))[1:-1], text)

    def is_users(self, reference: str) -> bool:
        parsed, (function, _, file, _) = self._find(reference)
        in_library = is_library_code(str(parsed.path), function) or is_library_source(file)
        return bool(function) and not in_library
