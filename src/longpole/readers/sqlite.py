"""Reads an input that is an SQLite database into Arrow, without writing to it or beside it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from longpole.model.sink import Sink
from longpole.readers.inputs import InputFile

MAGIC = b"SQLite format 3\0"
_PAGE_ROWS = 1 << 16


class DatabaseError(Exception):
    """SQLite could not answer: the file is damaged, or lacks what the query names."""


def quoted(identifier: str) -> str:
    return "`" + identifier.replace("`", "``") + "`"


def to_rows(table: pa.Table) -> list[tuple[Any, ...]]:
    """For small tables. Text is decoded whether it is valid or not."""
    columns = [c.cast(pa.binary()) if pa.types.is_string(c.type) else c for c in table.columns]
    return [
        tuple(cell.decode(errors="replace") if type(cell) is bytes else cell for cell in row)
        for row in zip(*(column.to_pylist() for column in columns), strict=True)
    ]


class Database:
    def __init__(self, connection: Any, is_cut_off: bool) -> None:
        self.is_cut_off = is_cut_off
        self._connection = connection

    def table(self, query: str) -> pa.Table:
        """The driver takes a column's type from its first rows, so queries should cast."""
        from adbc_driver_manager import AdbcStatement, Error

        try:
            with AdbcStatement(self._connection) as statement:
                statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_PAGE_ROWS)})
                statement.set_sql_query(query)
                stream, _ = statement.execute_query()
                return pa.RecordBatchReader.from_stream(stream).read_all()
        except (Error, OSError, pa.ArrowException, UnicodeError) as error:
            raise DatabaseError(str(error).splitlines()[0]) from error

    def pages(self, columns: str, tables: str, after: int) -> Iterator[pa.Table]:
        """The rows of table `r` after a `position`. Gives those before any damage, then raises."""
        last, size = after, _PAGE_ROWS
        while True:
            try:
                page = self.table(
                    f"SELECT r.rowid AS position, {columns} FROM {tables}"
                    f" WHERE r.rowid > {last} ORDER BY r.rowid LIMIT {size}"
                )
            except DatabaseError:
                if size == 1:
                    raise
                size //= 4
                continue
            if page.num_rows == 0:
                return
            position = page.column("position")[-1].as_py()
            if position <= last:
                raise DatabaseError("rows are out of order")
            last = position
            yield page


def _is_cut_off(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(32)
    page_bytes = int.from_bytes(header[16:18])
    pages = int.from_bytes(header[28:32])
    return path.stat().st_size < pages * (1 << 16 if page_bytes == 1 else page_bytes)


def _openable(file: InputFile, sink: Sink) -> tuple[Path, str]:
    """The path and URI of the input, or of a copy if it is compressed or has a log to replay."""
    real = file.path.resolve()
    logs = {end: log for end in ("-wal", "-journal") if (log := Path(f"{real}{end}")).is_file()}
    with real.open("rb") as raw:
        if raw.read(len(MAGIC)) == MAGIC and not any(log.stat().st_size for log in logs.values()):
            sink.advance(file.size)
            return real, f"{real.as_uri()}?mode=ro&immutable=1"
    copy = (sink.scratch / "input.db").resolve()
    with copy.open("wb") as out:
        out.writelines(file.blocks(sink))
    for end, log in logs.items():
        shutil.copyfile(log, f"{copy}{end}")
    return copy, copy.as_uri()


@contextmanager
def open_database(file: InputFile, sink: Sink) -> Iterator[Database]:
    import adbc_driver_sqlite
    from adbc_driver_manager import AdbcConnection, Error

    path, uri = _openable(file, sink)
    try:
        with (
            adbc_driver_sqlite.connect(uri) as handle,
            AdbcConnection(handle) as connection,
        ):
            database = Database(connection, _is_cut_off(path))
            # Without this, SQLite refuses a file that is shorter than its header says.
            database.table("PRAGMA writable_schema = ON")
            yield database
    except Error as error:
        raise DatabaseError(str(error).splitlines()[0]) from error
