"""Tables with one header row."""

import csv
import math
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from computations.arrays import Array
from computations.errors import BadInput
from computations.variables import level_key

ALWAYS_MISSING = frozenset({"", "na", "n/a", "nan"})


def column_key(name: str) -> str:
    """The spelling under which headers match."""
    return name.strip().casefold()


class Table:
    def __init__(self, path: Path) -> None:
        self.label = str(path)
        try:
            with path.open(newline="", encoding="utf-8-sig") as file:
                reader = csv.reader(
                    file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", skipinitialspace=True
                )
                numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(row)]
        except FileNotFoundError:
            raise BadInput(f"{path} does not exist", code="missing-file") from None
        except (OSError, ValueError, csv.Error) as error:
            raise BadInput(f"{path} cannot be read as a table: {error}", code="unreadable-file") from None
        if len(numbered) < 2:
            raise BadInput(f"{path} has no rows below its header", code="unreadable-file")
        self.columns = numbered[0][1]
        self.lines = [line for line, _ in numbered[1:]]
        self._rows = [row for _, row in numbered[1:]]
        for line, row in numbered:
            if len(row) != len(self.columns):
                message = f"row {line} of {path} has {len(row)} cells, but the header has {len(self.columns)}"
                raise BadInput(message, code="unreadable-file")

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, name: str) -> int:
        found = [i for i, column in enumerate(self.columns) if column_key(column) == column_key(name)]
        if len(found) > 1:
            raise BadInput(f'{self.label} has the column "{name}" more than once', code="unknown-column")
        if not found:
            listed = ", ".join(self.columns[:20]) + ", …" * (len(self.columns) > 20)
            raise BadInput(f'{self.label} has no column "{name}"; it has {listed}', code="unknown-column")
        return found[0]

    def text(self, column: int, missing: Collection[str]) -> list[str | None]:
        absent = ALWAYS_MISSING | {level_key(code) for code in missing}
        return [None if level_key(row[column]) in absent else row[column] for row in self._rows]

    def is_numeric(self, column: int, missing: Collection[str]) -> bool:
        cells = [cell for cell in self.text(column, missing) if cell is not None]
        return 2 * sum(math.isfinite(_number(cell)) for cell in cells) > len(cells)

    def numbers(self, columns: Sequence[int], missing: Collection[str]) -> Array:
        """Rows × columns, with NaN where a value is missing."""
        values = np.full((len(self), len(columns)), np.nan)
        for j, column in enumerate(columns):
            for row, cell in enumerate(self.text(column, missing)):
                if cell is not None:
                    values[row, j] = number = _number(cell)
                    if not math.isfinite(number):
                        raise BadInput(f'"{cell}" in {self.place(row, column)} is not a number', code="not-a-number")
        return values

    def place(self, row: int, column: int) -> str:
        return f'row {self.lines[row]}, column "{self.columns[column]}" of {self.label}'


def _number(cell: str) -> float:
    try:
        return math.nan if "_" in cell else float(cell)
    except ValueError:
        return math.nan
