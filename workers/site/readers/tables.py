"""Reads a table of subjects from text or from a workbook."""

import csv
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import IO

from computations.damage import reading, require_within
from workers.site.readers import workbook
from workers.site.readers.cells import Table
from workers.site.readers.delimited import MAX_BYTES, Row, find_delimiter, read_text, split_rows, usual_mark
from workers.site.readers.headers import count_footers, find_header, is_id, is_units

__all__ = ["Table", "read_table", "table_of"]

LARGE = 2**18
"""From this many bytes on, loading Arrow's parser pays."""
MAX_ROWS = 5_000_000


def read_table(
    path: Path, sheet: str | None = None, decimal: str | None = None, ids: Sequence[str] = (), whole: bool = False
) -> Table:
    """Columns named in `ids` keep their spelling, even where they look like measurements in a large table.

    With `whole`, no row is taken for a footer, and the last cells of a row may be left out.
    """
    table = _read(path, sheet, decimal, ids, whole)
    if path.suffix.lower() == ".tsv":
        table.sidecar = path.with_suffix(".json")
    return table


def _read(path: Path, sheet: str | None, decimal: str | None, ids: Sequence[str], whole: bool) -> Table:
    with reading(path, "a table"):
        if path.suffix.lower() in workbook.SUFFIXES:
            name, rows = workbook.read_sheet(path, sheet)
            return table_of(rows, f'{path} (sheet "{name}")' if name else str(path), ".", ".", whole)
        size, packed = path.stat().st_size, path.suffix.lower() == ".gz"
        if size > LARGE and not packed and not whole:
            with path.open("rb") as file:
                if table := _streamed(file, path, decimal, ids, only=size > MAX_BYTES // 4):
                    return table
        delimiter = find_delimiter(text := read_text(path))
        require_within(text.count(delimiter) // (4 if delimiter == " " else 1), workbook.MAX_CELLS, path, "cells")
        require_within(max(text.count("\n"), text.count("\r")), MAX_ROWS, path, "rows")
        streams = len(text) > LARGE and packed and not whole
        if streams and (table := _streamed(BytesIO(text.encode()), path, decimal, ids)):
            return table
        return table_of(list(split_rows(text, delimiter)), str(path), usual_mark(delimiter), decimal, whole)


def _streamed(file: IO[bytes], path: Path, decimal: str | None, ids: Sequence[str], only: bool = False) -> Table | None:
    """None leaves it to the general reader, which copes with more and says better what is wrong, in far more memory."""
    from workers.site.readers.large_tables import read_large

    try:
        return read_large(file, path, decimal, ids)
    except (ValueError, csv.Error):
        if only:
            raise
    return None


def table_of(rows: Sequence[Row], label: str, usual: str, decimal: str | None, whole: bool) -> Table:
    if len(rows) < 2:
        raise ValueError("it has no rows below its header")
    if all(len(cells) == 1 for _, cells in rows) and is_id(rows[0][1][0], [cells[0] for _, cells in rows[1:]]):
        rows = [(0, ["subject"]), *rows]  # A bare list of ids.
    top = find_header(rows)
    header = rows[top][1]
    body = [row for row in rows[top + 1 :] if row[1] != header]
    if len(body) > 1 and is_units(body[0][1], body[1][1]):
        del body[0]
    if whole:
        body = [(line, cells + [""] * (len(header) - len(cells))) for line, cells in body]
    else:
        del body[len(body) - count_footers([cells for _, cells in body]) :]
    if not body:
        raise ValueError("it has no rows below its header")
    if all(len(cells) == len(header) + 1 for _, cells in body) and all(cells[-1] for _, cells in body[:1]):
        header = ["", *header]  # R leaves out the name of the column that holds its row names.
    width = max(index + 1 for index, name in enumerate(header) if name)
    for line, cells in body:
        if len(cells) < width or any(cells[len(header) :]):
            raise ValueError(f"row {line} has {len(cells)} cells, but the header has {len(header)}")
    columns = list(zip(*(cells[:width] for _, cells in body), strict=True))
    return Table(label, header[:width], columns, [line for line, _ in body], usual, decimal)
