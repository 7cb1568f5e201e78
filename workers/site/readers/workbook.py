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
_FILLED = rb"""<(?:\w+:)?c [^>]*?\br=["']%s["'][^>]*(?<!/)>"""
_COLUMN, _ROW = re.compile(_FILLED % rb"([A-Z]+)\d+"), re.compile(_FILLED % rb"[A-Z]+(\d+)")
_ANY_ROW = re.compile(rb"""\br=["'][A-Z]*(\d+)""")
_BARE_CELL = re.compile(rb"<(?:\w+:)?c\b(?![^>]*\br=)")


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
        rows = enumerate(([as_text(cell) for cell in row] for row in chosen.to_python(skip_empty_area=False)), 1)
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
            letters = max(set(_COLUMN.findall(content)), key=lambda found: (len(found), found), default=b"")
            width = unreferenced + sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
            height = max(map(int, set((_ANY_ROW if unreferenced else _ROW).findall(content))), default=0)
            require_within(height * width, MAX_CELLS, path, "cells")


def as_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell).strip()
