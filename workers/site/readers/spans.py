"""Rows of a large table as bytes, with where each cell starts and ends. No cell becomes a Python object here.

All of the numbers go to Arrow as one long column, since it pays for each column that it parses. Arrays cross
as buffers, since Arrow's own conversions import pandas.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

# pyarrow.compute only adds wrappers, and takes longer to import than a table of a million cells takes to read.
from pyarrow._compute import CastOptions, MatchSubstringOptions, call_function

from computations.arrays import Array, Integers, Mask

EMPTY = ("", "NA", "n/a", "N/A", "NaN", "nan")
PLAIN = r"-?(?:[1-9][0-9]{0,11}|0)(?:\.[0-9]*)?(?:[eE][+-]?[0-9][0-9]?)?"
"""Numbers with no leading zeros, and with no more whole digits than a double keeps."""
_IS_PLAIN = MatchSubstringOptions(f"^{PLAIN}$")
_SWAPPED = bytes.maketrans(b",.", b".,")
_MAX_PADDING = 32


@dataclass(frozen=True)
class Texts:
    """Cells column after column, each followed by a zero byte."""

    content: bytes
    offsets: Integers

    @cached_property
    def first(self) -> list[str]:
        return self._split(0)

    def column(self, index: int) -> list[str]:
        return self._split(index) if index else self.first

    def _split(self, index: int) -> list[str]:
        return list(map(str.strip, self._of(index).decode().split("\0")))

    def last(self, index: int) -> str:
        return self._of(index).rpartition(b"\0")[2].decode().strip()

    def _of(self, index: int) -> bytes:
        return self.content[self.offsets[index] : self.offsets[index + 1] - 1]


@dataclass(frozen=True)
class Spans:
    content: bytes
    starts: Integers
    """Rows × columns, as `ends` is."""
    ends: Integers

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]]) -> "Spans":
        content = "\0".join([*map("\0".join, rows), ""]).encode()
        return cls._between(content, np.flatnonzero(np.frombuffer(content, np.uint8) == 0), len(rows[0]))

    @classmethod
    def of_lines(cls, content: bytes, delimiter: str, width: int) -> "Spans | None":
        """None unless each line has `width` cells, and quotes only enclose cells that would not need them."""
        codes = np.frombuffer(content, np.uint8)
        lines = np.count_nonzero(breaks := codes == ord("\n"))
        breaks |= codes == ord(delimiter)
        ends: Integers = np.flatnonzero(breaks)
        if len(ends) != lines * width or (codes[ends[width - 1 :: width]] != ord("\n")).any():
            return None
        spans = cls._between(content, ends, width)
        starts, ends = spans.starts, spans.ends
        if b"\r" in content:
            ends[:, -1] -= (returns := codes[ends[:, -1] - 1] == ord("\r"))
            if np.count_nonzero(returns) != np.count_nonzero(codes == ord("\r")):
                return None
        if delimiter == " " and (starts == ends).any():
            return None
        if delimiter != " " and b" " in content:
            for edges, inward, step in ((starts.reshape(-1), 0, 1), (ends.reshape(-1), -1, -1)):
                padded = np.flatnonzero(codes[edges + inward] == ord(" "))
                for _ in range(_MAX_PADDING):
                    if not len(padded := padded[starts.flat[padded] < ends.flat[padded]]):
                        break
                    edges[padded] += step
                    padded = padded[codes[edges[padded] + inward] == ord(" ")]
        if b'"' in content:
            quoted = (codes[starts] == ord('"')) & (codes[ends - 1] == ord('"')) & (ends - starts > 1)
            if 2 * np.count_nonzero(quoted) != np.count_nonzero(codes == ord('"')):
                return None
            starts += quoted
            ends -= quoted
        return spans

    @classmethod
    def _between(cls, content: bytes, ends: Integers, width: int) -> "Spans":
        starts = np.empty_like(ends)
        starts[0] = 0
        np.add(ends[:-1], 1, out=starts[1:])
        return cls(content, starts.reshape(-1, width), ends.reshape(-1, width))

    def texts(self, columns: Integers) -> Texts:
        starts = self.starts[:, columns]
        order = np.arange(0, 2 * starts.size, 2).reshape(starts.shape).T.ravel()
        chosen = pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)])
        taken = call_function("take", [_strings(self.content, starts, self.ends[:, columns] + 1), chosen])
        offsets = np.frombuffer(taken.buffers()[1], np.int32, len(order) + 1)
        codes = np.frombuffer(taken.buffers()[2], np.uint8, offsets[-1]).copy()
        codes[offsets[1:] - 1] = 0
        return Texts(codes.tobytes(), offsets[:: len(starts)].astype(int))

    def numbers(self, wanted: Mask, mark: str) -> tuple[Array, list[tuple[int, int, str]]]:
        """The numbers in the `wanted` columns; and the row, column and text of the cells there that hold others."""
        content = self.content.translate(_SWAPPED) if mark == "," else self.content
        codes, starts, ends = np.frombuffer(content, np.uint8), self.starts, self.ends
        given = codes.take(ends - 1) - np.uint8(ord("0")) < 10
        doubtful = np.flatnonzero(wanted & ~given)
        given &= wanted
        values = _parsed(_strings(content, starts, ends, given))
        odd = doubtful[~_are_empty(codes, starts.flat[doubtful], ends.flat[doubtful])]
        ends_in_mark = (codes[ends.flat[odd] - 1] == ord(".")) & (ends.flat[odd] - starts.flat[odd] > 1)
        if values is None or ends_in_mark.any():
            found = call_function("match_substring_regex", [_strings(content, starts, ends)], _IS_PLAIN)
            bits = np.unpackbits(np.frombuffer(found.buffers()[1], np.uint8), count=len(found), bitorder="little")
            plain = wanted & bits[::2].view(bool).reshape(starts.shape)
            odd, given = np.append(odd[~plain.flat[odd]], np.flatnonzero(given & ~plain)), plain
            values = _parsed(_strings(content, starts, ends, given))
        assert values is not None
        columns = np.flatnonzero(wanted)
        kept = slice(columns[0], columns[-1] + 1) if columns[-1] - columns[0] < len(columns) else columns
        values = np.where(given[:, kept], values.reshape(given.shape)[:, kept], np.nan)
        places = zip(odd.tolist(), starts.flat[odd].tolist(), ends.flat[odd].tolist(), strict=True)
        return values, [
            (at // len(wanted), at % len(wanted), self.content[a:b].decode().strip()) for at, a, b in places
        ]


def _strings(content: bytes, starts: Integers, ends: Integers, given: Mask | None = None) -> pa.Array:
    """Without a copy: every second string is what lies between two cells. Only cells that are `given` are valid."""
    offsets = np.empty(2 * starts.size, np.int32)
    offsets[::2], offsets[1::2] = starts.reshape(-1), ends.reshape(-1)
    valid = None if given is None else pa.py_buffer(np.packbits(given.astype("<u2").view(np.uint8), bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, [valid, pa.py_buffer(offsets), pa.py_buffer(content)])


def _parsed(strings: pa.Array) -> Array | None:
    """None unless each valid string is a finite number."""
    with suppress(pa.ArrowInvalid):
        numbers = call_function("cast", [strings], CastOptions(pa.float64()))
        values = np.frombuffer(numbers.buffers()[1], float, len(numbers))
        return None if np.isinf(values).any() else values[::2]
    return None


def _are_empty(codes: np.ndarray, starts: Integers, ends: Integers) -> Mask:
    lengths, longest = ends - starts, max(map(len, EMPTY))
    words = sum((codes.take(starts + i, mode="clip").astype(int) * (i < lengths)) << 8 * i for i in range(longest))
    known = np.equal.outer([int.from_bytes(word.encode(), "little") for word in EMPTY], words)
    return np.asarray((lengths <= longest) & known.any(axis=0))
