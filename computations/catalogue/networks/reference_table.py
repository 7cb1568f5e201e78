"""Points that a study supplies as a CSV attachment, such as starting centres or a public reference sample."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from computations.arrays import Array
from computations.errors import BadInput


def read_points(path: Path, label: str, names: Sequence[str], max_rows: int) -> Array:
    """Rows × `names`. Headers match in any letter case, and other columns are ignored."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            header, *rows = [row for row in csv.reader(file) if row] or [[]]
    except (UnicodeDecodeError, csv.Error) as error:
        raise BadInput(f"{label} cannot be read as a UTF-8 CSV file: {error}") from None
    if not 0 < len(rows) <= max_rows:
        raise BadInput(f"{label} has {len(rows):,} rows below its header, but 1 to {max_rows:,} are needed")
    position = {name.strip().casefold(): index for index, name in enumerate(header)}
    if absent := [name for name in names if name.casefold() not in position]:
        raise BadInput(f"{label} has no column {', '.join(absent[:5])}{' and others' * (len(absent) > 5)}")
    values = np.empty((len(rows), len(names)))
    for number, row in enumerate(rows):
        cells = dict(enumerate(row))
        for column, name in enumerate(names):
            cell = cells.get(position[name.casefold()], "")
            try:
                values[number, column] = float(cell)
            except ValueError:
                values[number, column] = np.nan
            if not math.isfinite(values[number, column]):
                raise BadInput(f'{name}: "{cell}" in row {number + 2} of {label} is not a number')
    return values
