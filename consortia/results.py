"""Reading a finished run's files: summaries, and tables that are sorted, searched and paged."""

import csv
import itertools
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

from django.http import Http404

from computations.errors import BadInput
from computations.result_files import read_summary
from consortia.exchange.store import store
from consortia.models import Run


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    numeric: list[bool]
    cells: list[list[str]]
    count: int
    """Of all rows that match."""

    @property
    def typed(self) -> list[list[Any]]:
        """Numbers as numbers. JSON has no infinity, so that stays text."""

        def value(cell: str, numeric: bool) -> Any:
            return (float(cell) if math.isfinite(float(cell)) else cell) if cell and numeric else cell or None

        return [list(map(value, row, self.numeric)) for row in self.cells]


def folder(run: Run) -> Path:
    if not run.result:
        raise Http404
    return store().local(run.result)


def files(run: Run) -> dict[str, Path]:
    """Addresses are looked up in this listing, and never joined to a path."""
    root = folder(run)
    return {path.relative_to(root).as_posix(): path for path in sorted(root.rglob("*")) if path.is_file()}


def file(run: Run, name: str) -> Path:
    if (path := files(run).get(name)) is None:
        raise Http404
    return path


def summaries(run: Run) -> dict[str, dict[str, Any]]:
    return {step: read_summary(folder(run) / step) for step in run.steps}


@lru_cache(maxsize=8)
def _table(path: Path) -> tuple[list[str], Any, list[Any]]:
    """The header, the cells as text, and each column as numbers or None. Result files never change."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    with path.open(newline="", encoding="utf-8") as text:
        header = next(csv.reader(text), [])
    names = [str(position) for position in range(len(header))]
    cells = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=names),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )[1:].combine_chunks()

    def as_numbers(column: Any) -> Any:
        try:
            numbers = pc.if_else(pc.equal(column, ""), None, column).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        return numbers if numbers.null_count < len(numbers) else None

    return header, cells, [as_numbers(column) for column in cells.columns]


@lru_cache(maxsize=32)
def _order(path: Path, search: str, sort: str) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    header, cells, numbers = _table(path)
    order = pa.arange(0, len(cells))
    if sort:
        descending = sort not in header
        if (name := sort.removeprefix("-") if descending else sort) not in header:
            raise BadInput(f'The table has no column "{name}".')
        position = header.index(name)
        key = cells.column(position) if numbers[position] is None else numbers[position]
        order = pc.array_sort_indices(key.combine_chunks(), "descending" if descending else "ascending")
    texts = [column for column, parsed in zip(cells.columns, numbers, strict=True) if parsed is None] or cells.columns
    for word in search.split()[:10]:
        found = reduce(pc.or_, (pc.match_substring(column, word, ignore_case=True) for column in texts))
        order = order.filter(found.take(order))
    return order


def rows(run: Run, name: str, search: str, sort: str, start: int, size: int) -> Rows:
    """`sort` names a column, after a minus sign for descending order. Empty cells come last either way."""
    if (path := file(run, name)).suffix != ".csv":
        raise Http404
    header, cells, numbers = _table(path)
    order = _order(path, search, sort)
    shown = zip(*(column.to_pylist() for column in cells.take(order[start : start + size]).columns), strict=True)
    return Rows(header, [parsed is not None for parsed in numbers], list(map(list, shown)), len(order))


@contextmanager
def comparison(first: Run, second: Run) -> Iterator[list[Path]]:
    """A result folder for each step that two runs share, for as long as the block lasts."""
    from computations.comparison.runs import write_comparison

    folders = [{step: folder(run) / step for step in run.steps} for run in (first, second)]
    with tempfile.TemporaryDirectory() as out:
        yield write_comparison(folders[0], folders[1], Path(out))


def summary_with_rows(step: Path) -> dict[str, Any]:
    summary = read_summary(step)
    for table in summary["tables"]:
        with (step / table["file"]).open(newline="", encoding="utf-8") as text:
            table["cells"] = list(itertools.islice(csv.reader(text), 1001))
    return summary
