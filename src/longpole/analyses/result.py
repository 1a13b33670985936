"""What every analysis returns."""

import csv
import io
import json
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from longpole.analyses.layout import Block, Heading, Note, as_html, as_text
from longpole.model.problems import Problem

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

DEFAULT_ROWS = 20


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _csv_value(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(_json_value(value))
    # A spreadsheet would run such a name as a formula.
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


class Result:
    """A table of rows, with figures that sum it up.

    Each figure is an attribute and a key: `result.length_ns` or `result["length_ns"]`.
    """

    def __init__(
        self,
        figures: Mapping[str, Any],
        columns: Sequence[str],
        rows: list[dict[str, Any]],
        problems: Sequence[Problem],
        layout: Callable[[int], list[Block]],
        rows_key: str = "rows",
    ) -> None:
        self.rows = rows
        self.columns = list(columns)
        self.problems = [problem.to_dict() for problem in problems]
        self._figures = {**figures, rows_key: rows}
        self._layout = layout

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._figures:
            raise AttributeError(name)
        return self._figures[name]

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def to_dict(self) -> dict[str, Any]:
        return {**self._figures, "problems": self.problems}

    def to_list(self) -> list[dict[str, Any]]:
        return self.rows

    def to_json(self) -> str:
        return json.dumps(_json_value(self._document()), indent=1)

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(map(_csv_value, self.columns))
        writer.writerows([_csv_value(row.get(key)) for key in self.columns] for row in self.rows)
        return text.getvalue()

    def to_arrow(self) -> "pa.Table":
        import pyarrow as pa

        return pa.table({key: [row.get(key) for row in self.rows] for key in self.columns})

    def to_pandas(self) -> "pd.DataFrame":
        return self.to_arrow().to_pandas()

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.to_arrow())

    def to_text(self, rows: int = DEFAULT_ROWS, width: int = 100, bold: bool = False) -> str:
        """The answer for people, without its problems."""
        return as_text(self._layout(rows), width, bold)

    def _document(self) -> object:
        return self.to_dict()

    def _with_problems(self) -> list[Block]:
        notes = [Note(str(p["message"])) for p in self.problems]
        return [*self._layout(DEFAULT_ROWS), *[Heading("Problems")] * bool(notes), *notes]

    def __repr__(self) -> str:
        return as_text(self._with_problems(), 100)

    def _repr_html_(self) -> str:
        return as_html(self._with_problems())
