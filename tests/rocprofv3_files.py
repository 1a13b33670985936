"""Writes one small run in each of rocprofv3's formats, in the shapes of AMD's writers."""

import json
import sqlite3
from contextlib import closing

import longpole

T0 = 9_007_199_254_740_993  # no double holds it
KERNEL = "void scale<float>(float*, int)"
STREAM_HANDLE, EVENT_HANDLE = 0x7F00AA10, 0x7F00BB20
# Name, correlation id, start, end, arguments.
CALLS = [
    ("hipMemcpyAsync", 1, 100, 200, {"sizeBytes": "4096", "stream": hex(STREAM_HANDLE)}),
    ("hipLaunchKernel", 2, 300, 400, {"stream": hex(STREAM_HANDLE)}),
    ("hipEventRecord", 3, 500, 600, {"event": hex(EVENT_HANDLE), "stream": "(null)"}),
]
# Operation, message, correlation id, start, end.
MARKERS = [
    ("roctxThreadRangeA", "step", 4, 50, 2000),
    ("roctxMarkA", "ready", 5, 60, 60),
    ("roctxProcessRangeA", "epoch", 6, 70, 3000),
]
# What every format holds: name, kind, start, duration, track.
SPANS = [
    ("step", "range", T0 + 50, 1950, "thread 71"),
    ("epoch", "range", T0 + 70, 2930, "process ranges"),
    ("hipMemcpyAsync", "api", T0 + 100, 100, "thread 71"),
    ("MEMORY_COPY_HOST_TO_DEVICE", "copy", T0 + 210, 301, "GPU 1 stream 3"),
    ("hipLaunchKernel", "api", T0 + 300, 100, "thread 71"),
    ("scratch alloc", "op", T0 + 410, 90, "GPU 1 scratch memory"),
    ("hipEventRecord", "api", T0 + 500, 100, "thread 71"),
    (KERNEL, "kernel", T0 + 700, 1001, "GPU 1 stream 3"),
]
MIGRATION = ("page migration", "op", T0 + 800, 50, "GPU 1 paging")
AGENTS = [
    (0, "CPU", "EPYC", "EPYC"),
    *((n, "GPU", "gfx942", "AMD Radeon Graphics") for n in (1, 2)),
]
API_HEADER = "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp"
KERNEL_HEADER = (
    "Kind Agent_Id Queue_Id Stream_Id Thread_Id Kernel_Name Correlation_Id Start_Timestamp"
    " End_Timestamp Grid_Size_X Grid_Size_Y Grid_Size_Z"
)


def query(path, sql):
    return [tuple(row.values()) for row in longpole.load(path).sql(sql).to_list()]


def spans(path):
    return query(path, "SELECT full_name, kind, start, dur, track_name FROM spans ORDER BY start")


def stats(path):
    return longpole.load(path).stats(full_names=True).to_dict()


def problems(path):
    return {problem["code"]: problem["count"] for problem in stats(path)["problems"]}


