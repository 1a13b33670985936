"""GPU work, and the readings of the GPUs' sensors."""

import numpy as np

from longpole.model.arrays import Column
from longpole.model.kinds import Kind, TrackType
from longpole.model.tables import UNKNOWN
from longpole.model.tracks import Scope, Track
from longpole.readers.rocprofv3.columns import (
    MISSING,
    Batch,
    json_objects,
    numbers_by,
    texts_by,
)
from longpole.readers.rpd import names
from longpole.readers.rpd.run import SESSION_BITS, Run

_LAUNCH = {
    **{f"{shape}{axis}": f"{shape}{axis}" for shape in ("grid", "workgroup") for axis in "XYZ"},
    "lds_bytes": "groupSegmentSize",
    "scratch_bytes": "privateSegmentSize",
    "kernel": "kernelName_id",
}


def _work_joins(run: Run) -> dict[str, str]:
    tables = run.tables
    # A copy's size is the call's, so it counts for the first of the call's operations only.
    select = """SELECT op_id, api_id, op_id = min(op_id) OVER (PARTITION BY api_id)
        FROM rocpd_api_ops WHERE typeof(op_id) = 'integer'"""
    if not tables.index("links", "rocpd_api_ops", "call, is_first", select):
        return {}
    joins = {"l": "LEFT JOIN temp.links l ON l.id = r.rowid"}
    if "rocpd_api" not in tables.damage:
        joins |= run.call_joins("l.call")
        if "pid" in tables.columns("rocpd_api"):
            joins["e"] = "LEFT JOIN rocpd_api e ON e.rowid = l.call"
    return joins


def add_work(run: Run) -> None:
    tables, joins = run.tables, _work_joins(run)
    numbers = {"device": "r.gpuId", "queue": "r.queueId", "correlation": "l.call"}
    numbers |= {"pid": "e.pid", "type": "r.opType_id", "description": "r.description_id"}
    numbers |= {key: tables.column("rocpd_kernelapi", c, "k") for key, c in _LAUNCH.items()}
    size, width, height, direction = (
        tables.column("rocpd_copyapi", c, "c") for c in ("size", "width", "height", "kind")
    )
    numbers["bytes"] = f"l.is_first * coalesce(nullif(0 + {size}, 0), {width} * {height})"
    numbers["direction"] = direction
    streams = [f"nullif({alias}.stream, '')" for alias in joins if alias in "kc"]
    texts = {"stream": f"coalesce({', '.join([*streams, 'NULL', 'NULL'])})"}
    for batch in run.batches("rocpd_op", numbers, texts, joins):
        session_pids = numbers_by(run.process_of, batch["position"] >> SESSION_BITS)
        batch.numbers["pid"] = np.where(batch["pid"] == MISSING, session_pids, batch["pid"])
        batch.texts |= {key: tables.strings(batch[key]) for key in ("type", "description")}
        kinds = batch.text("type").each(names.device_kind)
        _add_kernels(run, batch.where(kinds == Kind.KERNEL))
        _add_copies(run, batch.where(kinds == Kind.COPY))
        batch.texts["name"] = batch.text("type")
        fills, packets = batch.where(kinds == Kind.FILL), batch.where(kinds == Kind.OP)
        run.rows.add_spans(fills, run.queues(fills), Kind.FILL)
        packets.numbers["correlation"] = np.zeros(packets.rows, np.int64)
        run.rows.add_spans(packets, numbers_by(run.barriers, packets["pid"]), Kind.OP)


def _add_kernels(run: Run, batch: Batch) -> None:
    tables = run.tables
    given = batch.text("description").otherwise(tables.strings(batch["kernel"]))
    batch.texts["name"] = tables.named(given, "(unnamed kernel)")
    shapes = {key: [batch[key + axis] for axis in "XYZ"] for key in ("grid", "workgroup")}
    sizes = {key: batch[key] for key in ("lds_bytes", "scratch_bytes")}
    batch.args = json_objects(batch.rows, {**shapes, **sizes}) if batch.rows else None
    run.rows.add_spans(batch, run.queues(batch), Kind.KERNEL)


def _add_copies(run: Run, batch: Batch) -> None:
    types, descriptions = batch.text("type"), batch.text("description")
    batch.texts["name"] = texts_by(
        lambda t, d, kind: names.copy_name(types.values[t], descriptions.values[d], kind),
        *(types.codes, descriptions.codes, batch["direction"]),
    )
    unplaced = numbers_by(
        lambda t, d: names.is_unplaced_copy(types.values[t], descriptions.values[d]),
        *(types.codes, descriptions.codes),
    ).astype(bool)
    placed, others = batch.where(~unplaced), batch.where(unplaced)
    run.rows.add_spans(placed, run.queues(placed), Kind.COPY)
    run.rows.add_spans(others, numbers_by(run.engine, others["pid"]), Kind.COPY)


def add_readings(run: Run) -> None:
    """One process samples every GPU of the machine, and numbers them as rocm-smi does."""
    texts = {"device_type": "r.deviceType", "type": "r.monitorType"}
    value = "CASE WHEN r.value GLOB '*[0-9]*' THEN r.value END"
    numbers = {"start": "r.start", "device": "r.deviceId"}
    for batch in run.tables.batches("rocpd_monitor", numbers, texts, {}, {"value": value}):
        batch = run.rows.timed(batch, "start")
        run.rows.add_counters(batch, _monitors(run, batch))


def _monitors(run: Run, batch: Batch) -> Column:
    devices, types = batch.text("device_type"), batch.text("type")

    def track(device_type: int, device: int, reading: int) -> int:
        gpu = f"SMI {devices.values[device_type]} {max(device, 0)}"
        name = f"{gpu} {types.values[reading]}"
        unit = names.UNITS.get(types.values[reading], "")
        return run.rows.track(
            next(iter(run.rows.processes), UNKNOWN),
            name,
            lambda owner: Track(
                owner, TrackType.COUNTER, name, unit=unit, scope=Scope.DEVICE, scope_id=gpu
            ),
        )

    return numbers_by(track, devices.codes, batch["device"], types.codes)
