"""Small CTF traces, one for each way of decoding and each layout."""

import shutil
from pathlib import Path

import test_ctf_gpu as gpu
from ctf_traces import Recording
from support import FIXTURES
from test_ctf_calls import random_calls
from test_ctf_fields import write_ctf_2_kinds, write_random_trace
from test_ctf_kernel import hand_over

import longpole


def converted_otf2(streams: int = 3) -> Recording:
    recording = Recording(tracer_name="otf2")
    for number, text in enumerate(["main", "MPI_Send", "CUDA[0:7]", "ProcessId"]):
        recording.add(1, "GlobalDef_String", self=number, stringValue=text)
        recording.add(1, "GlobalDef_Region", self=number, name=number, regionRole=1, paradigm=1)
    recording.add(1, "GlobalDef_Attribute", self=0, name=3, type=4)
    for location, kind in enumerate([1, 1, 2]):
        fields = {"self": location, "name": 2 * (kind == 2)}
        recording.add(1, "GlobalDef_LocationGroup", **fields, locationGroupType=1)
        recording.add(
            1, "GlobalDef_Location", **fields, locationType=kind, locationGroup=location % 2
        )
    for group, kind in enumerate([4, 5]):
        recording.add(
            1, "GlobalDef_Group", self=group, name=0, groupType=kind, paradigm=4, groupFlags=0
        )
        for rank in range(2):
            recording.add(1, "GlobalDef_GroupMember", group=group, rank=rank, location=rank)
    recording.add(1, "GlobalDef_MetricMember", self=0, name=0, unit=0)
    recording.add(1, "GlobalDef_Comm", self=0, name=0, group=1)
    for location in range(3):
        for time, (name, fields) in enumerate(
            [
                ("Event_Enter", {"region": 1}),
                ("Event_MpiSend", {"receiver": 1, "communicator": 0, "msgTag": 2, "msgLength": 8}),
                ("Event_Metric", {"metric": 0}),
                ("MetricValue_Double", {"metric": 0, "index": 0, "metricValue": 0.5}),
                ("Event_Leave", {"region": 1}),
                ("Event_RmaGet", {"bytes": 64, "matchingId": 42}),
                ("Event_RmaOpCompleteBlocking", {"matchingId": 42}),
            ],
            10,
        ):
            recording.add(
                time, "EventAttribute_UInt64", None, location % streams + 1, attribute=0, value=7
            )
            recording.add(time, name, None, location % streams + 1, locationID=location, **fields)
    return recording


def seeds(folder: Path) -> list[Path]:
    recordings = {
        "calls": random_calls(0, 20)[0],
        "lttng-kernel": hand_over(is_perf=False),
        "perf": hand_over(is_perf=True),
        "rocm": gpu.rocm(2),
        "rocm-intervals": gpu.rocm_intervals(),
        "opencl": gpu.opencl(),
        "level-zero": gpu.level_zero(),
        "otf2": converted_otf2(),
    }
    paths = [recording.write(folder / name) for name, recording in recordings.items()]
    for source, layout in (("rocm", "rocm"), ("otf2", None), ("calls", None)):
        paths.append(folder / f"written-from-{source}")
        longpole.load(folder / source).convert(
            paths[-1], to="ctf", layout=layout, critical_path=False
        )
    for seed in range(2):
        paths.append(folder / f"fields-{seed}")
        write_random_trace(paths[-1], seed)
    paths.append(folder / "ctf-2")
    write_ctf_2_kinds(paths[-1])
    for ending in ("clean", "killed"):
        recorded = FIXTURES / "recordings" / "format-1" / ending
        paths.append(shutil.copytree(recorded, folder / f"recorded-{ending}"))
    return paths
