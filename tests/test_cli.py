"""The command line: exit codes, output forms, and names that must stay text."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
import threading

import kineto
import pytest
from support import run, tuples

import longpole
from longpole.cli import progress
from longpole.cli.main import main

COMMANDS = [
    ["stats"],
    ["stats", "--by", "track"],
    ["stats", "--by", "bottom-up"],
    ["path", "--within", "step:2", "--include-gpu"],
    ["path", "--slack"],
    ["whatif", "--scale", "first=0.5", "--scale", "sec*=2"],
    ["why", "--span", "second"],
    ["sql", "-q", "SELECT name, dur FROM spans ORDER BY id"],
    ["import", "-o", "store"],
]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kineto.write(tmp_path / "run.json", kineto.steps())
    return lambda *arguments: (main(arguments), *capsys.readouterr())


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_every_command_prints_a_table_json_and_csv(cli, tmp_path, command):
    def output(*form):
        code, out, _ = cli(
            *(word + "".join(form) * (word == "store") for word in command), "run.json", *form
        )
        assert code == 0
        return out

    document = json.loads(output("--json"))
    rows = document if command[0] == "sql" else document["rows"]
    cells = list(csv.DictReader(io.StringIO(output("--csv"))))
    assert len(cells) == len(rows) > 0
    for line, row in zip(cells, rows, strict=True):
        assert line == {key: "" if row[key] is None else str(row[key]) for key in line}
    assert next(iter(rows[0].values())) in output()


def test_the_report_prints_text_json_and_csv(cli):
    findings = json.loads(cli("report", "run.json", "--json")[1])["findings"]
    cells = csv.DictReader(io.StringIO(cli("report", "run.json", "--csv")[1]))
    assert [line["title"] for line in cells] == [finding["title"] for finding in findings]
    assert findings[0]["title"] in cli("report", "run.json")[1]


def test_only_tables_are_cut_short(cli):
    assert "and 4 more" in cli("stats", "run.json", "--top", "2")[1]
    assert len(json.loads(cli("stats", "run.json", "--top", "2", "--json")[1])["rows"]) == 6


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "COMMAND"),
        ("explode run.json", "explode"),
        ("stats", "TRACE"),
        ("stats run.json --json --csv", "--csv"),
        ("stats run.json --by colour", "colour"),
        ("stats run.json --top 0", "--top"),
        ("stats absent.json", "absent.json: does not exist"),
        ("stats notes.txt", "notes.txt: is not a trace"),
        ("stats settings.json", "settings.json: is not a trace"),
        ("stats empty.json", "empty.json: is empty"),
        ("stats folder", "folder: holds no trace"),
        ("stats run.json notes.txt", "notes.txt"),
        ("stats pipe", "pipe: is not a regular file"),
        ("stats " + "x" * 300, "too long"),
        ("path run.json --within stp", "Try 'step'"),
        ("path run.json --within step:4", "1 to 3"),
        ("whatif run.json", "--scale"),
        ("whatif run.json --scale first", "NAME=FACTOR"),
        ("whatif run.json --scale first=0,5", "NAME=FACTOR"),
        ("whatif run.json --scale first=-1", "factor"),
        ("whatif run.json --scale first=nan", "factor"),
        ("whatif run.json --scale *gemm*=2", "*gemm*"),
        ("whatif run.json --scale first=2 --untraced soon", "not a time"),
        ("why run.json", "--span"),
        ("sql run.json -q SELEC", "SELEC"),
        ("sql run.json -q FROM\tnothing", "spans"),
        ("sql run.json -q SELECT\tname::INT\tFROM\tspans", "convert"),
        ("sql run.json -q SELECT\t'\udcff'", "query"),
        ("import run.json -o notes.txt", "notes.txt: exists already"),
        ("import run.json -o notes.txt/store", "cannot be written"),
    ],
    ids=lambda text: ascii(text[:50]),
)
def test_bad_usage_or_input_exits_with_2_and_one_message(cli, tmp_path, line, said):
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "settings.json").write_text('{"name": "not a trace"}')
    (tmp_path / "empty.json").touch()
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    code, out, err = cli(*filter(None, line.split(" ")))
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert said in err


def test_problems_go_to_standard_error(cli, tmp_path):
    (tmp_path / "cut.json").write_bytes(kineto.text(kineto.steps())[:-50])
    code, out, err = cli("stats", "cut.json", "--json")
    assert (code, json.loads(out)["problems"][0]["code"]) == (0, "cut_off")
    assert "warning" in err
    assert "cut.json" in err


HOSTILE = [
    "\x1b[2J\x1b]0;title\x07\x9b1m",
    "two\nlines\r\u202e",
    "<script>alert(1)</script>",
    "=1+1",
    "'); DROP VIEW spans; --",
    'a,"b" {0} %s [bold]',
]


@pytest.fixture
def hostile(tmp_path):
    records = [kineto.span(name, 10 * n, 10) for n, name in enumerate(HOSTILE)]
    label = {"ph": "M", "name": "thread_name", "pid": 100, "tid": 100, "args": {"name": HOSTILE[0]}}
    path = tmp_path / "it's [a] *\x1b[2J<script>\udcff.json"
    path.write_bytes(kineto.text([*records, label])[:-1])
    return path


@pytest.mark.parametrize(
    "command",
    [["stats"], ["stats", "--by", "track"], ["stats", "--by", "top-down"],
     ["report"], ["path", "--within", "*"],
     ["whatif", "--scale", f"{HOSTILE[0]}=2"], ["why", "--span", HOSTILE[0]],
     ["why", "--span", HOSTILE[0] + "!"], ["sql", "-q", "FROM spans, tracks"]],
    ids=lambda command: command[0],
)  # fmt: skip
def test_a_terminal_gets_no_control_characters(cli, hostile, command):
    _, out, err = cli(*command, str(hostile))
    assert "\\x1b" in out + err
    assert (out + err).replace("\n", "").isprintable()


def test_hostile_names_stay_text_in_json_sql_csv_and_html(hostile):
    trace = longpole.load(hostile)
    assert tuples(trace, "SELECT name FROM spans ORDER BY start") == [(name,) for name in HOSTILE]
    assert {row["name"] for row in json.loads(trace.stats().to_json())["rows"]} == set(HOSTILE)
    cells = {row["name"] for row in csv.DictReader(io.StringIO(trace.stats().to_csv(), ""))}
    assert cells == set(HOSTILE) - {"=1+1"} | {"'=1+1"}
    for result in (trace.stats(), trace.why(HOSTILE[2]), trace.sql('SELECT 1 AS "<script>"')):
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script" not in result._repr_html_()


def test_a_terminal_that_knows_only_ascii_gets_an_answer(tmp_path):
    trace = kineto.write(tmp_path / "run.json", [kineto.span("größe", 0, 5)])
    done = run("stats", trace, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "gr\\xf6" in done.stdout


def test_csv_is_utf8_in_any_locale(tmp_path):
    trace = kineto.write(tmp_path / "run.json", [kineto.span("größe", 0, 5)])
    done = run("path", trace, "--csv", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "größe,range" in done.stdout


def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    trace = kineto.write(tmp_path / "run.json", kineto.steps())
    command = [sys.executable, "-m", "longpole", "stats", trace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_stops_a_long_query(cli):
    assert cli("sql", "run.json", "-q", "SELECT 1")[0] == 0
    endless = "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"
    # A shell's background jobs ignore the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        code, out, err = cli("sql", "run.json", "-q", endless)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert (code, out, err.count("\n")) == (130, "", 1)


def test_progress_shows_on_a_terminal_and_nowhere_else(cli, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_S", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert cli("import", "run.json", "-o", "piped")[2] == "Wrote the store piped\n"
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        code, out, _ = cli("path", "run.json", "--json")
        stderr.flush()
        shown = os.read(screen, 1 << 16)
    os.close(screen)
    assert (code, json.loads(out)["length_ns"]) == (0, 3_000_000)
    assert b"Reading" in shown
