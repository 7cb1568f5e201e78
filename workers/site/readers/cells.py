"""Tables of subjects. Cells stay text until a variable asks for numbers, so ids keep their leading zeros."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.errors import BadInput
from computations.sidecars import read_json
from computations.variables import level_key
from workers.site.readers.headers import is_id
from workers.site.readers.numerals import (
    ALWAYS_MISSING,
    NO_VALUE,
    Ambiguous,
    Notation,
    decimal_mark,
    is_numeral,
    to_number,
)
from workers.site.readers.regions import column_key, column_keys, plain_key

SAMPLE = 200


@dataclass(frozen=True)
class Notes:
    """What a BIDS sidecar says of a column."""

    description: str = ""
    unit: str = ""
    levels: dict[str, str] = field(default_factory=dict)


class Table:
    """`usual` is the decimal mark to assume where no cell proves one, and `decimal` overrules the cells."""

    sidecar: Path | None = None
    is_typed = True
    """Whether people may have entered the values, and with them codes for missing ones."""

    def __init__(
        self,
        label: str,
        columns: Sequence[str],
        cells: Sequence[Sequence[str]],
        lines: Sequence[int],
        usual: str = ".",
        decimal: str | None = None,
    ) -> None:
        self.label, self.columns, self.lines = label, list(columns), lines
        self._cells, self.usual, self.decimal = cells, usual, decimal

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self, column: int, limit: int | None = None) -> Sequence[str]:
        return self._cells[column][:limit]

    def labels(self, column: int) -> Sequence[str]:
        """`cells` exactly as they were written, for codes such as 1.1 and 1.10."""
        return self.cells(column)

    def place(self, row: int, column: int) -> str:
        return f'row {self.lines[row]}, column "{self.columns[column]}" of {self.label}'

    def both(self, first: int, second: int) -> str:
        return f"rows {self.lines[first]} and {self.lines[second]} of {self.label}"

    @cached_property
    def _described(self) -> dict[str, Any]:
        entries = read_json(self.sidecar) if self.sidecar and self.sidecar.is_file() else {}
        return {plain_key(name): entry for name, entry in entries.items() if isinstance(entry, dict)}

    def notes(self, column: int) -> Notes:
        entry = self._described.get(plain_key(self.columns[column]), {})
        levels = entry["Levels"].items() if isinstance(entry.get("Levels"), dict) else ()
        return Notes(
            str(entry.get("Description") or entry.get("LongName") or ""),
            str(entry.get("Units") or ""),
            {value: str(one.get("Description", "") if isinstance(one, dict) else one) for value, one in levels},
        )

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        return _positions(tuple(self.columns))

    def has(self, name: str) -> bool:
        return column_key(name) in self._by_key

    def named(self, name: str) -> list[int]:
        """Every column that the name could mean."""
        return self._by_key.get(column_key(name), [])

    def find(self, name: str) -> int:
        found = self.named(name)
        if not found:
            listed = ", ".join(self.columns[:20]) + ", …" * (len(self.columns) > 20)
            raise BadInput(f'{self.label} has no column "{name}"; it has {listed}', code="unknown-column")
        if len(found) == 1:
            return found[0]
        found = [position for position in found if plain_key(self.columns[position]) == plain_key(name)] or found
        if any(self.cells(other) != self.cells(found[0]) for other in found[1:]):
            both = " and ".join(f'"{self.columns[position]}" (column {position + 1})' for position in found[:2])
            raise BadInput(f'"{name}" could be {both} of {self.label}. Rename one of them', code="ambiguous")
        return found[0]

    def find_all(self, names: Sequence[str]) -> list[int]:
        found = map(self._by_key.get, column_keys(tuple(names)))
        return [one[0] if one and len(one) == 1 else self.find(name) for name, one in zip(names, found, strict=True)]

    def key_column(self, name: str | None = None) -> int:
        """By default the first, but never the row numbers that pandas and R write: rows do not join by position."""
        if name:
            return self.find(name)
        if is_id(self.columns[0], self.cells(0, 20)):
            message = f'{self.label} seems to have no header, since it starts with the id "{self.columns[0]}". Add one'
            raise BadInput(message, code="unreadable-file")
        for column, header in enumerate(self.columns[:-1]):
            if header and header != "Unnamed: 0":
                return column
            if any(cells := self.cells(column)) and not _are_row_numbers(cells):
                return column
        return len(self.columns) - 1

    def text(self, column: int, missing: Collection[str] = ()) -> list[str | None]:
        absent, cells = ALWAYS_MISSING | {level_key(code) for code in missing}, self.cells(column)
        # A cell's key is the start of its folded text, so one search can show that none needs a look.
        folded = unicodedata.normalize("NFKC", "\0" + "\0".join(cells)).casefold()
        suspects = set(cells) if re.search(f"\0(?:{'|'.join(map(re.escape, absent - {''}))})", folded) else {""}
        gone = {cell for cell in suspects if level_key(cell) in absent}
        return list(cells) if gone == {""} and all(cells) else [None if cell in gone else cell for cell in cells]

    def is_numeric(self, column: int, missing: Collection[str] = ()) -> bool:
        """Whether most cells are numbers, so that one mistyped cell is reported and hides no column."""
        absent = NO_VALUE | {level_key(code) for code in missing}
        if not self.columns[column]:
            return False
        if all(map(is_numeral, first := self.cells(column, 5))) and absent.isdisjoint(first):
            return True
        given = (cell for cell in self.cells(column) if level_key(cell) not in absent)
        sample = list(itertools.islice(given, SAMPLE))
        return 2 * sum(map(is_numeral, sample)) > len(sample)

    def numeric(self, columns: Sequence[int], missing: Collection[str] = ()) -> list[int]:
        return [column for column in columns if self.is_numeric(column, missing)]

    def numbers(
        self,
        columns: Sequence[int],
        missing: Collection[str] = (),
        rows: Integers | None = None,
        barred: Mapping[int, Mask] | None = None,
    ) -> Array:
        """`rows` × `columns`, with NaN for the row -1, for what is missing, and for what is `barred` in a column.

        Only the cells that are asked for must hold numbers.
        """
        rows, barred = np.arange(len(self)) if rows is None else rows, barred or {}
        values, unread = self._gather(columns, rows)
        if len(unread) < len(columns):
            blank(values, missing)
        for position in unread:
            parsed, faults = self.parse(column := columns[position], missing)
            for row in sorted(faults.keys() & set(np.where(barred.get(column, False), -1, rows))) if faults else ():
                raise faults[row]
            values[:, position] = np.concatenate([parsed, [np.nan]])[rows]
        for column, subjects in barred.items():
            values[np.ix_(subjects, np.equal(columns, column))] = np.nan
        return values

    def held(self, columns: Sequence[int], missing: Collection[str]) -> Array | None:
        """`numbers` of every row, not to be written to, if they are at hand without a copy."""
        return None

    def _gather(self, columns: Sequence[int], rows: Integers) -> tuple[Array, Sequence[int]]:
        """Room for the values, with those that are at hand, and the positions of the columns still to be parsed."""
        return np.empty((len(rows), len(columns))), range(len(columns))

    def parse(self, column: int, missing: Collection[str] = ()) -> tuple[Array, dict[int, BadInput]]:
        """A column's numbers, and what is wrong with the cells that hold none, by row."""
        faults: dict[int, BadInput] = {}
        values = self._plain(column)
        if values is None:
            cells, absent = self.cells(column), {level_key(code) for code in missing}
            is_decimal, values = self._is_decimal(Notation.of(cells)), np.full(len(self), np.nan)
            for row, cell in enumerate(cells):
                try:
                    values[row] = to_number(cell, is_decimal)
                except ValueError as error:
                    if level_key(cell) not in absent:
                        faults[row] = _fault(error, cell, self.place(row, column))
        blank(values, missing)
        return values, faults

    @cached_property
    def notation(self) -> Notation:
        columns = range(0, len(self.columns), 1 + len(self.columns) // SAMPLE)
        return Notation.of(cell for column in columns for cell in self.cells(column, 25 * SAMPLE // len(columns)))

    def _is_decimal(self, column: Notation) -> dict[str, bool]:
        if self.decimal:
            return {mark: mark == self.decimal for mark in ".,"}
        return decimal_mark(column, self.notation, self.usual)

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark of the table as a whole, where it has one."""
        return next((mark for mark, is_decimal in self._is_decimal(Notation()).items() if is_decimal), None)

    def _plain(self, column: int) -> Array | None:
        """The quick way, for a column of finite numbers in the table's notation."""
        joined = "\n".join(self.cells(column))
        if self.mark and joined.isascii() and "_" not in joined and (self.mark == "." or "." not in joined):
            with suppress(ValueError):
                cells = joined.replace(self.mark, ".").split("\n")
                values = np.array(list(map(float, cells if all(cells) else (cell or "nan" for cell in cells))))
                return values if len(values) == len(self) and not np.isinf(values).any() else None
        return None


@lru_cache(maxsize=8)
def _positions(columns: tuple[str, ...]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, key in enumerate(column_keys(columns)):
        positions[key].append(position)
    return dict(positions)


def codes_of(missing: Collection[str]) -> list[float]:
    return [to_number(code, {".": True, ",": True}) for code in missing if is_numeral(code)]


def blank(values: Array, missing: Collection[str]) -> None:
    for code in codes_of(missing):
        values[values == code] = np.nan


def _are_row_numbers(cells: Sequence[str]) -> bool:
    return cells[0] in ("0", "1") and list(cells) == [str(int(cells[0]) + row) for row in range(len(cells))]


def _fault(error: ValueError, cell: str, place: str) -> BadInput:
    if isinstance(error, Ambiguous):
        remedy = 'Set decimal = "." or decimal = "," for the dataset'
        return BadInput(
            f'"{cell}" in {place} is ambiguous: the mark may set off decimals or thousands. {remedy}', code="ambiguous"
        )
    return BadInput(f'"{cell[:80]}" in {place} is not a number. Correct it, or list it as missing', code="not-a-number")
