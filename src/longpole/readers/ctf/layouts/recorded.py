"""What Longpole's recorder adds to the layout: one process, as it was when it was last seen."""

import json
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from longpole._core.ctf import Action
from longpole.model.errors import LongpoleError
from longpole.model.kinds import TrackType
from longpole.model.problems import CATALOGUE
from longpole.model.sink import Sink
from longpole.readers.ctf.classes import TraceClass
from longpole.readers.ctf.layouts import messages
from longpole.readers.ctf.layouts.layout import AFTER_ALL, BEFORE_ALL, Record, TrackKey
from longpole.readers.ctf.layouts.own import Own
from longpole.readers.ctf.rules import Event, Rule
from longpole.readers.symbols.naming import CodeNames
from longpole.readers.symbols.stacks import STACK_START, stack_arguments

_VERSION = 1
_MOST_NOTES_SHOWN = 3


class Recorded(Own):
    has_state = True
    starts_packets_with_full_time = True

    def __init__(self, trace: TraceClass, folder: Path, sink: Sink) -> None:
        super().__init__(trace, folder, sink)
        if trace.env["recorder"] != _VERSION:
            raise LongpoleError(folder, "was recorded by a later Longpole", "Upgrade Longpole")
        sink.recording = folder.resolve().parent
        self._status: Record | None = None
        self._notes: defaultdict[str, list[str]] = defaultdict(list)
        self._arguments: dict[int, str] = {}
        self._lock = threading.Lock()

    def rule(self, event: Event) -> Rule:
        fields = event.fields
        if event.name in ("alive", "note", "clock_offset"):
            return Rule(
                Action.NONE, event.name, arguments=fields, is_definition=True, is_leading=True
            )
        if event.name == "unused":
            return Rule(Action.NONE, event.name, is_leading=True)
        rule = super().rule(event)
        rule.is_leading = rule.is_definition or event.name == "open"
        if event.name == "open":
            rule.action, rule.inputs["begin"] = Action.OPEN_SPAN, fields.integer("start")
        elif not rule.is_definition:
            rule.inputs |= {name: fields.integer(name) for name in ("args_id", "node")}
        messages.complete_rule(rule, fields)
        return rule

    def define(self, name: str, record: Record) -> None:
        if name == "alive":
            self._status = record
        elif name == "clock_offset":
            self.sink.clock_offsets.append(messages.clock_offset(record))
        elif name == "communicator":
            super().define(name, messages.with_ranks(record))
        elif name == "note":
            code, text = record.text("code"), record.text("text")
            if code not in CATALOGUE:
                code, text = "recorder_note", f"{code}: {text}"
            self._notes[code].append(text)
        else:
            super().define(name, record)

    def keep_from(self) -> int:
        kept = Record(self.trace.env).integer("keep_last_ns")
        if self._status is None or kept <= 0:
            return BEFORE_ALL
        # Before a hang or a pause there may be a long silence.
        return max((self._status_time("last_event") or self._status.time) - kept, BEFORE_ALL)

    def recorded_until(self) -> int:
        return self._status_time("closed_at") or AFTER_ALL

    def _status_time(self, field: str) -> int | None:
        """Such a field holds the clock's own value, or 0."""
        value, boot = (self._status or Record()).integer(field), self.sink.boot_at_epoch_ns
        return boot + value if boot and 0 < value < 2**62 else None

    def shared_arguments(self, number: int) -> str:
        with self._lock:
            if number not in self._arguments:
                is_sound = _is_object(text := self._names.get(number, ""))
                self.sink.problems.add("unknown_reference", not is_sound, f"arguments {number}")
                self._arguments[number] = self._with_code_named(text) if is_sound else "{}"
            return self._arguments[number]

    @cached_property
    def _code(self) -> CodeNames:
        return CodeNames(self.folder, list(self._names.values()), self.sink.problems)

    def _with_code_named(self, arguments: str) -> str:
        if arguments.startswith(STACK_START):
            self.sink.has_stacks = True
            return stack_arguments(arguments, self._code)
        return self._code.in_json(arguments)

    def numbered_name(self, scope: str, number: int) -> str:
        return self._code.in_text(super().numbered_name(scope, number))

    def add_tracks(self, keys: Sequence[TrackKey]) -> list[int]:
        self._report()
        return super().add_tracks(keys)

    def _report(self) -> None:
        problems, status, name = self.sink.problems, self._status, self.folder.name
        for code, texts in self._notes.items():
            shown = list(dict.fromkeys(texts))[:_MOST_NOTES_SHOWN]
            problems.add(code, len(texts), "; ".join(shown))
        if status is None:
            # A process that was killed as its recorder started has nothing else either.
            problems.add("missing_file", bool(self._defined["process"]), f"status in {name}")
            return
        problems.add("measurement_off", max(status.integer("pauses"), 0), name)
        problems.add("never_recorded", bool(status.integer("never_on")), name)
        starts = [process.time for process in self._defined["process"].values()]
        problems.add("flight_recording", any(start < self.keep_from() for start in starts), name)
        if "still_recording" not in problems:
            files = sum(not each.startswith(("open-", "status")) for each in self.stream_names)
            problems.add("missing_file", max(status.integer("files") - files, 0), f"in {name}")
        if status.integer("failed"):
            problems.add("recording_stopped", "recording_stopped" not in self._notes, name)
        elif not status.integer("exited") and "still_recording" not in problems:
            problems.add("undelivered_gpu_records", self._used_gpu(), name)

    def _used_gpu(self) -> bool:
        types = (track.integer("type") for track in self._defined["track"].values())
        return bool(self._defined["device"]) or TrackType.STREAM in types


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
