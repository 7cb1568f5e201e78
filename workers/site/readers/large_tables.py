"""Large tables, streamed. They answer as small ones do.

The columns that start with plain numbers become a matrix. The others stay bytes until their text is asked for.
"""

import csv
import io
import itertools
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.damage import require_within
from workers.site.readers.delimited import HEAD, NOT_TEXT, decode, find_delimiter, first_lines, split_rows, usual_mark
from workers.site.readers.headers import count_footers, find_header, is_units
from workers.site.readers.matrix_tables import MatrixTable
from workers.site.readers.numerals import NO_VALUE
from workers.site.readers.spans import EMPTY, PLAIN, Spans, Texts
from workers.site.readers.tables import MAX_ROWS, Table, read_table

MAX_BYTES = 8 * 2**30
MAX_CELLS = 10**9
MAX_TEXT_CELLS = 5 * 10**7
MAX_LINE = 2**25
BLOCK = 2**20
_TEXT_COLUMNS = 8
"""The first columns keep their text whatever they hold, since ids are usually among them."""


def read_large(file: IO[bytes], path: Path, decimal: str | None, ids: Sequence[str]) -> Table:
    """Raises ValueError for a table that is not regular, such as one whose rows differ in length."""
    require_within(size := file.seek(0, io.SEEK_END), MAX_BYTES, path, "bytes")
    file.seek(0)
    start, encoding = decode(b"".join(_opening(file)).rpartition(b"\n")[0])
    file.seek(0)
    text = "".join(first_lines(start, HEAD))
    delimiter = find_delimiter(text)
    if len(rows := list(split_rows(text, delimiter))) < 3 or (delimiter == " " and "  " in text):
        raise ValueError("it does not start with a header and rows that one character separates")
    above, header = rows[top := find_header(rows)]
    fitting = [(line, cells) for line, cells in rows[top + 1 :] if len(cells) == len(header) and cells != header]
    if len(fitting) < 2:
        raise ValueError("its first rows do not fit its header")
    if is_units(fitting[0][1], fitting[1][1]) and fitting[0] == rows[top + 1]:
        above, _ = fitting.pop(0)
    sample = [cells for _, cells in fitting]
    head = Table(str(path), header, list(zip(*sample, strict=True)), range(len(sample)), usual_mark(delimiter), decimal)
    numeric = _measurements(sample, head.mark)
    numeric[[column for name in ids for column in head.named(name)]] = False
    body = _Body(head, delimiter, numeric, cache(partial(_require_few_lines, file, path)))
    with io.TextIOWrapper(file, "utf-8-sig" if encoding in ("ascii", "utf_8") else encoding, newline="\n") as stream:
        table = body.read(stream, above, int(1.1 * size / len(text) * len(rows)))
    table.with_text_of = partial(read_table, path, None, decimal)
    return table


def _opening(file: IO[bytes]) -> Iterator[bytes]:
    """Enough lines to see the header and some rows, but few of them where they are long."""
    size = longest = 0
    while size < max(2**17, 4 * longest) and size < 2 * MAX_LINE and (line := file.readline(MAX_LINE)):
        size, longest = size + len(line), max(longest, len(line))
        yield line


def _require_few_lines(file: IO[bytes], path: Path) -> None:
    position, lines = file.tell(), 0
    file.seek(0)
    for block in iter(partial(file.read, BLOCK), b""):
        require_within(lines := lines + block.count(b"\n"), MAX_ROWS, path, "rows or more")
    file.seek(position)


def _measurements(sample: list[list[str]], mark: str | None) -> Mask:
    numeric = np.zeros(len(sample[0]), bool)
    if mark:
        number = PLAIN.replace(r"\.", re.escape(mark))
        plain = re.compile(rf"(?:(?:{number}|{'|'.join(EMPTY)})\n)*+").fullmatch
        numeric[_TEXT_COLUMNS:] = all(
            any(cells[_TEXT_COLUMNS:]) and plain("\n".join(cells[_TEXT_COLUMNS:]) + "\n") for cells in sample
        )
        for column in np.flatnonzero(~numeric)[1:].tolist():
            cells = [cells[column] for cells in sample]
            numeric[column] = bool(plain("\n".join(cells) + "\n") and (column >= _TEXT_COLUMNS or any(cells)))
    return numeric


class _Streamed(MatrixTable):
    texts: Sequence[Texts]
    text_slots: dict[int, int]
    """By column, its place in each of `texts`."""
    decoded: dict[int, list[str]]
    with_text_of: Callable[[Sequence[str]], Table]
    """Reads the file again, and keeps the text of the columns named."""

    def labels(self, column: int) -> Sequence[str]:
        """A whole number has one spelling as a level, but the matrix has lost the last zeros of a fraction."""
        if column in self.text_slots or not (np.modf(self.matrix[:, self.slots[column]])[0] ** 2 > 0).any():
            return self.cells(column)
        again = self.with_text_of([self.columns[column]])
        written = dict(zip(again.lines, again.cells(column), strict=True))
        return [written.get(line, "") for line in self.lines]

    def cells(self, column: int, limit: int | None = None) -> Sequence[str]:
        if (slot := self.text_slots.get(column)) is None:
            return super().cells(column, limit)
        if column in self.decoded:
            return self.decoded[column][:limit]
        cells = itertools.chain.from_iterable(block.column(slot) for block in self.texts)
        found = list(itertools.islice(cells, min(len(self), limit or len(self))))
        return found if limit else self.decoded.setdefault(column, found)[:]


