"""Numbers as people and spreadsheets write them. What can be read in two ways is never guessed."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

ALWAYS_MISSING = frozenset({"", "na", "n/a", "nan", "#n/a", "<na>"})
NO_VALUE = ALWAYS_MISSING | {".", "-", "--", "–", "—", "?", "null", "none", "n.a.", "#null!", "-nan", "\\n"}
"""What stands for nothing wherever it is not a declared level."""

_NARROW = str.maketrans("０１２３４５６７８９．，－−", "0123456789.,--")
_OTHER = {".": ",", ",": "."}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = re.compile(r"[+-]?(?:\d+([.,])?\d*|([.,])\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'’ \xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?", re.ASCII)


class Ambiguous(ValueError):
    """Such as 1,234 where nothing shows what the comma means."""


@dataclass(frozen=True)
class Notation:
    """What some cells prove of the way in which their numbers are written."""

    decimals: frozenset[str] = frozenset()
    groupings: frozenset[str] = frozenset()

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Notation":
        decimals, groupings = set(), set()
        for cell in cells:
            if "." in decimals and cell.replace(".", "", 1).lstrip("-").isdecimal():
                continue
            if ("." not in cell and "," not in cell) or _EITHER.fullmatch(cell):
                continue
            if plain := _PLAIN.fullmatch(cell):
                decimals.add(plain[1] or plain[2])
            elif grouped := _GROUPED.fullmatch(cell):
                groupings.add(grouped[1])
                decimals.add(grouped[2] or _OTHER[grouped[1]])
        return cls(frozenset(decimals), frozenset(groupings))


def decimal_mark(column: Notation, table: Notation, usual: str) -> dict[str, bool]:
    """For each mark that can be judged, whether it is the decimal mark in a cell such as 1.234."""
    proven = column.decimals or table.decimals or frozenset(usual)
    if len(proven) != 1:
        return {}
    (mark,) = proven
    other = _OTHER[mark]
    # Thickness pasted into a sheet with decimal commas looks like grouped thousands, so a point needs proof.
    grouping = other in column.groupings | table.groupings or (other == "," and bool(column.decimals or table.decimals))
    return {mark: True} | ({other: False} if grouping else {})


def to_number(cell: str, is_decimal: dict[str, bool]) -> float:
    """NaN for what stands for nothing. Raises ValueError for anything else that is no finite number."""
    if cell.casefold() in NO_VALUE:
        return math.nan
    cell = cell.translate(_NARROW)
    if either := _EITHER.fullmatch(cell):
        if either[1] not in is_decimal:
            raise Ambiguous(cell)
        return float(cell.replace(either[1], "." if is_decimal[either[1]] else ""))
    if not _PLAIN.fullmatch(cell):
        if not (grouped := _GROUPED.fullmatch(cell)):
            raise ValueError(cell)
        cell = cell.replace(grouped[1], "")
    if not math.isfinite(number := float(cell.replace(",", "."))):
        raise ValueError(cell)
    return number


def is_numeral(cell: str) -> bool:
    cell = cell if cell.isascii() else cell.translate(_NARROW)
    return bool(_PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell))
