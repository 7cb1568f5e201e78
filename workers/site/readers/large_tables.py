"""Large, regular tables, parsed by Arrow. They answer exactly as small ones do."""

import io
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from computations.arrays import Array
from workers.site.readers.delimited import HEAD, split_rows
from workers.site.readers.headers import count_footers, find_header, is_units
from workers.site.readers.tables import MAX_COLUMNS, Table

_EMPTY = ["", "NA", "n/a", "N/A", "NaN", "nan"]


class _LargeTable(Table):
    _cells: Any

    def cells(self, column: int, limit: int | None = None) -> Sequence[str]:
        return [(cell or "").strip() for cell in self._cells[column][:limit].to_pylist()]

    def _plain(self, column: int) -> Array | None:
        cells = self._cells[column]
        if self._mark is None or (self._mark == "," and compute.any(compute.match_substring(cells, ".")).as_py()):
            return None
        try:
            numbers = (cells if self._mark == "." else compute.replace_substring(cells, ",", ".")).cast(pa.float64())
        except pa.ArrowInvalid:
            return super()._plain(column)
        values = _values(numbers.combine_chunks())
        return None if np.isinf(values).any() else values


def _values(numbers: Any) -> Array:
    """Through the buffers, since Arrow's own conversion imports pandas."""
    validity, data = numbers.buffers()
    part = slice(numbers.offset, numbers.offset + len(numbers))
    values = np.frombuffer(data, float, part.stop)[part].copy()
    if numbers.null_count:
        values[np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[part] == 0] = np.nan
    return values


def read_large(text: str, delimiter: str, label: str, usual: str, decimal: str | None) -> Table | None:
    """None for a table whose rows differ in length, which is left to the general reader and its messages."""
    lines = list(itertools.islice(io.StringIO(text[: 2**24], newline=""), HEAD))
    head = list(split_rows("".join(lines), delimiter))
    if len(head) < 2:
        return None
    line, header = head[find_header(head)]
    if len(header) > MAX_COLUMNS or any("\n" in cell for number, cells in head if number <= line for cell in cells):
        return None
    names = [str(column) for column in range(len(header))]
    try:
        table = csv.read_csv(
            pa.BufferReader(text.encode()),
            csv.ReadOptions(column_names=names, skip_rows=line, block_size=max(2**20, 1000 * len(lines[-1]))),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, newlines_in_values='"' in text),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=_EMPTY,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    rows = _subject_rows(table, header)
    if not rows:
        return None
    table = table[: len(rows)] if rows[-1] == len(rows) - 1 else table.take(rows)
    return _LargeTable(label, header, table.columns, [line + 1 + row for row in rows], usual, decimal)


def _subject_rows(table: Any, header: list[str]) -> list[int]:
    """All but empty rows, repeated headers and footers."""

    def cells(row: int) -> list[str]:
        return [(column[row].as_py() or "").strip() for column in table.columns]

    first = [(cell or "").strip() for cell in table.column(0).to_pylist()]
    doubtful = [row for row, cell in enumerate(first) if cell in ("", header[0])]
    idle = set()
    if doubtful:
        columns = [column.to_pylist() for column in table.take(doubtful).columns]
        for row, values in zip(doubtful, zip(*columns, strict=True), strict=True):
            if not any(trimmed := [(cell or "").strip() for cell in values]) or trimmed == header:
                idle.add(row)
    rows = [row for row in range(len(first)) if row not in idle]
    if len(rows) > 1 and is_units(cells(rows[0]), cells(rows[1])):
        del rows[0]
    return rows[: len(rows) - count_footers([cells(row) for row in rows[:1] + rows[1:][-8:]])]
