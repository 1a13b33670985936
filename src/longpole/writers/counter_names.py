"""Names for viewers, which know nothing of a counter's scope."""

from collections import Counter
from collections.abc import Sequence

from longpole.model.kinds import TrackType
from longpole.model.tracks import Track


def _owner(track: Track) -> str:
    if track.device is not None:
        return f"GPU {track.device}"
    return f"{track.scope} {track.tid or track.scope_id}".strip()


def distinguished_names(tracks: Sequence[Track]) -> list[str]:
    """Counters of a process that share a name also say whose they are."""
    uses = Counter((t.process, t.name) for t in tracks if t.type is TrackType.COUNTER)
    return [
        f"{track.name} of {_owner(track)}"
        if track.type is TrackType.COUNTER and uses[track.process, track.name] > 1
        else track.name
        for track in tracks
    ]
