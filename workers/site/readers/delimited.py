"""Text whose cells are set apart by a tab, a semicolon, a bar, a comma or spaces."""

import csv
import io
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from charset_normalizer import from_bytes
from isal import igzip

from computations.damage import require_within

MAX_BYTES = 4 * 2**30
MAX_PACKED_BYTES = 2**28
HEAD = 60
Row = tuple[int, list[str]]
"""The number of a line, and its cells."""


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    require_within(path.stat().st_size, limit, path, "bytes")
    if path.suffix.lower() == ".gz":
        with igzip.open(path) as file:
            content = file.read(min(limit, MAX_PACKED_BYTES) + 1)
        require_within(len(content), min(limit, MAX_PACKED_BYTES), path, "bytes or more when unpacked")
    else:
        content = path.read_bytes()
    text = from_bytes(content, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=math.inf).best()
    if text is None or "\0" in str(text):
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)


def find_delimiter(text: str) -> str:
    """The one that splits most of the first lines into the same number of cells."""
    head = list(itertools.islice(filter(str.strip, io.StringIO(text[: 2**22], newline="")), HEAD))

    if not head:
        return "\t"

    def agreement(delimiter: str) -> float:
        widths = [len(cells) for cells in _split(head, delimiter, strict=False)]
        width, count = Counter(widths).most_common(1)[0]
        if delimiter == " " and (count < 0.8 * len(widths) or (width - widths[0] > 1 and widths[1:2] != [width])):
            return 0
        return (count / len(widths)) * (width > 1)

    scores = {delimiter: agreement(delimiter) for delimiter in "\t;|, "}
    # Commas and spaces also stand within cells, so they win only where the others clearly fail.
    best = next((d for d, score in scores.items() if score > 0.75), max(scores, key=scores.__getitem__))
    return best if scores[best] else "\t"


def _split(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def split_rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not empty, with their cells trimmed."""
    lines = io.StringIO(text, newline="")
    if delimiter == "\t" and text.count('"') % 2:
        # Tab-separated files are seldom quoted, and a lone quote would swallow the rows after it.
        rows: Iterator[list[str]] = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    else:
        rows = _split(lines, delimiter, strict=False)
    for number, row in enumerate(rows, 1):
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells
