"""What the names of rocprofiler's domains and operations mean."""

import re
from collections.abc import Mapping
from enum import IntEnum

from longpole.model.kinds import Kind
from longpole.model.tables import UNKNOWN


class Place(IntEnum):
    """Which track a host-side record belongs on."""

    THREAD = 0
    PROCESS_RANGES = 1
    SAMPLED_STACKS = 2
    MEMORY = 3


_MEMORY_DOMAIN = re.compile(r"kfd|page_(?:migrat|fault)|scratch|memory_alloc", re.IGNORECASE)
_PROCESS_RANGES = ("roctxProcessRangeA", "roctxRangeStartA", "roctxRangeStop")
_ORDERING_CALL = re.compile(r"hip\w*(?:Launch|Memcpy|Memset|EventRecord|Wait|Synchronize|Query)")
_DRIVER_EVENTS = {
    "UNMAP": "unmap from GPU",
    "PAGE_MIGRATE": "page migration",
    "PAGE_FAULT": "page fault",
    "QUEUE_RESTORE": "queue restore",
    "QUEUE": "queue eviction",
    "DROPPED": "dropped driver events",
    "PAGE_MIGRATION": "page migration",
}
# The variables of rank and job size. torchrun's come first, since it may run under the others.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "PMIX_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)


def kind_of(domain: str, operation: str) -> Kind:
    """Takes rocprofv3's domains (HIP_RUNTIME_API) and rocprofiler-systems' (rocm_hip_api)."""
    words = set(domain.lower().split("_"))
    if words & {"marker", "roctx", "user"}:
        is_call = words & {"control", "name"} or operation == "roctxGetThreadId"
        return Kind.API if is_call else Kind.RANGE
    if "mpi" in words:
        return Kind.MPI
    if "ompt" in words:
        return Kind.OPENMP
    return Kind.API if words & {"api", "hip", "hsa", "rccl", ""} else Kind.FUNCTION


def place_of(domain: str, operation: str) -> Place:
    if _MEMORY_DOMAIN.search(domain):
        return Place.MEMORY
    if domain.endswith("sampling"):
        return Place.SAMPLED_STACKS
    return Place.PROCESS_RANGES if operation in _PROCESS_RANGES else Place.THREAD


def orders_gpu_work(call: str) -> bool:
    return _ORDERING_CALL.match(call) is not None


def handle(argument: str) -> int:
    """A stream or event, as the tracer prints it; the null stream is 0."""
    if re.fullmatch(r"0x[0-9a-fA-F]{1,16}|0|[1-9]\d{0,17}", argument):
        return int(argument, 0) % 2**63
    return 0 if argument.strip("()").lower() in ("null", "nil", "nullptr") else UNKNOWN


def memory_event(operation: str) -> tuple[str, str]:
    """The track's and the span's name for an operation such as SCRATCH_MEMORY_ALLOC."""
    for prefix, track, subject in (
        ("SCRATCH_MEMORY_", "scratch memory", "scratch"),
        ("MEMORY_ALLOCATION_", "memory allocation", "memory"),
    ):
        if prefix in operation:
            verb = operation.partition(prefix)[2].lower().replace("_", " ")
            return track, f"{subject} {verb.replace('allocate', 'alloc')}"
    known = (name for part, name in _DRIVER_EVENTS.items() if part in operation.upper())
    return "paging", next(known, operation or "memory event")


def rank_and_world_size(environment: object) -> tuple[int | None, int | None]:
    if not isinstance(environment, Mapping):
        return None, None
    for variables in _LAUNCHERS:
        texts = (str(environment.get(variable)) for variable in variables)
        rank, size = (int(text) if re.fullmatch(r"\d{1,9}", text) else None for text in texts)
        if rank is not None:
            return rank, size
    return None, None
