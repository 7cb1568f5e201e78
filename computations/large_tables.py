"""CSV files of millions of cells, through Arrow, which formats numbers ten times faster than Python does."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

BATCH_CELLS = 2**22


def write_large_table(path: Path, columns: Mapping[str, Any], cell: Callable[[Any], Any]) -> None:
    """`cell` prepares headers and whatever is not in an array of numbers. NaN and None become empty cells."""
    arrays = [_column(values, cell) for values in columns.values()]
    table = pa.Table.from_arrays(arrays, [cell(name) for name in columns])
    with path.open("wb") as file:
        csv.write_csv(table, file, csv.WriteOptions(batch_size=max(BATCH_CELLS // len(arrays), 256)))


def _column(values: Any, cell: Callable[[Any], Any]) -> pa.Array:
    """Built from buffers, since `pa.array` would import pandas."""
    data: list[Any]
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        numbers = np.ascontiguousarray(values, float if values.dtype.kind == "f" else np.int64)
        kind, present, data = pa.from_numpy_dtype(numbers.dtype), numbers == numbers, [numbers]
    else:
        values = values.tolist() if isinstance(values, np.ndarray) else values
        # Labels repeat, so each is prepared once.
        prepared = {value: b"" if (one := cell(value)) is None else str(one).encode() for value in set(values)}
        texts = list(map(prepared.__getitem__, values))
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        kind, present, data = pa.large_string(), lengths > 0, [np.append(0, lengths.cumsum()), b"".join(texts)]
    buffers = [np.packbits(present, bitorder="little"), *data]
    return pa.Array.from_buffers(kind, len(present), [pa.py_buffer(buffer) for buffer in buffers])
