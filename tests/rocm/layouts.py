"""rocprofiler-sdk's numbers and offsets by version, written apart from the recorder's structs."""

import struct

V04, V05, V06, V10, V12 = VERSIONS = 400, 500, 600, 10000, 10201

_APIS = """NONE HSA_CORE_API HSA_AMD_EXT_API HSA_IMAGE_EXT_API HSA_FINALIZE_EXT_API HIP_RUNTIME_API
HIP_COMPILER_API MARKER_CORE_API MARKER_CONTROL_API MARKER_NAME_API"""
_BUFFERS_0 = "PAGE_MIGRATION SCRATCH_MEMORY CORRELATION_ID_RETIREMENT"
_BUFFERS_1 = """SCRATCH_MEMORY CORRELATION_ID_RETIREMENT RCCL_API OMPT MEMORY_ALLOCATION
RUNTIME_INITIALIZATION ROCDECODE_API ROCJPEG_API HIP_STREAM HIP_RUNTIME_API_EXT HIP_COMPILER_API_EXT
ROCDECODE_API_EXT KFD_EVENT_PAGE_MIGRATE KFD_EVENT_PAGE_FAULT KFD_EVENT_QUEUE
KFD_EVENT_UNMAP_FROM_GPU KFD_EVENT_DROPPED_EVENTS KFD_PAGE_MIGRATE KFD_PAGE_FAULT KFD_QUEUE"""

# Each call's arguments in order: P a pointer or a size, I an int, III a dim3, and 128s a unique id.
# Those that a program here gives have names.
ARGUMENTS = {
    "hipLaunchKernel": "P III III P P stream:P",
    "hipExtLaunchKernel": "P III III P P stream:P P event:P I",
    "hipModuleLaunchKernel": "P I I I I I I I stream:P P P",
    "hipLaunchKernelExC": "config:P P P",
    "hipGraphLaunch": "P stream:P",
    "hipMemcpyAsync": "P P P I stream:P",
    "hipMemcpyWithStream": "P P P I stream:P",
    "hipMemsetAsync": "P I P stream:P",
    "hipEventRecord": "event:P stream:P",
    "hipEventSynchronize": "event:P",
    "hipEventQuery": "event:P",
    "hipEventDestroy": "event:P",
    "hipStreamWaitEvent": "stream:P event:P I",
    "hipStreamSynchronize": "stream:P",
    "hipStreamQuery": "stream:P",
    "hipStreamCreate": "made:P",
    "hipStreamCreateWithFlags": "made:P flags:I",
    "hipStreamDestroy": "stream:P",
    "hipStreamBeginCapture": "stream:P I",
    "hipStreamEndCapture": "stream:P P",
    "hipSetDevice": "device:I",
    "ncclAllReduce": "P P P I I comm:P stream:P",
    "ncclSend": "P P I I comm:P stream:P",
    "ncclCommInitRank": "made:P I id:128s I",
    "ncclCommSplit": "comm:P color:I I made:P P",
    "ncclCommDestroy": "comm:P",
    "roctxMarkA": "text:P",
    "roctxRangePushA": "text:P",
    "roctxRangeStartA": "text:P",
    "roctxRangeStop": "id:P",
    "roctxNameOsThread": "text:P",
    "roctxNameHipStream": "text:P stream:P",
}


def callback_kinds(version):
    later = "RCCL_API" if version >= V05 else ""
    return f"{_APIS} CODE_OBJECT SCRATCH_MEMORY KERNEL_DISPATCH MEMORY_COPY {later}".split()


def buffer_kinds(version):
    rest = _BUFFERS_0 if version < V10 else _BUFFERS_1
    return f"{_APIS} MEMORY_COPY KERNEL_DISPATCH {rest}".split()


def kind_of_call(name):
    prefixes = {
        "hsa_amd": "HSA_AMD_EXT_API",
        "hsa": "HSA_CORE_API",
        "__hip": "HIP_COMPILER_API",
        "nccl": "RCCL_API",
        "roctxProfiler": "MARKER_CONTROL_API",
        "roctxName": "MARKER_NAME_API",
        "roctx": "MARKER_CORE_API",
    }
    return next((k for prefix, k in prefixes.items() if name.startswith(prefix)), "HIP_RUNTIME_API")


def packed(size, **fields):
    """Takes `q8=value` for a 64-bit number at offset 8, and `i8=value` for one of 32 bits.

    The rest is not zero, so that a read at a wrong offset shows.
    """
    data = bytearray(b"\xa5" * size)
    struct.pack_into("Q", data, 0, size)
    for place, value in fields.items():
        struct.pack_into(place[0].upper(), data, int(place[1:]), value)
    return data


def call_payload(version, name, given):
    """Gives the payload and the offset of the result, which moves as the union grows."""
    size = 224 + (16 if version >= V10 else 0)
    data, formats, values = packed(size), "@", []
    for argument in ARGUMENTS.get(name.removesuffix("_spt"), "").split():
        label, _, kind = argument.rpartition(":")
        formats += kind
        values += [given.get(label, 0)] if label else [0xA5A5] * len(kind)
    struct.pack_into(formats, data, 8, *values)
    return data, size - (24 if "hip" in name[:5] else 8)


def scratch(version, operation, agent, start, end):
    if version >= V10:
        return "SCRATCH_MEMORY", packed(88, i12=operation, q40=agent, q64=start, q72=end)
    if version >= V06:
        return "SCRATCH_MEMORY", packed(80, i12=operation, q32=agent, q56=start, q64=end)
    return "SCRATCH_MEMORY", packed(80, i12=operation, q16=agent, q40=start, q48=end)


def paging(version, node, start, end, size):
    """A migration from the host, a fault and an eviction in that time, then an unmapping."""
    agent, host, first = 7000 + node, 7000, 0x7F00_0000_0000
    after = first + size
    if version >= V10:
        times = {"q16": start, "q24": end}
        return [
            ("KFD_PAGE_MIGRATE", packed(96, **times, q40=first, q48=after, q56=host, q64=agent)),
            ("KFD_PAGE_FAULT", packed(56, **times, q40=agent)),
            ("KFD_QUEUE", packed(48, **times, q40=agent)),
            ("KFD_EVENT_UNMAP_FROM_GPU", packed(56, q16=end, q32=agent, q40=first, q48=after)),
        ]
    if version >= V06:
        moved = {"q32": first, "q40": after - 1, "q48": host, "q56": agent}
        records = [
            packed(160, i12=1, q16=start, **moved),
            packed(160, i12=3, q16=start, q40=agent, q48=first),
            packed(160, i12=5, q16=start, q32=agent),
            packed(160, i12=6, q16=start + 1, i32=1, q40=agent),
            packed(160, i12=2, q16=end, **moved),
            packed(160, i12=4, q16=end, q40=agent, q48=first),
            packed(160, i12=6, q16=end, i32=0, q40=agent),
            packed(160, i12=7, q16=end, q32=first, q40=after, q48=agent),
        ]
    else:
        records = [
            packed(136, i12=1, q16=start, q24=end, q40=first, q48=after - 1, i56=0, i60=node),
            packed(136, i12=2, q16=start, q24=end, i44=node),
            packed(136, i12=3, q16=start, q24=end, i44=node),
            packed(136, i12=4, q16=end, q24=end, i40=node, q48=first, q56=after),
        ]
    return [("PAGE_MIGRATION", record) for record in records]
