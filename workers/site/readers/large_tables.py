"""Large tables, streamed. They answer as small ones do.

The columns that start with plain numbers go to Arrow as one long column, since it pays for each column
that it parses, and come back as a matrix. The others stay text.
"""

import csv
import itertools
import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from computations.arrays import Array
from computations.damage import require_within
from workers.site.readers.delimited import HEAD, decode, find_delimiter, first_lines, split_rows, usual_mark
from workers.site.readers.headers import count_footers, find_header, is_units
from workers.site.readers.matrix_tables import MatrixTable
from workers.site.readers.tables import MAX_ROWS, Table

MAX_BYTES = 8 * 2**30
MAX_CELLS = 10**9
MAX_TEXT_CELLS = 5 * 10**7
MAX_LINE = 2**25
_BATCH = 2**17
_EMPTY = ("", "NA", "n/a", "N/A", "NaN", "nan")
_TEXT_COLUMNS = 8
"""The first columns stay text whatever they hold, since ids are usually among them."""


def read_large(path: Path, decimal: str | None) -> Table:
    """Raises ValueError for a table that is not regular, such as one whose rows differ in length."""
    require_within(path.stat().st_size, MAX_BYTES, path, "bytes")
    with path.open("rb") as file:
        encoding = (start := decode(b"".join(_opening(file)).rpartition(b"\n")[0])).encoding
    text = "".join(first_lines(str(start), HEAD))
    delimiter = find_delimiter(text)
    if len(rows := list(split_rows(text, delimiter))) < 3 or (delimiter == " " and "  " in text):
        raise ValueError("it does not start with a header and rows that one character separates")
    header_line, header = rows[top := find_header(rows)]
    sample = [cells for _, cells in rows[top + 1 :] if len(cells) == len(header) and cells != header]
    if len(sample) < 2:
        raise ValueError("its first rows do not fit its header")
    sample = sample[is_units(sample[0], sample[1]) :]
    head = Table(str(path), header, list(zip(*sample, strict=True)), range(len(sample)), usual_mark(delimiter), decimal)
    body = _Body(head, delimiter, _measurements(sample, head.mark))
    with path.open(encoding="utf-8-sig" if encoding in ("ascii", "utf_8") else encoding) as stream:
        return body.read(stream, header_line, int(1.1 * path.stat().st_size / len(text) * len(rows)))


def _opening(file: IO[bytes]) -> Iterator[bytes]:
    """Enough lines to see the header and some rows, but few of them where they are long."""
    size = longest = 0
    while size < max(2**17, 4 * longest) and size < 2 * MAX_LINE and (line := file.readline(MAX_LINE)):
        size, longest = size + len(line), max(longest, len(line))
        yield line


def _plain_lines(mark: str) -> re.Pattern[str]:
    """Numbers with no leading zeros, and with no more whole digits than a double keeps."""
    return re.compile(
        rf"(?:(?:-?(?:[1-9]\d{{0,11}}|0)(?:\{mark}\d*)?(?:[eE][+-]?\d\d?)?|{'|'.join(_EMPTY)})\n)*+", re.ASCII
    )


def _measurements(sample: list[list[str]], mark: str | None) -> list[int]:
    columns, plain = range(_TEXT_COLUMNS, len(sample[0]) if mark else 0), _plain_lines(mark or ".")
    if all(any(cells[_TEXT_COLUMNS:]) and plain.fullmatch("\n".join(cells[_TEXT_COLUMNS:]) + "\n") for cells in sample):
        return list(columns)
    return [c for c in columns if plain.fullmatch("".join(cells[c] + "\n" for cells in sample))]


