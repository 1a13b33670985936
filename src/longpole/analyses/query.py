"""The result of an SQL query."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from longpole.analyses.layout import Block, Field, Table
from longpole.analyses.result import Result
from longpole.model.errors import LongpoleError
from longpole.model.problems import Problem

if TYPE_CHECKING:
    import pyarrow as pa


def _distinct(names: Sequence[str]) -> list[str]:
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct


def _plain(table: "pa.Table") -> list[dict[str, Any]]:
    try:
        return list(table.to_pylist())
    except (OverflowError, ValueError) as error:
        cause = f"gives a value that Python cannot hold ({error})"
        raise LongpoleError("the query", cause, "Cast it to VARCHAR") from error


class QueryResult(Result):
    """Stays in Arrow until its rows are asked for, since there may be very many."""

    def __init__(self, table: "pa.Table", problems: Sequence[Problem]) -> None:
        self._table = table.rename_columns(_distinct(table.column_names))
        super().__init__({}, self._table.column_names, [], problems, self._show)
        del self.rows

    @cached_property
    def rows(self) -> list[dict[str, Any]]:  # type: ignore[override]
        return _plain(self._table)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"rows": self.rows}

    def to_arrow(self) -> "pa.Table":
        return self._table

    def _document(self) -> object:
        return self.rows

    def _show(self, most: int) -> list[Block]:
        rows = _plain(self._table.slice(0, most))
        fields = [
            Field(key, key, None if any(isinstance(r[key], str) for r in rows) else str)
            for key in self.columns
        ]
        return [Table(fields, rows, len(self._table) - len(rows))]
