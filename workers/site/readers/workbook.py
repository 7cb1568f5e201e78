"""One sheet of an Excel workbook, as rows of text."""

import itertools
import re
import zipfile
from pathlib import Path
from typing import Any

from computations.damage import require_within
from computations.errors import BadInput
from workers.site.readers.delimited import Row

SUFFIXES = (".xlsx", ".xlsm", ".xls")
MAX_BYTES = 2**28
MAX_CELLS = 20_000_000
# Each starts with a plain letter, which makes the search quick, and looks ahead only so far, which keeps it linear.
_FILLED = rb"""r\s*=\s*["']%s["'](?![^>]{0,80}/>)"""
_COLUMN, _ROW = re.compile(_FILLED % rb"([A-Za-z]+)\d+"), re.compile(_FILLED % rb"[A-Za-z]+(\d+)")
_ANY_ROW = re.compile(rb"""r(?<=\sr)\s*=\s*["'][A-Za-z]*(\d+)""")
_BARE_CELL = re.compile(rb"c(?! r=)\b(?<=[<:]c)(?![^>]{0,200}\sr=)")


def read_sheet(path: Path, sheet: str | None) -> tuple[str, list[Row]]:
    """The sheet of that name, or else the first that holds a table; with its name if there are several."""
    from python_calamine import CalamineWorkbook

    require_within(path.stat().st_size, MAX_BYTES, path, "bytes")
    if zipfile.is_zipfile(path):
        _require_modest(path)
    with CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if sheet is None or name.strip().casefold() == sheet.casefold()]
        if not names:
            raise BadInput(f'{path} has no sheet "{sheet}"; it has {", ".join(book.sheet_names)}', code="missing-file")
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        first = next(sheets)
        chosen = next((one for one in itertools.chain([first], sheets) if one.height > 2 and one.width > 1), first)
        require_within(chosen.total_height * chosen.total_width, MAX_CELLS, path, "cells")
        rows = enumerate((list(map(as_text, row)) for row in chosen.to_python(skip_empty_area=False)), 1)
        return chosen.name * (len(book.sheet_names) > 1), [(number, row) for number, row in rows if any(row)]


def _require_modest(path: Path) -> None:
    """The library holds a sheet as one dense block, which two cells far apart can make vast."""
    with zipfile.ZipFile(path) as archive:
        require_within(sum(part.file_size for part in archive.infolist()), MAX_BYTES, path, "bytes when unpacked")
        for name in archive.namelist():
            content = archive.read(name)
            # Writers may leave out the references, and a row's cells then follow each other.
            unreferenced = (
                max(len(_BARE_CELL.findall(row)) for row in content.split(b"row>")) if _BARE_CELL.search(content) else 0
            )
            row_numbers = _ANY_ROW if unreferenced else _ROW
            start = width = height = 0
            while start < len(content):  # Piece by piece, so that a vast sheet is refused at its first far cell.
                stop = max(content.find(b"<", start + 2**20), 0) or len(content)
                columns, rows = (set(one.findall(content, start, stop)) for one in (_COLUMN, row_numbers))
                start, width, height = stop, max([width, *map(_number_of, columns)]), max([height, *map(int, rows)])
                require_within(height * (width + unreferenced), MAX_CELLS, path, "cells")


def _number_of(letters: bytes) -> int:
    return sum((letter - 64) * int(26**power) for power, letter in enumerate(reversed(letters.upper()[:8])))


def as_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell).strip()