def write_table(path, header, rows):
    """Like rocprofv3, it quotes text and escapes nothing."""
    lines = [
        ",".join(f'"{cell}"' if isinstance(cell, str) else str(cell) for cell in row) + "\n"
        for row in [header.split(), *rows]
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def kernel_row(start, end, name=KERNEL, agent="Agent 2", queue=1, stream=3, tid=71):
    return ["KERNEL_DISPATCH", agent, queue, stream, tid, name, 2, start, end, 64, 2, 1]


def write_csv(folder, pid=70, t0=T0):
    tid = pid + 1
    calls = [["HIP_RUNTIME_API", n, pid, tid, c, t0 + s, t0 + e] for n, c, s, e, _ in CALLS]
    markers = [
        ["MARKER_CORE_API", text, pid, 0 if "Process" in operation else tid, c, t0 + s, t0 + e]
        for operation, text, c, s, e in MARKERS
    ]
    copy = ["MEMORY_COPY", "MEMORY_COPY_HOST_TO_DEVICE", 3, "Agent 0", "Agent 2", 1]
    scratch = ["SCRATCH_MEMORY", "SCRATCH_MEMORY_ALLOC", "Agent 2", 1, tid, 0]
    for name, header, rows in [
        ("agent_info", "Node_Id Agent_Type Name Product_Name", AGENTS),
        ("hip_api_trace", API_HEADER, calls),
        ("marker_api_trace", API_HEADER, markers),
        ("kernel_trace", KERNEL_HEADER, [kernel_row(t0 + 700, t0 + 1701, tid=tid)]),
        (
            "memory_copy_trace",
            "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id"
            " Start_Timestamp End_Timestamp",
            [[*copy, t0 + 210, t0 + 511]],
        ),
        (
            "scratch_memory_trace",
            "Kind Operation Agent_Id Queue_Id Thread_Id Alloc_Flags Start_Timestamp End_Timestamp",
            [[*scratch, t0 + 410, t0 + 500]],
        ),
    ]:
        write_table(folder / f"{pid}_{name}.csv", header, rows)
    return folder


def json_entry(pid=70, t0=T0):
    def record(kind, operation, correlation, start, end, **rest):
        ids = {"thread_id": pid + 1, "correlation_id": {"internal": correlation, "external": 0}}
        times = {"start_timestamp": t0 + start, "end_timestamp": t0 + end}
        return {"size": 64, "kind": kind, "operation": operation, **ids, **times, **rest}

    def listed(arguments):
        return [{"type": "void*", "name": n, "value": v} for n, v in arguments.items()]

    kinds = {
        "HIP_RUNTIME_API_EXT": [call[0] for call in CALLS],
        "MARKER_CORE_RANGE_API": [marker[0] for marker in MARKERS],
        "KERNEL_DISPATCH": ["KERNEL_DISPATCH_COMPLETE"],
        "MEMORY_COPY": ["MEMORY_COPY_HOST_TO_DEVICE"],
        "SCRATCH_MEMORY": ["SCRATCH_MEMORY_ALLOC"],
        "PAGE_MIGRATION": ["PAGE_MIGRATION_PAGE_MIGRATE"],
        "KFD_PAGE_MIGRATE": ["ROCPROFILER_KFD_PAGE_MIGRATE_PREFETCH"],
    }
    cpu, gpu, stream = {"handle": 900}, {"handle": 902}, {"handle": 3}
    grid = {"x": 64, "y": 2, "z": 1}
    dispatch = {"size": 72, "agent_id": gpu, "queue_id": {"handle": 1}, "kernel_id": 8}
    pages = {"start_addr": 4096, "end_addr": 12288, "from_node": 0, "to_node": 2}
    return {
        "metadata": {"node": {"hostname": "node1"}, "pid": pid, "command": ["/bin/app"]},
        "agents": [
            {"id": {"handle": 900 + node}, "type": 1 + (kind == "GPU"), "node_id": node}
            | {"name": name, "product_name": product}
            for node, kind, name, product in AGENTS
        ],
        "strings": {
            "buffer_records": [{"kind": k, "operations": names} for k, names in kinds.items()],
            "marker_api": [{"key": c, "value": text} for _, text, c, _, _ in MARKERS],
        },
        "kernel_symbols": [{"size": 88, "kernel_id": 8, "formatted_kernel_name": KERNEL}],
        "buffer_records": {
            "kernel_dispatch": [
                record(2, 0, 2, 700, 1701, stream_id=stream)
                | {"dispatch_info": dispatch | {"grid_size": grid}}
            ],
            "hip_api": [record(0, i, *c[1:4], args=listed(c[4])) for i, c in enumerate(CALLS)],
            "marker_api": [record(1, i, *marker[2:]) for i, marker in enumerate(MARKERS)],
            "memory_copy": [
                record(3, 0, 1, 210, 511, src_agent_id=cpu, dst_agent_id=gpu, bytes=4096)
                | {"stream_id": stream}
            ],
            "scratch_memory": [record(4, 0, 2, 410, 500, agent_id=gpu, allocation_size=512)],
            "page_migration": [record(5, 0, 0, 800, 850, page_migrate=pages)],
        },
    }


def json_text(*entries, **options):
    return json.dumps({"rocprofiler-sdk-tool": entries or [json_entry()]}, **options)


def write_json(folder):
    (folder / "70_results.json").write_text(json_text())
    return folder / "70_results.json"


def write_rocpd(folder, pid=70, t0=T0, suffix="_run", environment="{}"):
    """Adds a run to the folder's database. Threads and agents have keys of their own."""
    tables, strings = {}, {}

    def add(table, **row):
        rows = tables.setdefault(table, [])
        rows.append({"id": len(rows) + 1} | row)
        return rows[-1]["id"]

    def string(text):
        return strings.get(text) or strings.setdefault(text, add("string", string=text))

    def event(category, stack, **extra):
        links = {"category_id": string(category), "stack_id": stack, "correlation_id": 0}
        return add("event", **links, extdata=json.dumps(extra))

    def record(table, event_id, start, end, **rest):
        add(table, pid=1, tid=1, start=t0 + start, end=t0 + end, event_id=event_id, **rest)

    add("info_node", hostname="node1")
    add("info_process", nid=1, pid=pid, command="/bin/app", environment=environment)
    add("info_thread", tid=pid + 1)
    for node, kind, name, product in AGENTS:
        add("info_agent", id=node, absolute_index=node, type=kind, name=name, product_name=product)
    add("info_kernel_symbol", id=8, display_name=KERNEL)
    for name, stack, start, end, arguments in CALLS:
        call = event("HIP_RUNTIME_API_EXT", stack)
        record("region", call, start, end, name_id=string(name))
        for key, value in arguments.items():
            add("arg", event_id=call, name=key, value=value)
    for operation, text, stack, start, end in MARKERS:
        marker = event("MARKER_CORE_RANGE_API", stack, message=text)
        if start == end:
            track = add("track", pid=1, tid=1, name_id=string("MARKER_CORE_RANGE_API"))
            add("sample", track_id=track, timestamp=t0 + start, event_id=marker)
        else:
            record("region", marker, start, end, name_id=string(operation))
    place = {"agent_id": 2, "queue_id": 1, "stream_id": 3}
    grid = {"grid_size_x": 64, "grid_size_y": 2, "grid_size_z": 1}
    record("kernel_dispatch", event("KERNEL_DISPATCH", 2), 700, 1701, kernel_id=8, **place, **grid)
    copy = {"name_id": string("MEMORY_COPY_HOST_TO_DEVICE"), "src_agent_id": 0, "dst_agent_id": 2}
    record("memory_copy", event("MEMORY_COPY", 1), 210, 511, size=4096, stream_id=3, **copy)
    scratch = {"type": "ALLOC", "level": "SCRATCH", "size": 512}
    record("memory_allocate", event("SCRATCH_MEMORY", 2), 410, 500, **scratch, **place)
    pages = {"start_address": 4096, "end_address": 12288, "src_agent_id": 0, "dst_agent_id": 2}
    paging = event("KFD_PAGE_MIGRATE", 0, kfd=[{"key": k, "value": str(pages[k])} for k in pages])
    record("region", paging, 800, 850, name_id=string("ROCPROFILER_KFD_PAGE_MIGRATE_PREFETCH"))
    add("pmc_event", event_id=paging, pmc_id=1, value=8192.0)

    with closing(sqlite3.connect(folder / "results.db")) as database, database:
        for table, rows in tables.items():
            columns = ", ".join(
                f"`{c}`" if c != "id" else "id INTEGER PRIMARY KEY" for c in rows[0]
            )
            database.execute(f"CREATE TABLE rocpd_{table}{suffix} ({columns})")
            marks = ", ".join(f":{column}" for column in rows[0])
            database.executemany(f"INSERT INTO rocpd_{table}{suffix} VALUES ({marks})", rows)
    return folder / "results.db"
