"""Text whose cells are set apart by a tab, a semicolon, a bar, a comma or spaces."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path

from computations.damage import require_within

MAX_BYTES = 2**28
MAX_COLUMNS = 1_000_000
HEAD = 60
NOT_TEXT = "it is not plain text in UTF-8, UTF-16 or Windows-1252"
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_UNIX_LINE = re.compile(r"[^\n]+\n?|\n")
Row = tuple[int, list[str]]
"""The number of a line, and its cells."""


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    require_within(path.stat().st_size, limit, path, "bytes")
    if path.suffix.lower() != ".gz":
        return decode(path.read_bytes())[0]
    from isal import igzip

    with igzip.open(path) as file:
        content = file.read(limit + 1)
    require_within(len(content), limit, path, "bytes or more when unpacked")
    return decode(content)[0]


def decode(content: bytes) -> tuple[str, str]:
    """The text and its encoding."""
    if content.isascii() and b"\0" not in content:
        return content.decode(), "ascii"
    from charset_normalizer import from_bytes

    text = from_bytes(content, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=math.inf).best()
    if text is None or "\0" in str(text):
        raise ValueError(NOT_TEXT)
    return str(text), text.encoding


def first_lines(text: str, count: int) -> list[str]:
    return list(itertools.islice(_lines(text), count))


def _lines(text: str) -> Iterator[str]:
    return map(itemgetter(0), (_LINE if "\r" in text else _UNIX_LINE).finditer(text))


def find_delimiter(text: str) -> str:
    """The one that splits most of the first lines into the same number of cells."""
    head = [line for line in first_lines(text, HEAD) if line.strip()]
    scores = {}
    # Commas and spaces also stand within cells, so they win only where the others clearly fail.
    for delimiter in "\t;|, ":
        if most := max((line.count(delimiter) for line in head), default=0):
            if most >= MAX_COLUMNS * (20 if delimiter == " " else 1):
                raise ValueError(f"a row has over {MAX_COLUMNS:,} cells, which is the limit")
            widths = [len(cells) for cells in _split(head, delimiter)]
            width, count = Counter(widths).most_common(1)[0]
            scores[delimiter] = count / len(widths) * (width > 1)
            if scores[delimiter] > 0.75:
                return delimiter
    scores.pop(" ", None)
    return max(scores, key=scores.__getitem__) if any(scores.values()) else "\t"


def usual_mark(delimiter: str) -> str:
    """Semicolons come with decimal commas often enough that neither mark can be assumed."""
    return "" if delimiter == ";" else "."


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def split_rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not empty, with their cells trimmed."""
    lines = _lines(text)
    if (unpaired := '"' in text and text.count('"') % 2) and delimiter == "\t":
        # Tab-separated files are seldom quoted, and a lone quote would swallow the rows after it.
        rows: Iterator[list[str]] = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    else:
        rows = _split(lines, delimiter)
    for number, row in enumerate(rows, 1):
        if unpaired and any("\n" in cell for cell in row):
            raise ValueError(f"a quote in row {number} is never closed")
        if any(cells := list(map(str.strip, row))):
            yield number, cells
