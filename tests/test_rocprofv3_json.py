import gzip
import json
from collections import Counter

import pytest
from rocprofv3_files import MIGRATION, SPANS, T0, json_entry, json_text, problems, spans, stats

from longpole.model.errors import LongpoleError
from longpole.model.names import demangled

ALL_SPANS = [*SPANS, MIGRATION]


def saved(folder, text):
    (folder / "results.json").write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / "results.json"


def test_a_real_trace_equals_plain_sums(samples):
    path = samples / "rocprofv3-json/tracelens-908/908_results.json.gz"
    [entry] = json.loads(gzip.decompress(path.read_bytes()))["rocprofiler-sdk-tool"]
    names = {s["kernel_id"]: s["formatted_kernel_name"] for s in entry["kernel_symbols"]}
    expected = Counter()
    for record in entry["buffer_records"]["kernel_dispatch"]:
        duration = record["end_timestamp"] - record["start_timestamp"]
        expected[demangled(names[record["dispatch_info"]["kernel_id"]])] += duration
    assert {row["full_name"]: row["total_ns"] for row in stats(path)["rows"]} == expected


@pytest.mark.parametrize(
    "text",
    [
        json_text(indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        json_text().encode("utf-16"),
        json_text(sort_keys=True),
        json.dumps({"rocprofiler-sdk-tool": json_entry()}),
        json_text().replace(str(T0 + 700), f'"{T0 + 700}"'),
    ],
    ids=["windows", "utf16", "sorted keys", "unwrapped entry", "quoted time"],
)
def test_resaved_files_read_alike(text, tmp_path):
    path = saved(tmp_path, text)
    assert spans(path) == ALL_SPANS
    assert problems(path) == {}


@pytest.mark.parametrize(
    ("damaged", "name", "code"),
    [(b'"st"ep"', 'st"ep', "repaired_json"), (b'"st\xe9p"', "st\ufffdp", "invalid_text")],
)
def test_invalid_text_is_mended(damaged, name, code, tmp_path):
    path = saved(tmp_path, json_text().encode().replace(b'"step"', damaged))
    assert spans(path) == [(name, *SPANS[0][1:]), *ALL_SPANS[1:]]
    assert problems(path) == {code: 1}


@pytest.mark.parametrize(("start", "name"), [(300, "hipLaunchKernel"), (500, "hipEventRecord")])
def test_a_ruined_record_costs_no_other(start, name, tmp_path):
    path = saved(tmp_path, json_text().replace(f'p": {T0 + start},', 'p": \0\0{{', 1))
    assert spans(path) == [span for span in ALL_SPANS if span[0] != name]
    assert problems(path)["unreadable_record"] == 1


def test_a_cut_file_gives_what_came_before(tmp_path):
    text = json_text()
    path = saved(tmp_path, text[: text.index(str(T0 + 300)) + 5])
    assert [span[1] for span in spans(path)] == ["api", "kernel"]
    assert problems(path)["cut_off"] == 1


def test_a_cut_before_any_record_is_not_an_empty_trace(tmp_path):
    with pytest.raises(LongpoleError, match="cut off"):
        stats(saved(tmp_path, json_text()[:300]))


def test_missing_tables_leave_times_whole(tmp_path):
    path = saved(tmp_path, json_text({"buffer_records": json_entry()["buffer_records"]}))
    assert [span[2:4] for span in spans(path)] == [span[2:4] for span in ALL_SPANS]
    assert problems(path)["missing_name"] == 10


def test_kfd_records_are_page_migrations(tmp_path):
    entry = json_entry()
    handles = {"start_address": 4096, "end_address": 8192, "src_agent": 902, "dst_agent": 900}
    record = {"operation": 0, "start_timestamp": T0 + 800, "end_timestamp": T0 + 850}
    record |= {key: {"handle": handle} for key, handle in handles.items()}
    entry["buffer_records"] = {"kfd_page_migrate": [record]}
    assert spans(saved(tmp_path, json_text(entry))) == [MIGRATION]


def test_no_records_is_an_empty_trace(tmp_path):
    path = saved(tmp_path, json_text(json_entry() | {"buffer_records": {"hip_api": []}}))
    assert stats(path)["totals"]["spans"] == 0
    assert problems(path) == {}
