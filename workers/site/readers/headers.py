"""Finds a table among the titles, notes and totals that people put around it."""

import re
from collections.abc import Sequence

from workers.site.readers.delimited import HEAD, Row
from workers.site.readers.numerals import is_numeral

_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|gesamt|mean|average|median|mittelwert|sd|std|stdev)\W*", re.I)


def _filled(cells: Sequence[str]) -> int:
    return len(cells) - cells.count("")


def find_header(rows: Sequence[Row]) -> int:
    """The first row that spans the table, unless a fuller row of words follows it."""
    head = [cells for _, cells in rows[:HEAD]]
    counts = sorted(map(_filled, head))
    usual = counts[3 * len(counts) // 4]
    for index, cells in enumerate(head[:-1]):
        if 2 * (_filled(cells) + (usual == 2 and cells[0] == "" and len(cells) == 2)) <= usual:
            continue
        if cells[0].startswith("#") and len(cells) != len(head[-1]):
            continue
        fuller = next((row for row in head[index + 1 : index + 8] if _filled(row) != _filled(cells)), cells)
        is_title = _filled(fuller) > _filled(cells) + (len(cells) == len(fuller) - 1 or not cells[0])
        if len(cells) == 2 < len(fuller) or _filled(cells) == 2 < _filled(fuller):
            is_title = bool(cells[0])
        if not (is_title and not any(map(is_numeral, fuller)) and any(map(is_numeral, head[-1]))):
            return index
    return 0


def is_id(name: str, ids: Sequence[str]) -> bool:
    """Whether what heads a column of ids is one of their kind, so that the table has no header."""
    shape = re.sub(r"\d+", "0", name)
    return "0" in shape and any(re.sub(r"\d+", "0", one) == shape for one in ids[:20])


def is_units(cells: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a row under the header has neither an id nor a number, as a row of units has."""
    nameless = cells[0] in ("", "-") or cells[0].startswith(("(", "["))
    return nameless and not any(map(is_numeral, cells)) and any(map(is_numeral, below))


def _once(cell: str, rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first column holds this cell, and could be one of ids, since nothing in it repeats."""
    firsts = [row[0] for row in rows if row[0]]
    return bool(cell) and len(set(firsts)) == len(firsts)


def count_footers(rows: Sequence[Sequence[str]]) -> int:
    """How many of the last rows are totals or notes. A total must never be taken for a subject."""
    numbered = any(map(str.isdigit, rows[0][0])) if rows else False
    for count, cells in enumerate(reversed(rows)):
        first = next(filter(None, cells), "")
        is_sentence = (" " in first and " " not in rows[0][0]) or first.startswith("#") or first == "\x1a"
        # "SD" may be someone's initials, and "average" a level in a first column that is no id.
        is_total = _SUMMARY.fullmatch(first) and (numbered or (len(first) > 3 and _once(cells[0], rows)))
        if not (is_total or (is_sentence and _filled(cells) == 1 < len(rows[0]))):
            return count
    return 0
