"""Printing what others wrote."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Control characters could rewrite what an operator sees before approving."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
