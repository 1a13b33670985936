"""What a reader may learn of the sources that were read before its own."""

from collections.abc import Iterator, Sequence

from longpole.model.kinds import TimeBase, TrackType
from longpole.model.tracks import KnownProcess
from longpole.store.sources import SAME_BOOT_NS, ReadSource


def known_processes(sources: Sequence[ReadSource], boot: int) -> Iterator[KnownProcess]:
    """Those with spans. Their times count from `boot`, a host's boot time since the epoch."""
    for source in sources:
        intake, whole = source.intake, source.extent()
        if whole is None or not (intake.recording or source.is_kernel_trace):
            continue
        theirs, origin = intake.boot_at_epoch_ns, boot * (source.clock is not TimeBase.BOOT)
        is_here = theirs is None or abs(theirs - boot) < SAME_BOOT_NS
        for local, indices in source.tracks_of.items():
            extent = whole if source.is_kernel_trace else source.extent_of_spans(local)
            tracks = [intake.tracks[index] for index in indices]
            if extent:
                yield KnownProcess(
                    intake.processes[local],
                    [t for t in tracks if t.tid and t.type in (TrackType.THREAD, TrackType.ASIDE)],
                    extent[0] - origin,
                    extent[1] - origin,
                    intake.recording,
                    is_on_this_host=is_here,
                    is_scheduled=is_here and source.is_kernel_trace,
                )
