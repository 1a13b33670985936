"""OTF2's numbers, Score-P's conventions, and those that Longpole's own archives add."""

import re
from enum import IntEnum

from longpole.model.kinds import Kind

UNDEFINED = 2**32 - 1
UNDEFINED_64 = 2**64 - 1

OWN = "longpole::"
"""Starts the name of each property, attribute and parameter that only Longpole reads."""
JSON_DESCRIPTION = f"{OWN}json"
UNKNOWN_MEMBERS = f"{OWN}unknown"
"""Names the group and the communicator, of all ranks, that stand in for unknown ones."""
CALL_SITE = "callsite id"
"""The parameter by which Score-P ties a kernel to the place that launched it."""


class Type(IntEnum):
    UINT8 = 1
    INT64 = 8
    DOUBLE = 10
    STRING = 11
    ATTRIBUTE = 12
    LOCATION = 13
    REGION = 14
    GROUP = 15
    METRIC = 16
    COMM = 17
    PARAMETER = 18
    RMA_WIN = 19
    SOURCE_CODE_LOCATION = 20
    CALLING_CONTEXT = 21
    INTERRUPT_GENERATOR = 22
    IO_FILE = 23
    IO_HANDLE = 24
    LOCATION_GROUP = 25


class Paradigm(IntEnum):
    UNKNOWN = 0
    USER = 1
    COMPILER = 2
    OPENMP = 3
    MPI = 4
    CUDA = 5
    MEASUREMENT_SYSTEM = 6
    PTHREAD = 7
    GASPI = 11
    UPC = 12
    SHMEM = 13
    OPENACC = 18
    OPENCL = 19
    NONE = 22
    HIP = 23
    KOKKOS = 24
    OPENMP_TARGET = 25


OF_PROCESSES = (Paradigm.MPI, Paradigm.SHMEM, Paradigm.GASPI, Paradigm.UPC)
_OF_ACCELERATORS = (Paradigm.CUDA, Paradigm.HIP, Paradigm.OPENCL, Paradigm.OPENACC)


class RegionRole(IntEnum):
    FUNCTION = 1
    WRAPPER = 2
    CODE = 4
    BARRIER = 15
    ONE_TO_ALL = 23
    ALL_TO_ONE = 24
    ALL_TO_ALL = 25
    POINT_TO_POINT = 28
    DATA_TRANSFER = 30
    ARTIFICIAL = 31


class GroupType(IntEnum):
    LOCATIONS = 1
    COMM_LOCATIONS = 4
    COMM_GROUP = 5
    COMM_SELF = 6
    COMM_LOCATION_GROUPS = 7


class LocationType(IntEnum):
    THREAD = 1
    STREAM = 2
    METRIC = 3


class LocationGroupType(IntEnum):
    PROCESS = 1
    ACCELERATOR = 2


class Domain(IntEnum):
    MACHINE = 0
    SHARED_MEMORY = 1
    SOCKET = 3
    ACCELERATOR_DEVICE = 7


class Meaning(IntEnum):
    """What an attribute or a parameter says, numbered as in `native/core/otf2/plan.hpp`."""

    PLAIN = 0
    JSON = 1
    STREAM_LOCATION = 2
    EVENT_HANDLE = 3
    PROCESS_ID = 4
    THREAD_ID = 5
    CALL_SITE = 6
    CORRELATION = 7
    BYTES = 8
    NAME = 9
    STREAM = 10
    EVENT = 11
    AWAITED_STREAM = 12
    AWAITED_CORRELATION = 13
    INSTANT = 14
    OPERATION = 15
    LAUNCH = 16
    COMMUNICATOR = 17
    PEER = 18
    TAG = 19
    RECEIVED = 20
    REQUEST = 21
    COLLECTIVE = 22


OWN_MEANINGS = {f"{OWN}{m.name.lower()}": m for m in Meaning if m >= Meaning.CORRELATION}
_OWN_KINDS = {f"{OWN}{kind.label}": kind for kind in Kind}


def attribute_meaning(name: str, description: str, value_type: int) -> Meaning:
    if description == JSON_DESCRIPTION:
        return Meaning.JSON
    if description == OWN:  # an argument, whatever its name
        return Meaning.PLAIN
    if value_type == Type.LOCATION and name.endswith(("_STREAM_REF", "_QUEUE_REF")):
        return Meaning.STREAM_LOCATION
    if name.endswith("_EVENT_REF"):
        return Meaning.EVENT_HANDLE
    known = {"ProcessId": Meaning.PROCESS_ID, "ThreadId": Meaning.THREAD_ID}
    return known.get(name) or OWN_MEANINGS.get(name, Meaning.PLAIN)


def _kind_on_thread(name: str, paradigm: int, role: int) -> Kind:
    is_artificial = role == RegionRole.ARTIFICIAL
    if paradigm == Paradigm.MEASUREMENT_SYSTEM or (is_artificial and name == "BUFFER FLUSH"):
        return Kind.OVERHEAD
    if paradigm == Paradigm.MPI:
        # Score-P's "PARALLEL" is everything between MPI_Init and MPI_Finalize.
        return Kind.FUNCTION if is_artificial else Kind.MPI
    if paradigm in (Paradigm.OPENMP, Paradigm.OPENMP_TARGET) or name.startswith("!$omp "):
        return Kind.OPENMP
    if paradigm in _OF_ACCELERATORS:
        # OpenACC's constructs enclose the user's code and many calls.
        is_construct = re.match(r"acc_(?:compute|update|data|enter_data|exit_data)\w*@", name)
        return Kind.FUNCTION if is_construct else Kind.API
    # EZTrace and converters give every region one paradigm.
    if paradigm in (Paradigm.USER, Paradigm.UNKNOWN, Paradigm.NONE):
        if re.fullmatch(r"MPI_[A-Z][a-z0-9_]+|mpi_\w+_", name):
            return Kind.MPI
        if re.fullmatch(r"(?:cuda|cu|hip|cl)[A-Z]\w+", name):
            return Kind.API
    return Kind.RANGE if paradigm in (Paradigm.USER, Paradigm.KOKKOS) else Kind.FUNCTION


def region_kinds(name: str, description: str, paradigm: int, role: int) -> tuple[Kind, Kind]:
    """The kind of a region on a thread, and on a stream."""
    if description in _OWN_KINDS:
        return _OWN_KINDS[description], _OWN_KINDS[description]
    kind = _kind_on_thread(name, paradigm, role)
    if kind == Kind.OVERHEAD or role == RegionRole.ARTIFICIAL:  # such as "COMPUTE IDLE"
        return kind, kind if kind == Kind.OVERHEAD else Kind.FUNCTION
    return kind, Kind.COPY if role == RegionRole.DATA_TRANSFER else Kind.KERNEL
