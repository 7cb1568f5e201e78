"""One subject's time series: a row for each time point, and a column for each region."""

import itertools
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from computations.arrays import Array
from computations.damage import reading, require_within
from computations.errors import BadInput
from workers.site.readers.delimited import Row, find_delimiter, read_text, split_rows, usual_mark
from workers.site.readers.headers import find_header, is_units
from workers.site.readers.numerals import ALWAYS_MISSING, is_numeral
from workers.site.readers.tables import Table

MAX_BYTES = 2**28
_HEAD = 16
"""The rows in which the separator and the header are sought."""
_COMMENT = re.compile(r"\s*#(?!N/A\b|NV\b|[A-Z/0]+[!?])")
"""A spreadsheet's error, such as #DIV/0!, starts no comment: its time point would be lost."""
_NOT_REGIONS = ("", "time", "t", "tr", "timepoint", "volume", "frame", "index", "file", "sub-brick")


def read_series(path: Path, decimal: str | None = None) -> tuple[list[str], Array]:
    """The names of the regions, and their values.

    Unnamed regions are `column 1 of 200` and so on, so that they meet only those of an atlas of the same size.
    """
    with reading(path, "a time series"):
        names, values = ([], _read_array(path)) if path.suffix.lower() == ".npy" else _read_text(path, decimal)
    width = values.shape[1]
    if not names or names == [str(column) for column in range(width)]:
        names = [f"column {column + 1} of {width}" for column in range(width)]
    if len(set(names)) < width:
        raise BadInput(f"{path} has two regions of the same name", code="ambiguous")
    return names, values


def _read_array(path: Path) -> Array:
    require_within(path.stat().st_size, MAX_BYTES, path, "bytes")
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim != 2 or array.dtype.kind not in "iuf" or not array.size:
        raise ValueError(f"it holds {array.dtype} of the shape {array.shape}, not time points × regions")
    return np.array(array, float)


def _read_text(path: Path, decimal: str | None) -> tuple[list[str], Array]:
    lines = read_text(path, MAX_BYTES).splitlines()
    kept_lines = ["" if _COMMENT.match(line) else line for line in lines]
    delimiter = find_delimiter("\n".join(itertools.islice(filter(str.strip, kept_lines), _HEAD)))
    below = split_rows("\n".join(kept_lines), delimiter)
    rows = list(itertools.islice(below, _HEAD))
    if len(rows) < 2:
        raise ValueError("it has fewer than two time points")
    del rows[: find_header(rows)]
    if _is_header(rows):
        names = rows.pop(0)[1]
        if len(rows) > 1 and is_units(rows[0][1], rows[1][1]):
            del rows[0]
    else:
        # AFNI and C-PAC put the names in the last comment before the values.
        above = (line for line in reversed(lines[: rows[0][0] - 1]) if _COMMENT.match(line))
        names = next(split_rows(next(above, "").replace("#", ""), delimiter), (0, []))[1]
        names = names if len(names) == len(rows[0][1]) else []
    width = len(names or rows[0][1])
    labels = names or [str(column + 1) for column in range(width)]
    kept = [column for column, name in enumerate(labels) if name.casefold() not in _NOT_REGIONS]
    plain = _plain(kept_lines[rows[0][0] - 1 :], delimiter) if (decimal or usual_mark(delimiter)) == "." else None
    if plain is not None and plain.shape[1] == width:
        values = plain[:, kept]
    else:
        table = _table([*rows, *below], labels, str(path), delimiter, decimal)
        values = table.numbers(kept := [column for column in kept if any(table.cells(column))])
    if not kept:
        raise ValueError("it has no column of values")
    return [names[column] for column in kept if names], np.ascontiguousarray(values)


def _plain(lines: list[str], delimiter: str) -> Array | None:
    """What programs write: nothing but numbers with decimal points."""
    with suppress(ValueError):
        values = np.loadtxt(map(str.rstrip, lines), delimiter=delimiter.strip(" ") or None, comments=None, ndmin=2)
        return None if np.isinf(values).any() else values
    return None


def _table(rows: list[Row], labels: list[str], label: str, delimiter: str, decimal: str | None) -> Table:
    for line, cells in rows:
        if len(cells) < len(labels) or any(cells[len(labels) :]):
            raise ValueError(f"row {line} has {len(cells)} cells, but the first has {len(labels)}")
    columns = list(zip(*(cells for _, cells in rows), strict=False))[: len(labels)]
    return Table(label, labels, columns, [line for line, _ in rows], usual_mark(delimiter), decimal)


def _is_header(rows: list[Row]) -> bool:
    """Words, or an atlas's labels: whole numbers that rise, above values that are not whole."""
    first = [cell for cell in rows[0][1] if cell.casefold() not in ALWAYS_MISSING]
    if 2 * sum(map(is_numeral, first)) < len(first) or (first and first[0].casefold() in _NOT_REGIONS):
        return True
    rising = all(map(str.isdecimal, first)) and all(int(a) < int(b) for a, b in itertools.pairwise(first))
    return rising and len(first) > 1 and not all(cell.lstrip("-").isdecimal() for cell in rows[1][1] if cell)
