"""Usage: programs.py ROCM_LIB VERSION NAME [ARGUMENT]. Each plays a ROCm program."""

import ctypes
import json
import os
import random
import signal
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import layouts
from stand_in import GPUS, Rocm, address

MS = 1_000_000
A, B, EVENT = 0x5500_0000_1000, 0x5500_0000_2000, 0x5500_0000_3000
CODE = b"\x7fELF" + bytes(range(256)) * 40


def everything(rocm):
    rocm.call("roctxNameOsThread", text="trainer")
    rocm.announce("_Z4axpyIfEvPT_i", rocm.load_code(CODE))
    rocm.call("hipMalloc")
    rocm.call("hipGetLastError")
    rocm.call("hipStreamCreateWithFlags", made=A, flags=1)
    rocm.call("hipStreamCreateWithFlags", made=B, flags=1)
    rocm.call("roctxNameHipStream", text="side", stream=B)
    rocm.call("roctxRangeStartA", text="epoch", result=41)
    rocm.call("roctxRangePushA", text="step")
    with rocm.inside("hipMemcpyAsync", stream=A):
        copied = rocm.now + MS
        rocm.copy(2, rocm.now + 5000, copied, 1 << 20)
    first = rocm.launch("_Z4axpyIfEvPT_i", 4 * MS, copied, stream=A)
    rocm.call("hipEventRecord", event=EVENT, stream=A)
    rocm.call("hipEventQuery", event=EVENT, result=600)
    rocm.call("hipStreamWaitEvent", event=EVENT, stream=B)
    second = rocm.launch("second", 2 * MS, first, by="hipModuleLaunchKernel", stream=B)
    rocm.call("hipStreamSynchronize", stream=B, until=second)
    rocm.call("hipEventQuery", event=EVENT)
    rocm.call("roctxMarkA", text="done")
    rocm.call("roctxRangePop")
    rocm.call("roctxRangeStop", id=41)
    rocm.add_record(*layouts.scratch(rocm.version, 1, GPUS[1], copied, copied + 700))
    for record in layouts.paging(rocm.version, 5, copied, copied + 900, 8192):
        rocm.add_record(*record)
    rocm.announce("_Z4axpyIfEvPT_i", phase=2)
    print("finished")
    sys.exit(3)


def streams(rocm):
    """Each kernel is named after the stream that it should be shown on."""
    rocm.launch("null", MS, stream=0)
    rocm.launch("null", MS, rocm.now + MS, stream=1)
    rocm.launch("own", MS, rocm.now + 2 * MS, by="hipLaunchKernel_spt", stream=0)
    end = rocm.launch("own", MS, rocm.now + 3 * MS, stream=2)
    rocm.call("hipStreamSynchronize_spt", stream=0, until=end)
    with ThreadPoolExecutor(1) as other:
        other.submit(rocm.launch, "another thread's", MS, stream=2).result()
    rocm.call("hipDeviceSynchronize", until=rocm.now + 2 * MS)
    rocm.call("hipSetDevice", device=1)
    rocm.call("hipSetDevice", device=9, result=101)
    end = rocm.launch("null of GPU 1", MS, stream=0, gpu=1)
    with rocm.inside("hipMemcpy"):
        rocm.launch("null of GPU 1", MS, end, by="hsa_agent_get_info", gpu=1)
    rocm.call("hipDeviceSynchronize", until=end + 2 * MS)
    rocm.call("hipSetDevice", device=0)
    for name in ("first at A", "second at A"):
        rocm.call("hipStreamCreate", made=A)
        config = ctypes.create_string_buffer(struct.pack("32xQ", A))
        end = rocm.launch(name, MS, stream=A)
        end = rocm.launch(name, MS, end, by="hipLaunchKernelExC", config=address(config))
        rocm.call("hipStreamSynchronize", stream=A, until=end)
        rocm.call("hipStreamDestroy", stream=A)
    with rocm.inside("hsa_signal_store_screlease"):
        rocm.dispatch("plain HSA", rocm.now + 5000, rocm.now + MS, queue=3)
    rocm.call("hsa_signal_wait_scacquire", until=rocm.now + MS)


def events(rocm):
    """On B, only the kernel `after` has anything to wait for."""
    for stream in (A, B):
        rocm.call("hipStreamCreateWithFlags", made=stream, flags=1)
    rocm.now = rocm.launch("before", MS, stream=A)
    rocm.call("hipEventRecord", event=EVENT, stream=A)
    rocm.call("hipEventDestroy", event=EVENT)
    rocm.call("hipStreamWaitEvent", event=EVENT, stream=B)
    rocm.now = rocm.launch("after a new event", MS, stream=B)

    rocm.now = rocm.launch("before", MS, stream=A)
    rocm.call("hipStreamBeginCapture", stream=A)
    rocm.call("hipLaunchKernel", stream=A)
    rocm.call("hipEventRecord", event=EVENT, stream=A)
    rocm.call("hipStreamWaitEvent", event=EVENT, stream=B)
    rocm.call("hipEventRecord", event=EVENT + 8, stream=B)
    rocm.call("hipStreamWaitEvent", event=EVENT + 8, stream=A)
    rocm.call("hipStreamEndCapture", stream=A)
    rocm.now = rocm.launch("after a capture", MS, stream=B)

    end = rocm.launch("graph", MS, by="hipGraphLaunch", stream=A)
    rocm.call("hipEventRecord", event=EVENT, stream=A)
    rocm.call("hipStreamWaitEvent", event=EVENT, stream=B)
    rocm.now = rocm.launch("after", MS, end, stream=B)
    end = rocm.launch("stopping", MS, by="hipExtLaunchKernel", stream=A, event=EVENT)
    rocm.call("hipEventSynchronize", event=EVENT, until=end)


