"""The model's enumerations. The build turns this file into a C++ header.

Stores hold the values of Kind, TrackType and Operation: add members, never renumber them.
"""

from enum import IntEnum


class Labelled(IntEnum):
    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Kind(Labelled):
    KERNEL = 0
    COPY = 1
    FILL = 2
    API = 3
    RANGE = 4
    OP = 5
    FUNCTION = 6
    MPI = 7
    OPENMP = 8
    SCHED = 9
    OVERHEAD = 10


DEVICE_KINDS = (Kind.KERNEL, Kind.COPY, Kind.FILL)


class TrackType(Labelled):
    THREAD = 0
    STREAM = 1  # a GPU stream, queue or copy engine; holds kernels, copies and fills
    COUNTER = 2
    ASIDE = 3  # spans on no thread or stream: asynchronous ranges, page migration, tracer work


class Operation(Labelled):
    """What a trace states about a runtime call, beyond its name."""

    CALL = 0  # the stream or event that the call was given
    COLLECTIVE = 1  # `event` is the name id of the kernel's communicator
    FLOW_OUT = 2  # `event` joins the two ends of a flow between threads
    FLOW_IN = 3


class Role(Labelled):
    """What a span means to the wait rules, by its name."""

    NONE = 0
    LAUNCH = 1
    GRAPH_LAUNCH = 2
    COPY_CALL = 3
    ASYNC_COPY_CALL = 4
    EVENT_RECORD = 5
    STREAM_WAIT = 6
    EVENT_SYNC = 7
    STREAM_SYNC = 8
    DEVICE_SYNC = 9
    SIGNAL_WAIT = 10
    FREE = 11
    ALLOCATE = 12
    PAGEABLE_UPLOAD = 13
    PAGEABLE_DOWNLOAD = 14
    PINNED_COPY = 15
    DEVICE_COPY = 16
    COLLECTIVE = 17
    DELEGATED = 18  # runs on a worker thread while the thread that asked for it blocks
    QUEUE_FULL = 19
    QUERY = 20
    AWAITS = 21  # its name says that it waits for another thread


SYNC_ROLES = (Role.EVENT_SYNC, Role.STREAM_SYNC, Role.DEVICE_SYNC)
SUBMIT_ROLES = (Role.LAUNCH, Role.GRAPH_LAUNCH, Role.COPY_CALL, Role.ASYNC_COPY_CALL)


class EdgeKind(Labelled):
    ORDER = 0  # the point before, on the same thread or in the same span
    STREAM = 1
    LAUNCH = 2
    EVENT = 3
    DEFAULT_STREAM = 4
    GRAPH = 5
    SYNC = 6
    BLOCKING_COPY = 7
    FULL_QUEUE = 8
    WAKE_UP = 9
    COLLECTIVE = 10


class Evidence(Labelled):
    RECORDED = 0
    IMPLIED = 1
    INFERRED = 2


class Side(Labelled):
    """Where in its span a point lies."""

    START = 0
    END = 1
    INSIDE = 2


class Cause(Labelled):
    """What a stretch of the critical path is charged to."""

    SPAN = 0
    LAUNCH_DELAY = 1
    UNTRACED_HOST_TIME = 2
    UNEXPLAINED_WAIT = 3
    RANK_NOT_YET_TRACED = 4


class DeviceState(Labelled):
    """What a GPU was doing, or why it was not computing."""

    COMPUTING = 0
    WAITING_FOR_A_LATE_RANK = 1
    COMMUNICATION = 2
    COPY = 3
    HOST_LATE = 4
    LAUNCH_DELAY = 5
    WAITING_ON_ANOTHER_STREAM = 6
    UNEXPLAINED = 7


class Standing(Labelled):
    """How far a thread can hold the run up."""

    BYSTANDER = 0  # a watchdog or poller: it neither ends the run nor hands work over
    WORKER = 1
    MAIN = 2
