"""How a result is shown to people: headings, notes and tables, as text or as HTML.

Names from a trace stay text in both.
"""

import html
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

_NARROWEST_NAME = 16
_CELL_STYLE = "padding:0.1em 0.6em;white-space:pre-wrap"
_BEFORE_UNIT = re.compile(r"(?<=\d) (?=%|(?:[nµm]?s|[kMGT]?B)\b)")
_GLUE = "\0"  # no line breaks at it, and printable text never holds it


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Note:
    text: str
    lead: str = ""  # stands before the first line; later lines are indented by its length


@dataclass(frozen=True)
class Field:
    title: str
    key: str
    show: Callable[[Any], str] | None = None  # given for numbers, which are set flush right


@dataclass(frozen=True)
class Table:
    fields: Sequence[Field]
    rows: Sequence[Mapping[str, Any]]
    left_out: int = 0
    titled: bool = True

    def cells(self) -> list[list[str]]:
        def cell(field: Field, value: object) -> str:
            return "" if value is None else printable((field.show or str)(value))

        body = [[cell(field, row.get(field.key)) for field in self.fields] for row in self.rows]
        return [[printable(field.title) for field in self.fields], *body] if self.titled else body


Block: TypeAlias = Heading | Note | Table


def top(fields: Sequence[Field], rows: Sequence[Mapping[str, Any]], most: int) -> Table:
    return Table(fields, rows[:most], max(len(rows) - most, 0))


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def clipped(text: str, width: int) -> str:
    """Keeps both ends, since kernel names often differ only at the back."""
    if len(text) <= width:
        return text
    back = (width - 1) // 3
    return f"{text[: width - 1 - back]}…{text[len(text) - back :]}"


def quoted(name: str) -> str:
    return f"`{clipped(name, 64)}`"


def _table_lines(table: Table, width: int) -> list[str]:
    cells = table.cells()
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    texts = [index for index, field in enumerate(table.fields) if field.show is None]
    while cells and texts and (excess := sum(widths) + 2 * len(widths) - width) > 0:
        widest = max(texts, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_NAME:
            break
        widths[widest] = max(widths[widest] - excess, widths[widest] // 2, _NARROWEST_NAME)
    lines = [
        "".join(
            "  " + (cell.rjust(size) if field.show else clipped(cell, size).ljust(size))
            for field, cell, size in zip(table.fields, row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]
    return lines + [f"  … and {table.left_out:,} more"] * (table.left_out > 0)


def as_text(blocks: Sequence[Block], width: int, bold: bool = False) -> str:
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Table):
            lines += _table_lines(block, width)
        elif isinstance(block, Heading):
            wrapped = textwrap.wrap(printable(block.text), width)
            lines += [""] * bool(lines) + [f"\x1b[1m{w}\x1b[0m" if bold else w for w in wrapped]
        else:
            lead = f"  {block.lead}"
            wrapped = textwrap.wrap(
                _BEFORE_UNIT.sub(_GLUE, printable(block.text)),
                width,
                initial_indent=lead,
                subsequent_indent=" " * len(lead),
                break_on_hyphens=False,
            )
            lines += [line.replace(_GLUE, " ") for line in wrapped]
    return "\n".join(lines)


def _table_html(table: Table) -> str:
    rows = []
    for index, row in enumerate(table.cells()):
        tag = "th" if table.titled and index == 0 else "td"
        cells = (
            f'<{tag} style="{_CELL_STYLE};text-align:{"right" if field.show else "left"}">'
            f"{html.escape(cell)}</{tag}>"
            for field, cell in zip(table.fields, row, strict=True)
        )
        rows.append(f"<tr>{''.join(cells)}</tr>")
    more = f"<p>… and {table.left_out:,} more</p>" if table.left_out else ""
    return f"<table>{''.join(rows)}</table>{more}"


def as_html(blocks: Sequence[Block]) -> str:
    def render(block: Block) -> str:
        if isinstance(block, Table):
            return _table_html(block)
        if isinstance(block, Heading):
            return f"<h4>{html.escape(printable(block.text))}</h4>"
        indent = (len(block.lead) - len(block.lead.lstrip())) / 2
        text = html.escape(block.lead.lstrip() + printable(block.text))
        return f'<p style="margin:0.2em 0 0.2em {indent}em">{text}</p>'

    # These classes keep a notebook from reading a name with dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(render, blocks))}</div>'
