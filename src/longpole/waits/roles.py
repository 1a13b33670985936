"""What names mean to the wait rules.

A call needs no entry to count as a launch: any call that shares a correlation id with GPU work is.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from longpole.model.arrays import Column, Columns, take
from longpole.model.kinds import SUBMIT_ROLES, Kind, Role

_RUNTIME = r"(?:cuda|cu|hip|hipExt|hipDrv)"
# Versioned, per-thread-stream and templated forms of a call.
_FORM = r"(?:_v\d+|_ptsz|_ptds|_spt|<.*>)*$"
_CALLS = {
    Role.GRAPH_LAUNCH: rf"{_RUNTIME}GraphLaunch{_FORM}",
    Role.LAUNCH: rf"{_RUNTIME}\w*Launch(?!Host)|{_RUNTIME}Memset|hsa_signal_store",
    Role.ASYNC_COPY_CALL: rf"{_RUNTIME}Memcpy\w*Async|hsa_amd_memory_async_copy",
    Role.COPY_CALL: rf"{_RUNTIME}Memcpy|hsa_memory_copy",
    Role.EVENT_RECORD: rf"{_RUNTIME}EventRecord",
    Role.STREAM_WAIT: rf"{_RUNTIME}StreamWaitEvent",
    Role.EVENT_SYNC: rf"{_RUNTIME}EventSynchronize",
    Role.STREAM_SYNC: rf"{_RUNTIME}StreamSynchronize",
    Role.DEVICE_SYNC: rf"{_RUNTIME}(?:Device|Ctx|Thread)Synchronize",
    Role.QUERY: rf"{_RUNTIME}(?:Event|Stream)Query",
    Role.SIGNAL_WAIT: r"hsa_(?:amd_)?signal_(?:group_)?wait",
    Role.FREE: rf"{_RUNTIME}(?:Free|MemFree|HostFree)(?:Host|Array)?{_FORM}",
    Role.ALLOCATE: rf"{_RUNTIME}(?:Malloc|MemAlloc|HostAlloc|HostMalloc|MemHostAlloc)(?!\w*Async)",
}
# OpenCL's and OpenMP's calls, and the syncs that Score-P makes itself.
_OTHER_CALLS = {
    Role.LAUNCH: r"clEnqueue(?:NDRangeKernel|Task|Fill)|omp submit in ",
    Role.ASYNC_COPY_CALL: r"clEnqueue(?:Read|Write|Copy|SVMMemcpy)|omp copy ",
    Role.EVENT_SYNC: r"clWaitForEvents",
    Role.STREAM_SYNC: r"clFinish|WAIT FOR COMMAND QUEUE|omp target wait in ",
    Role.DEVICE_SYNC: r"DEVICE SYNCHRONIZE",
}
_COPIES = {
    Role.PAGEABLE_UPLOAD: r".*Pageable -> (?:Device|Array)",
    Role.PAGEABLE_DOWNLOAD: r".*Pageable",
    Role.PINNED_COPY: r".*Pinned",
    Role.DEVICE_COPY: r".*(?:DtoD|PtoP|DEVICE_TO_DEVICE|DeviceToDevice)",
}
_AWAITING = {Role.AWAITS: r"(?i:.*(?:wait|join|acquire|barrier|queue|next|result|\bget\b))"}
_BY_KIND = {
    Kind.API: {r: f"{p}|{_OTHER_CALLS[r]}" if r in _OTHER_CALLS else p for r, p in _CALLS.items()},
    Kind.COPY: _COPIES,
    Kind.KERNEL: {Role.COLLECTIVE: r"(?:void )?(?:_Z\d+)?(?:nccl|rccl|msccl)\w*(?:Kernel|_kernel)"},
    Kind.OP: {Role.DELEGATED: r"autograd::engine::|.*Backward\d*$"},
    Kind.RANGE: _AWAITING,
    Kind.FUNCTION: _AWAITING,
    Kind.OVERHEAD: {Role.QUEUE_FULL: r"Command Buffer Full"},
}
_RUNTIME_STARTS = ("hipInit", "cuInit", "hsa_init", "__hipRegisterFatBinary")
_NUMBERED = re.compile(r"\d+")
_LARGE_FAMILY = 100

CUDA_QUEUE_DEPTH = 1022
"""Launches outstanding when the next one blocks, measured on an H100."""
HIP_QUEUE_DEPTH = 16384


def roles_of(names: Sequence[str], sums: Columns) -> Column:
    roles = np.zeros(len(names), np.uint8)
    for kind, patterns in _BY_KIND.items():
        if used := set(sums["name"][sums["kind"] == kind].tolist()):
            combined = re.compile("|".join(f"(?P<{r.name}>{p})" for r, p in patterns.items()))
            for name in used:
                if match := combined.match(names[name][:256]):
                    roles[name] = Role[str(match.lastgroup)]
    return roles


def submitted_kinds(names: Sequence[str], roles: Column) -> Column:
    """By name, the kind of GPU work of which a call submits exactly one; else a number above."""
    kinds = np.full(len(names), len(Kind), np.uint8)
    kinds[np.isin(roles, [Role.COPY_CALL, Role.ASYNC_COPY_CALL])] = Kind.COPY
    for name in np.flatnonzero(roles == Role.LAUNCH).tolist():
        if not names[name].startswith("hsa_"):
            kinds[name] = Kind.FILL if re.search("Memset|Fill", names[name]) else Kind.KERNEL
    return kinds


def queue_depth(call_names: Sequence[str]) -> int:
    is_amd = any(name.startswith(("hip", "hsa_")) for name in call_names)
    return HIP_QUEUE_DEPTH if is_amd else CUDA_QUEUE_DEPTH


def gpu_unused_until(names: Sequence[str], roles: Column, sums: Columns) -> int | None:
    """When work is first submitted, if the trace saw the runtime start and so has no backlog."""
    calls = take(sums, sums["kind"] == Kind.API)
    submits = np.isin(roles[calls["name"]], SUBMIT_ROLES)
    # HSA's calls inside a first sync are the runtime's own start.
    submits &= np.array([not names[n].startswith("hsa_") for n in calls["name"].tolist()], bool)
    work = sums["first_start"][sums["kind"] <= Kind.FILL]
    first = min([*calls["first_start"][submits].tolist(), *work.tolist()], default=None)
    starts = np.array([names[name] in _RUNTIME_STARTS for name in calls["name"].tolist()], bool)
    return first if first is not None and (calls["first_start"][starts] < first).any() else None


def hides_syncs(names: Sequence[str]) -> bool:
    """XLA waits for the GPU through host callbacks, and its profiler shows no call for that."""
    return any("PjRt" in name or "GpuExecutable::" in name for name in names)


def fold_numbered(names: Sequence[str], sums: Columns) -> tuple[Column, list[str]]:
    """Gives ranges such as `ProfilerStep#7` one name in call paths, or each step would repeat them.

    Returns that name's id for each name, and the new names, which are numbered after the others.
    """
    ranges = sorted(set(sums["name"][sums["kind"] == Kind.RANGE].tolist()))
    families = {name: _NUMBERED.sub("*", names[name]) for name in ranges}
    sizes = Counter(families.values())
    path_names = np.arange(len(names), dtype=np.int32)
    folded: dict[str, int] = {}
    for name, family in families.items():
        counts_steps = re.search(
            r"(?i)(?:#|(?:step|iter|iteration|batch|epoch)[ _:=-]*)\*$", family
        )
        if sizes[family] > (1 if counts_steps else _LARGE_FAMILY):
            path_names[name] = folded.setdefault(family, len(names) + len(folded))
    return path_names, list(folded)
