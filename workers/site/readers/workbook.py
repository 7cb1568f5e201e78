"""One sheet of an Excel or OpenDocument workbook, as rows of text."""

import re
import zipfile
from pathlib import Path
from typing import Any

from computations.damage import require_within
from computations.errors import BadInput
from workers.site.readers.delimited import Row

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
MAX_BYTES = 2**29
MAX_CELLS = 20_000_000
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>""")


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
        sheets = [book.get_sheet_by_name(name) for name in names]
        tables = [one for one in sheets if one.height > 2 and one.width > 1]
        chosen = (tables or sheets)[0]
        require_within(chosen.total_height * chosen.total_width, MAX_CELLS, path, "cells")
        rows = enumerate(([as_text(cell) for cell in row] for row in chosen.to_python(skip_empty_area=False)), 1)
        return chosen.name * (len(book.sheet_names) > 1), [(number, row) for number, row in rows if any(row)]


def _require_modest(path: Path) -> None:
    """The library holds a sheet as one dense block, which two cells far apart can make vast."""
    with zipfile.ZipFile(path) as archive:
        require_within(sum(part.file_size for part in archive.infolist()), MAX_BYTES, path, "bytes when unpacked")
        for name in archive.namelist():
            if name.endswith(".xml") and (cells := _FILLED_CELL.findall(archive.read(name))):
                last = max({letters for letters, _ in cells}, key=lambda letters: (len(letters), letters))
                columns = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last)))
                require_within(columns * max(int(row) for _, row in cells), MAX_CELLS, path, "cells")


def as_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell).strip()