class _Body:
    def __init__(self, head: Table, delimiter: str, numeric: Mask, look_ahead: Callable[[], None]) -> None:
        """`look_ahead` refuses too many rows before they are gone through one by one."""
        self._look_ahead = look_ahead
        self._head, self._delimiter, self._numeric = head, delimiter, numeric
        self._text = np.flatnonzero(~numeric | (np.arange(len(numeric)) < _TEXT_COLUMNS))
        self._line = 0
        """The number of the last row that was read."""

    def read(self, stream: IO[str], above: int, expected_rows: int) -> _Streamed:
        head, width = self._head, int(self._numeric.sum())
        list(itertools.islice(csv.reader(_lines(stream), delimiter=self._delimiter), above))
        self._line, count, odd_cells = above, 0, 0
        lines: list[Integers] = []
        texts: list[Texts] = []
        odd: dict[int, dict[int, str]] = defaultdict(dict)
        matrix = np.empty((min(expected_rows, MAX_CELLS // 4 // len(head.columns)), width))
        parsing: deque[tuple[int, Future[tuple[Array, list[tuple[int, int, str]]]]]] = deque()
        blocks = self._blocks(stream)
        with ThreadPoolExecutor(2) as pool:
            while (block := next(blocks, None)) or parsing:
                if block:
                    if width:
                        parsing.append((count, pool.submit(block[1].numbers, self._numeric, head.mark or ".")))
                    lines.append(block[0])
                    texts.append(block[2])
                    self._require_modest(count := count + len(block[0]), odd_cells)
                if len(parsing) > 3 or not block:
                    start, future = parsing.popleft()
                    values, others = future.result()
                    if (stop := start + len(values)) > len(matrix):
                        matrix.resize((stop + stop // 4, width), refcheck=False)
                    matrix[start:stop], odd_cells = values, odd_cells + len(others)
                    for row, column, cell in others:
                        odd[column][start + row] = cell
        if not count:
            raise ValueError("it has no rows below its header")
        table = _Streamed(head.label, head.columns, (), np.concatenate(lines).tolist(), head.usual, head.decimal)
        table.texts, table.decoded = texts, {}
        table.text_slots = {column: slot for slot, column in enumerate(self._text.tolist())}
        table.lines = table.lines[: count - self._footers(table)]
        table.notation, table.odd, table.decoded = head.notation, odd, {}
        table.unsure = [column for column, cells in odd.items() if not NO_VALUE.issuperset(cells.values())]
        table.slots = np.where(self._numeric, self._numeric.cumsum() - 1, -1)
        table.matrix = matrix[: len(table)] if width else np.empty((len(table), 0))
        return table

    def _footers(self, table: _Streamed) -> int:
        first = [self._head.cells(column, 1)[0] for column in table.text_slots]
        if not count_footers([first, [table.texts[-1].last(slot) for slot in table.text_slots.values()]]):
            return 0
        return count_footers(list(zip(*map(table.cells, table.text_slots), strict=True)))

    def _require_modest(self, rows: int, odd_cells: int) -> None:
        label = self._head.label
        require_within(rows * len(self._head.columns), MAX_CELLS, label, "cells or more")
        require_within(rows * len(self._text) + odd_cells, MAX_TEXT_CELLS, label, "cells of text or more")

    def _blocks(self, stream: IO[str]) -> Iterator[tuple[Integers, Spans, Texts]]:
        """Some rows at a time, with their numbers."""
        header = self._head.columns
        while text := _require_text(stream.read(BLOCK) + next(_lines(stream), "")):
            filled = text.rstrip("\r\n") if text.endswith(("\n\n", "\n\r\n")) else text
            spans = Spans.of_lines((filled + "\n" * (filled[-1:] != "\n")).encode(), self._delimiter, len(header))
            if spans and {"", header[0]}.isdisjoint((texts := spans.texts(self._text)).first):
                yield self._line + 1 + np.arange(len(spans.starts)), spans, texts
                self._line += len(spans.starts) + max(text.count("\n", len(filled)) - 1, 0)
            elif rows := dict(self._untidy_rows(text, stream)):
                spans = Spans.of_rows(list(rows.values()))
                yield np.array(list(rows)), spans, spans.texts(self._text)
            require_within(self._line, MAX_ROWS, self._head.label, "rows or more")

    def _untidy_rows(self, text: str, stream: IO[str]) -> Iterator[tuple[int, list[str]]]:
        """The rows among empty lines, repeated headers and notes. The last may go on in `stream`."""
        self._look_ahead()
        header, lines = self._head.columns, io.StringIO(text, newline="")
        for line in lines:
            self._line += 1
            if line.isspace():
                continue
            # A row that goes on into the next line must close its quotes properly.
            source, strict = itertools.chain([line], lines, _lines(stream)), bool(line.count('"') % 2)
            cells = next(csv.reader(source, delimiter=self._delimiter, skipinitialspace=True, strict=strict))
            if not any(cells := list(map(str.strip, cells))) or cells == header:
                continue
            if len(cells) == len(header):
                yield self._line, cells
            elif not count_footers([header, cells]):
                raise ValueError(f"row {self._line} has {len(cells)} cells, but the header has {len(header)}")


def _lines(stream: IO[str]) -> Iterator[str]:
    while line := stream.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise ValueError(f"a row has over {MAX_LINE:,} characters, which is the limit")
        yield _require_text(line)


def _require_text(text: str) -> str:
    if "\0" in text:
        raise ValueError(NOT_TEXT)
    return text
