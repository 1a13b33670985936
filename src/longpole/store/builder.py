"""Writes a store's facts, one source after another."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from longpole import _core
from longpole.model.arrays import Columns, strings_to_arrow, to_arrow
from longpole.model.kinds import TrackType
from longpole.model.problems import Problems
from longpole.model.progress import Progress
from longpole.model.tables import SCHEMAS
from longpole.store.intake import Intake
from longpole.store.manifest import UNFINISHED, Manifest
from longpole.store.parquet import Background, write_table
from longpole.store.partitioner import Clock, Partitioner

_BATCH_ROWS = 1 << 16


class Builder:
    def __init__(self, folder: Path, title: str, progress: Progress) -> None:
        self.problems = Problems()
        self._folder = folder
        self._progress = progress
        self._manifest = Manifest(title)
        self._names = _core.Names()
        self._next_id = 0
        self._background = Background()
        self._ranks_of_run: defaultdict[int, set[int | None]] = defaultdict(set)
        (folder / UNFINISHED).touch()

    def stop(self) -> None:
        self._background.stop()

    def new_intake(self, advance: Callable[[int], None]) -> Intake:
        self._background.wait()
        scratch = self._folder / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        return Intake(self._names, self._next_id, scratch, self._background, advance)

    def commit(self, intake: Intake, source: Path, source_format: str) -> None:
        summaries = intake.collector.close(len(intake.tracks), intake.time_base)
        repeats = self._repeated_processes(intake, summaries)
        self.problems.add("duplicate_run", bool(repeats), source.name)
        if repeats and len(repeats) == len(intake.processes):
            intake.finish_args()
            return
        manifest = self._manifest
        process_ids = {}
        for local, process in enumerate(intake.processes):
            if local not in repeats:
                process_ids[local] = len(manifest.processes)
                manifest.processes.append(replace(process, source=source.name))
        self._write_rows(intake, process_ids, int(summaries["spans"].sum()))
        if args := intake.finish_args():
            (self._folder / "args").mkdir(exist_ok=True)
            args.rename(self._folder / "args" / f"source-{len(manifest.sources)}.parquet")
        manifest.sources.append({"name": source.name, "format": source_format})
        manifest.events += intake.events
        self._next_id = intake.collector.next_id()
        self.problems.extend(intake.problems.to_list())
        self.problems.add_counts(intake.collector.problems(), source.name)

    def finish(self) -> None:
        self._background.wait()
        shutil.rmtree(self._folder / "scratch", ignore_errors=True)
        self._number_ranks()
        names = self._names.texts()
        columns = {
            "id": to_arrow(np.arange(len(names), dtype=np.int32)),
            "text": strings_to_arrow(names),
        }
        write_table(self._folder / "names.parquet", pa.table(columns))
        self._manifest.problems = self.problems.to_list()
        self._manifest.write(self._folder)

    def _repeated_processes(self, intake: Intake, summaries: Columns) -> set[int]:
        """Finds processes that an earlier source held, by the times of their kernels or spans."""
        totals: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])
        digests = zip(summaries["kernel_digest"], summaries["span_digest"], strict=True)
        for track, (kernels, spans) in zip(intake.tracks, digests, strict=True):
            totals[track.process][0] += int(kernels)
            totals[track.process][1] += int(spans)
        runs = {p: (kernels or spans) % 2**64 for p, (kernels, spans) in totals.items() if spans}
        repeats = set()
        for process, run in runs.items():
            seen, rank = self._ranks_of_run[run], intake.processes[process].rank
            if seen and (rank is None or seen & {None, rank}):
                repeats.add(process)
        for process, run in runs.items():
            self._ranks_of_run[run].add(intake.processes[process].rank)
        # Processes with no spans go the way of the rest.
        return set(range(len(intake.processes))) if runs and repeats == set(runs) else repeats

    def _write_rows(self, intake: Intake, process_ids: dict[int, int], spans: int) -> None:
        clocks: dict[Clock, int] = {}
        track_ids = np.full(len(intake.tracks), -1, np.int32)
        clock_ids = np.full(len(intake.tracks), -1, np.int32)
        for local, track in enumerate(intake.tracks):
            if (process := process_ids.get(track.process)) is not None:
                device = track.device if track.type is TrackType.STREAM else None
                clock_ids[local] = clocks.setdefault((process, device), len(clocks))
                track_ids[local] = len(self._manifest.tracks)
                self._manifest.tracks.append(replace(track, process=process))
        for table in SCHEMAS:
            partitioner = Partitioner(self._folder, table, list(clocks), self._background)
            drain, done = getattr(intake.collector, f"drain_{table}"), 0
            while len((rows := drain(_BATCH_ROWS))["track"]):
                partitioner.add(
                    rows | {"track": track_ids[rows["track"]]}, clock_ids[rows["track"]]
                )
                if table == "spans":
                    done += len(rows["track"])
                    self._progress("Writing", done, spans)
            self._manifest.partitions += partitioner.finish()

    def _number_ranks(self) -> None:
        """Where a trace states no rank, each process that uses a GPU is one, or else each file."""
        processes = self._manifest.processes
        with_gpu = {t.process for t in self._manifest.tracks if t.type is TrackType.STREAM}
        stated = {process.rank for process in processes} - {None}
        free = (rank for rank in range(len(processes) + 1) if rank not in stated)
        rank_of_source: dict[str, int] = {}
        guessed = set()
        for index in sorted(range(len(processes)), key=lambda index: index not in with_gpu):
            process = processes[index]
            if process.rank is None:
                shared = index not in with_gpu and process.source in rank_of_source
                process.rank = rank_of_source[process.source] if shared else next(free)
                guessed.add(process.rank)
            rank_of_source.setdefault(process.source, process.rank)
        if len(guessed | stated) > 1:
            self.problems.add("guessed_rank", len(guessed))