def collectives(rocm, rank):
    world, part = (0x6600 + 0x100 * n + 8 * int(rank) for n in range(2))
    rocm.announce("unused", rocm.load_code(CODE))
    rocm.call("ncclCommInitRank", made=world, id=b"shared".ljust(128, b"\1"))
    rocm.call("ncclCommSplit", comm=world, color=int(rank), made=part)
    rocm.call("ncclCommCount")
    with rocm.inside("ncclAllReduce", comm=world, stream=A):
        end = rocm.launch("ncclDevKernel_world", MS, by="hipExtLaunchKernel", stream=A)
    rocm.call("ncclGroupStart")
    rocm.call("ncclAllReduce", comm=world, stream=A)
    rocm.call("ncclSend", comm=part, stream=B)
    with rocm.inside("ncclGroupEnd"):
        rocm.launch("ncclDevKernel_part", MS, by="hipExtLaunchKernel", stream=B)
        end = rocm.launch("ncclDevKernel_world", MS, end, by="hipExtLaunchKernel", stream=A)
    rocm.launch("compute", MS, end, stream=A)
    rocm.call("ncclCommDestroy", comm=world)


def pausing(rocm):
    end = rocm.launch("launched before", 5 * MS)
    rocm.call("roctxProfilerPause")
    rocm.call("hipStreamCreateWithFlags", made=A, flags=1)
    end = rocm.launch("launched in the pause", MS, end)
    rocm.call("roctxProfilerResume")
    rocm.call("hipDeviceSynchronize", until=rocm.launch("launched after", MS, end, stream=A))


def killed(rocm):
    rocm.call("roctxRangePushA", text="step")
    rocm.launch("delivered", MS)
    while rocm.sdk.stand_in_waiting_records():
        time.sleep(0.002)
    with rocm.inside("hipDeviceSynchronize"):
        os.kill(os.getpid(), signal.SIGKILL)


def forking(rocm):
    rocm.launch("parent's", MS)
    rocm.now += 2 * MS
    for uses_gpu in (False, True):
        if os.fork() == 0:
            signal.alarm(20)
            rocm.launch("child's", MS) if uses_gpu else rocm.sdk.stand_in_jam()
            sys.exit(0)
        assert os.wait()[1] == 0
    rocm.launch("parent's", MS)


def many(rocm, count):
    """Kernels that end in no order, one short record and one with no times."""
    generator = random.Random(4)
    total = 0
    for _ in range(int(count)):
        stream, duration = generator.choice((A, B, 0)), generator.randrange(1, MS)
        rocm.launch(f"kernel {stream}", duration, stream=stream)
        total += duration
    rocm.sdk.rocprofiler_flush_buffer(ctypes.c_uint64(99))
    rocm.dispatch("short", rocm.now, rocm.now + 1, size=96)
    rocm.dispatch("untimed", 0, 0)
    print(total)


def code_in_a_file(rocm, uri):
    rocm.announce("kept", rocm.load_code(uri=uri))
    rocm.announce("not kept", rocm.load_code(uri="file:///nonexistent/a.co"))
    rocm.launch("not kept", MS, rocm.launch("kept", MS))


def linked_roctx(rocm):
    """ROCTx's newer library reports to the SDK a call that the recorder has seen already."""
    library = ctypes.CDLL(f"{rocm.folder}/librocprofiler-sdk-roctx.so")

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_char_p))
    def tell_sdk(_, operation, data):
        text = (data[0] or b"").decode()
        rocm.call("roctxRangePushA" if operation == 1 else "roctxRangePop", text=text)
        return 0

    library.roctxRegisterTracerCallback(tell_sdk)
    linked = ctypes.CDLL(None)
    print(linked.roctxRangePushA(b"linked"), library.roctxRangePushA(b"looked up"))
    print(linked.roctxRangePop(), library.roctxRangePop())


def each_call(rocm, *calls):
    for name in calls:
        rocm.call(name)


def replay(rocm, path):
    """Takes calls with their GPU work, and plays each on its own thread at its own time."""
    calls = json.loads(Path(path).read_text())
    shift = rocm.now + MS - min(call["start"] for call in calls)
    steps = []
    for call in calls:
        steps.append((call["start"], 1, -call["dur"], call["depth"], True, call))
        steps.append(
            (call["start"] + call["dur"], int(not call["dur"]), 1, -call["depth"], False, call)
        )

    def play(is_start, call):
        if not is_start:
            return call["leave"]()
        call["leave"] = rocm.enter(call["name"], **call["arguments"])
        for work in call["work"]:
            times = work["start"] + shift, work["start"] + work["dur"] + shift
            if work["direction"]:
                rocm.copy(work["direction"], *times, work["bytes"])
            else:
                rocm.dispatch(work["name"], *times)
        return None

    threads = {track: ThreadPoolExecutor(1) for track in {call["track"] for call in calls}}
    for moment, *_, is_start, call in sorted(steps, key=lambda step: step[:4]):
        rocm.now = moment + shift
        threads[call["track"]].submit(play, is_start, call).result()


if __name__ == "__main__":
    folder, version, program, *given = sys.argv[1:]
    used = given if program == "each_call" else []
    if program == "replay":
        used = [call["name"] for call in json.loads(Path(given[0]).read_text())]
    if "STAND_IN_HAS_NO_DRIVER" in os.environ:
        ctypes.c_int.in_dll(ctypes.CDLL(None), "stand_in_has_driver").value = 0
    globals()[program](Rocm(folder, int(version), used), *given)
