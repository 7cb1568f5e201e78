"""One subject's measures: the .stats files of FreeSurfer and FastSurfer, and lists of names and values.

Columns are named as asegstats2table and aparcstats2table name them, so native files meet exported tables.
"""

import itertools
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from computations.arrays import Array
from computations.damage import reading
from computations.errors import BadInput
from workers.site.readers.delimited import find_delimiter, read_text, split_rows, usual_mark
from workers.site.readers.matrix_tables import MatrixTable
from workers.site.readers.numerals import NO_VALUE, is_numeral
from workers.site.readers.regions import column_key
from workers.site.readers.tables import table_of

MAX_BYTES = 2**24
_CORTEX = {"ThickAvg": "thickness", "SurfArea": "area", "GrayVol": "volume", "MeanCurv": "meancurv"}
_OF_HEMISPHERE = {
    "MeanThickness": "MeanThickness_thickness",
    "WhiteSurfArea": "WhiteSurfArea_area",
    "NumVert": "NumVert",
}
_OF_TABLE = re.compile("^# (Title|Table of|TableCol)", re.MULTILINE)
Measures = list[tuple[str, float]]


def read_measures(path: Path) -> Measures:
    with reading(path, "a subject's measures"):
        if path.suffix.lower() == ".xml":
            from workers.site.readers.cat12 import read_regions

            return read_regions(path)
        text = read_text(path, MAX_BYTES).replace("\N{NO-BREAK SPACE}", " ")
        if text.startswith(("# Title", "# Table of", "# Measure")) or "\n# ColHeaders" in text:
            return _native(text, path.name)
        return _listed(text, str(path))


def _number(text: str, name: str, line: int) -> float:
    try:
        if not math.isinf(value := float(text)) and "_" not in text:
            return value
    except ValueError:
        if text.casefold() in NO_VALUE:
            return math.nan
    raise ValueError(f'"{text.strip()}" for {name} in row {line} is not a number')


def _native(text: str, file_name: str) -> Measures:
    regions: Measures = []
    totals: Measures = []
    side = file_name[:2] if file_name[:3] in ("lh.", "rh.") else ""
    header: list[str] = []
    wanted: list[tuple[int, str, str]] = []
    declared, rows, named = None, 0, 0
    for number, line in enumerate(text.splitlines(), 1):
        if not line.startswith("#"):
            if not (cells := line.split()):
                continue
            if len(cells) != len(header):
                raise ValueError(f"row {number} has {len(cells)} cells, but ColHeaders names {len(header)}")
            rows += 1
            region = cells[named]
            for column, before, after in wanted:
                regions.append((before + region + after, _number(cells[column], region, number)))
        elif not line.startswith(("# Measure ", "# ColHeaders", "# hemi ", "# NRows")):
            continue
        elif line.startswith("# Measure "):
            fields = line[10:].split(",")
            if len(fields) < 4 or fields[-1].strip()[:1].isdigit():
                raise ValueError(f"row {number} is cut short")
            # FreeSurfer 6 leaves out the comma after the name CortexVol.
            name = fields[1].split()[0]
            if name in _OF_HEMISPHERE:
                name = f"{side}_{_OF_HEMISPHERE[name]}"
            elif name in ("eTIV", "ICV") and not side:
                name = fields[0].strip()
            totals.append((name, _number(fields[-2], name, number)))
        elif line.startswith("# ColHeaders"):
            header = line.split()[2:]
            named = header.index("StructName")
            wanted = [
                (header.index(field), f"{side}_", f"_{kind}") for field, kind in _CORTEX.items() if field in header
            ]
            wanted = wanted or [(header.index("Volume_mm3"), "", "")]
        elif line.startswith("# hemi "):
            side = line.split()[2]
        else:
            declared = int(line.split()[2])
    if (declared is not None and rows != declared) or (not rows and (header or _OF_TABLE.search(text))):
        raise ValueError(f"it is cut short: it has {rows} rows" + (f" of {declared}" if declared else ""))
    return regions + totals


def _listed(text: str, label: str) -> Measures:
    """A name and a value on each line, as COINSTAC keeps them; or a table of one row."""
    delimiter = find_delimiter(text)
    rows = list(split_rows(text, delimiter))
    if rows and len(first := rows[0][1]) == 2 and is_numeral(first[1]) and ":" not in first[0]:
        rows.insert(0, (0, ["measure", "value"]))
    table = table_of(rows, label, usual_mark(delimiter), None, whole=False)
    columns = [column for column in range(len(table.columns)) if table.is_numeric(column)]
    if len(table) == 1 and len(columns) > 1:
        return [(table.columns[c], table.numbers([c]).item()) for c in columns if c or ":" not in table.columns[c]]
    if len(table.columns) != 2:
        raise ValueError("it is neither a .stats file, nor a list of names and values, nor a table of one row")
    return list(zip(table.cells(0), table.numbers([1])[:, 0].tolist(), strict=True))


class MeasureTable(MatrixTable):
    """One row for each subject's files. A region that a subject's files lack is missing."""

    is_typed = False

    def __init__(self, label: str, files: Sequence[Collection[Path]]) -> None:
        position: dict[str, int] = {}
        columns: list[str] = []
        alike: dict[tuple[str, ...], dict[int, Array]] = {}
        for row, paths in enumerate(files):
            names, values = zip(*itertools.chain.from_iterable(map(read_measures, paths)), strict=True)
            alike.setdefault(names, {})[row] = np.array(values)
        for name in dict.fromkeys(itertools.chain.from_iterable(alike)):
            if position.setdefault(column_key(name), len(columns)) == len(columns):
                columns.append(name)
        super().__init__(label, columns, (), range(1, len(files) + 1), decimal=".")
        self._files, self.matrix = files, np.full((len(files), len(columns)), np.nan)
        self._clashes: dict[int, dict[int, BadInput]] = {}
        for names, own in alike.items():
            rows, places, numbers = list(own), [position[column_key(n)] for n in names], np.array(list(own.values()))
            self.matrix[cells := np.ix_(rows, places)] = numbers
            # Files repeat totals such as eTIV. Two atlases that give one region two values are a clash.
            for which, place in np.argwhere(np.abs(self.matrix[cells] - numbers) > 1e-6 * np.abs(numbers)):
                row, column = rows[which], places[place]
                message = f"{self.place(row, column)} stands twice, with two values. Map the files separately"
                self._clashes.setdefault(column, {})[row] = BadInput(message, code="ambiguous")
        self.slots, self.unsure = np.arange(len(columns)), list(self._clashes)

    def place(self, row: int, column: int) -> str:
        return f'"{self.columns[column]}" of {" and ".join(map(str, self._files[row]))}'

    def parse(self, column: int, missing: Collection[str] = ()) -> tuple[Array, dict[int, BadInput]]:
        return super().parse(column, missing)[0], self._clashes.get(column, {})
