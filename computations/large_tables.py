"""CSV files of millions of cells, through Arrow, which formats numbers ten times faster than Python does."""

import os
from collections.abc import Callable, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from computations.arrays import Integers

BATCH_CELLS = 2**18


def write_large_table(path: Path, columns: Mapping[str, Any], cell: Callable[[Any], Any]) -> None:
    """NaN and None become empty cells.

    `cell` prepares headers and whatever is not in an array of numbers. It must judge a text by its first character.
    """
    arrays = [_column(values, cell) for values in columns.values()]
    table = pa.Table.from_arrays(arrays, [cell(name) for name in columns])
    rows = max(BATCH_CELLS // len(arrays), 256)

    def format_batch(start: int) -> pa.Buffer:
        text = pa.BufferOutputStream()
        csv.write_csv(table.slice(start, rows), text, csv.WriteOptions(include_header=not start, batch_size=4096))
        return text.getvalue()

    starts, threads = range(0, max(len(table), 1), rows), min(os.cpu_count() or 1, 4)
    with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(starts), 8 * threads):
            file.writelines(pool.map(format_batch, starts[first : first + 8 * threads]))


def _column(values: Any, cell: Callable[[Any], Any]) -> pa.Array:
    """Built from buffers, since `pa.array` would import pandas."""
    data: list[Any]
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        numbers = np.ascontiguousarray(values, float if values.dtype.kind == "f" else np.int64)
        kind, present, data = pa.from_numpy_dtype(numbers.dtype), numbers == numbers, [numbers]
    else:
        offsets, content = _texts(values.tolist() if isinstance(values, np.ndarray) else values, cell)
        kind, present, data = pa.large_string(), np.diff(offsets) > 0, [offsets, content]
    buffers = [np.packbits(present, bitorder="little"), *data]
    return pa.Array.from_buffers(kind, len(present), [pa.py_buffer(buffer) for buffer in buffers])


def _texts(values: Sequence[Any], cell: Callable[[Any], Any]) -> tuple[Integers, bytes]:
    """Where each cell starts, and all of them. Most columns are texts that `cell` would leave as they are."""
    with suppress(TypeError):
        if (content := "".join(values)).isascii():
            offsets, codes = _offsets(values), np.frombuffer(content.encode(), np.uint8)
            firsts = np.flatnonzero(np.bincount(codes[offsets[offsets < len(codes)]]))
            if all(cell(first) == first for first in map(chr, firsts)):
                return offsets, codes.tobytes()
    # Labels repeat, so each is prepared once.
    prepared = {value: b"" if (one := cell(value)) is None else str(one).encode() for value in set(values)}
    texts = list(map(prepared.__getitem__, values))
    return _offsets(texts), b"".join(texts)


def _offsets(texts: Sequence[Sized]) -> Integers:
    return np.append(0, np.fromiter(map(len, texts), np.int64, len(texts)).cumsum())