class _Body:
    def __init__(self, head: Table, delimiter: str, numeric: list[int]) -> None:
        self._head, self._delimiter, self._numeric = head, delimiter, numeric
        self._text = sorted(set(range(len(head.columns))) - set(numeric))
        self._ends_in_numbers = bool(numeric) and numeric[0] == len(self._text)
        self._odd: dict[int, dict[int, str]] = defaultdict(dict)

    def read(self, stream: IO[str], header_line: int, expected_rows: int) -> Table:
        head = self._head
        lines: list[int] = []
        texts: list[list[str]] = []
        matrix = np.empty((min(expected_rows, MAX_CELLS // 4 // len(head.columns)), len(self._numeric)))
        parsing: deque[tuple[int, int, Future[Array]]] = deque()
        rows = self._rows(stream, header_line)
        with ThreadPoolExecutor(2) as pool:
            while (batch := list(itertools.islice(rows, max(1, _BATCH // len(head.columns))))) or parsing:
                if batch:
                    numbers, cells, measurements = zip(*batch, strict=True)
                    future = pool.submit(self._parsed, measurements, len(lines))
                    parsing.append((len(lines), len(lines) + len(batch), future))
                    lines += numbers
                    texts += cells
                    self._require_modest(len(lines))
                if len(parsing) > 3 or not batch:
                    start, stop, future = parsing.popleft()
                    if stop > len(matrix):
                        matrix.resize((stop + stop // 4, len(self._numeric)), refcheck=False)
                    matrix[start:stop] = future.result()
        count = len(lines) - count_footers(texts)
        if not count:
            raise ValueError("it has no rows below its header")
        by_column = dict(zip(self._text, zip(*texts[:count], strict=True), strict=True))
        columns = [by_column.get(column, ()) for column in range(len(head.columns))]
        table = MatrixTable(head.label, head.columns, columns, lines[:count], head.usual, head.decimal)
        table.notation, table.odd, table.slots = head.notation, self._odd, np.full(len(columns), -1)
        table.slots[self._numeric], table.matrix = range(len(self._numeric)), matrix[:count]
        return table

    def _require_modest(self, rows: int) -> None:
        require_within(rows * len(self._head.columns), MAX_CELLS, self._head.label, "cells or more")
        require_within(rows, MAX_ROWS, self._head.label, "rows or more")
        require_within(rows * len(self._text), MAX_TEXT_CELLS, self._head.label, "cells of text or more")

    def _rows(self, stream: IO[str], header_line: int) -> Iterator[tuple[int, list[str], str]]:
        """Each row's line, its cells of text, and its measurements, one to a line."""
        header, delimiter, first = self._head.columns, self._delimiter, True
        lines = iter(lambda: stream.readline(MAX_LINE), "")
        list(itertools.islice(csv.reader(lines, delimiter=delimiter), header_line))
        for number, line in enumerate(lines, header_line + 1):
            if self._ends_in_numbers and not first:
                *cells, rest = line.rstrip("\r\n").split(delimiter, len(self._text))
                if '"' in (before := line[: len(line) - len(rest) - 1]) and not before.count('"') % 2:
                    cells = next(csv.reader([delimiter.join(cells)], delimiter=delimiter, skipinitialspace=True))
                whole = len(cells) == len(self._text) and rest.count(delimiter) == len(self._numeric) - 1
                if whole and '"' not in rest and cells[0].strip() not in ("", header[0]):
                    yield number, [cell.strip() for cell in cells], rest.replace(delimiter, "\n")
                    continue
            require_within(number, MAX_ROWS, self._head.label, "rows or more")
            if line.isspace():
                continue
            # A row that goes on into the next line must close its quotes properly.
            source, strict = itertools.chain([line], lines), bool(line.count('"') % 2)
            cells = next(csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict))
            if not any(cells := list(map(str.strip, cells))) or cells == header:
                continue
            if len(cells) != len(header):
                if count_footers([header, cells]):
                    continue
                raise ValueError(f"row {number} has {len(cells)} cells, but the header has {len(header)}")
            if not (first and is_units(cells, [self._head.cells(c, 1)[0] for c in range(min(len(header), 100))])):
                measurements = "\n".join([cells[column].replace("\n", " ") for column in self._numeric])
                yield number, [cells[column] for column in self._text], measurements
            first = False

    def _parsed(self, rows: Sequence[str], first_row: int) -> Array:
        shape, mark = (len(rows), len(self._numeric)), self._head.mark or "."
        if not self._numeric:
            return np.empty(shape)
        text = "\n".join([*rows, ""])
        with suppress(pa.ArrowInvalid):
            column = pyarrow.csv.read_csv(
                pa.BufferReader(content := text.encode()),
                pyarrow.csv.ReadOptions(column_names=["value"], use_threads=False, block_size=len(content) + 1),
                pyarrow.csv.ParseOptions(delimiter="\x1f", quote_char=False, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types={"value": pa.float64()}, null_values=_EMPTY, decimal_point=mark
                ),
            ).column(0)
            values = _values(column.combine_chunks() if column.num_chunks > 1 else column.chunk(0))
            if not np.isinf(values).any():
                return values.reshape(shape)
        values, plain = np.full(math.prod(shape), np.nan), _plain_lines(mark)
        for index, cell in enumerate(map(str.strip, text.split("\n")[:-1])):
            if not plain.fullmatch(cell + "\n"):
                self._odd[self._numeric[index % shape[1]]][first_row + index // shape[1]] = cell
            elif cell not in _EMPTY:
                values[index] = float(cell.replace(mark, "."))
        return values.reshape(shape)


def _values(numbers: pa.Array) -> Array:
    """Through the buffers, since Arrow's own conversion imports pandas."""
    validity, data = numbers.buffers()
    values = np.frombuffer(data, float, len(numbers))
    if not numbers.null_count:
        return values
    return np.where(
        np.unpackbits(np.frombuffer(validity, np.uint8), count=len(values), bitorder="little"), values, np.nan
    )
