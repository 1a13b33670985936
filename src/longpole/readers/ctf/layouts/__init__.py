"""What events mean, one module a tracer's conventions."""

from pathlib import Path

from longpole.model.sink import Sink
from longpole.readers.ctf.classes import TraceClass
from longpole.readers.ctf.layouts.calls import Calls
from longpole.readers.ctf.layouts.kernel import Kernel
from longpole.readers.ctf.layouts.layout import Layout, event_names
from longpole.readers.ctf.layouts.own import Own
from longpole.readers.ctf.layouts.recorded import Recorded
from longpole.readers.ctf.layouts.rocm import Rocm, RocmIntervals
from longpole.readers.ctf.layouts.thapi import Thapi


def choose(trace: TraceClass, folder: Path, sink: Sink) -> Layout:
    names = event_names(trace)
    tracer = trace.env.get("tracer_name")
    layout: type[Layout] = Calls
    if "longpole_layout" in trace.env:
        layout = Recorded if "recorder" in trace.env else Own
    elif "rocprofiler_version" in trace.env:
        layout = Rocm
    elif tracer == "rocprof":
        layout = RocmIntervals
    elif trace.env.get("domain") == "kernel" or names & {"sched_switch", "sched:sched_switch"}:
        layout = Kernel
    elif any(name.endswith("_profiling:event_profiling") for name in names):
        layout = Thapi
    return layout(trace, folder, sink)
