"""What the scheduler does with a thread: the names of spans of kind `sched`."""

from longpole.model.kinds import TrackType
from longpole.model.tracks import Track

BLOCKED = "blocked"
RUNNABLE = "runnable"
"""It could run but has no CPU: it was pre-empted, or has just been woken."""
RUNNING = "running"
"""Only for a thread that has no other spans."""
ENDED_BY_WAKE_UP = -1
"""The correlation id of a blocked span that another thread ends."""
OUTSIDER = "another program"
"""Who took a thread's CPU, where the kernel does not say."""
_BESIDE = " (scheduler)"


def beside(thread: str) -> str:
    """The name of the track on which a recording keeps a thread's states and samples."""
    return thread + _BESIDE


def holds_states(track: Track) -> bool:
    return track.type is TrackType.ASIDE and track.name.endswith(_BESIDE)


def thread_label(name: str, tid: int | None) -> str:
    return name.removesuffix(_BESIDE) + (f" (tid {tid})" if tid else "")
