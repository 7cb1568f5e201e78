"""PLINK's lists of variants. They have up to millions of rows, which Arrow parses.

Arrays cross as buffers, since Arrow's own conversions import pandas.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from computations.cohort import Labels, Variants
from computations.damage import reading, require_within
from computations.errors import BadInput
from workers.site.readers.plink import MAX_TEXT_BYTES, read_fields

_LABELS = pa.dictionary(pa.int32(), pa.string())
_COLUMNS = {
    "chromosome": _LABELS,
    "name": pa.large_string(),
    "distance": pa.string(),
    "position": pa.int64(),
    "counted": _LABELS,
    "other": _LABELS,
}


def _parse(content: bytes) -> pa.Table:
    return csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=list(_COLUMNS), use_threads=False, block_size=2**24),
        csv.ParseOptions(delimiter=" ", quote_char=False),
        csv.ConvertOptions(column_types=_COLUMNS, null_values=[""], strings_can_be_null=True),
    )


def _read(path: Path) -> pa.Table:
    with reading(path, "a PLINK file"):
        require_within(path.stat().st_size, MAX_TEXT_BYTES, path, "bytes")
        with suppress(pa.ArrowInvalid):
            table = _parse(path.read_bytes().replace(b"\t", b" "))
            if len(table) and not any(column.null_count for column in table.columns):
                return table
    fields = read_fields(path)  # It evens out the spacing, or says which row is wrong.
    with reading(path, "a PLINK file"):
        return _parse("\n".join(map(" ".join, zip(*[iter(fields)] * 6, strict=True))).encode())


def _labels(column: pa.DictionaryArray) -> Labels:
    return Labels(column.dictionary.to_pylist(), np.frombuffer(column.indices.buffers()[1], np.int32, len(column)))


def _lines(column: pa.LargeStringArray) -> bytes:
    offsets = np.frombuffer(column.buffers()[1], np.int64, len(column) + 1)
    lines = np.insert(np.frombuffer(column.buffers()[2], np.uint8, offsets[-1]), offsets[1:-1], ord("\n"))
    return lines.tobytes()


def read_variants(paths: Sequence[Path], counts: Sequence[int]) -> Variants:
    """`counts` is how many variants each file's .bed holds."""
    tables = list(map(_read, paths))
    for path, table, count in zip(paths, tables, counts, strict=True):
        if len(table) != count:
            message = f"the size of {path.with_suffix('.bed')} does not fit the variants of its .bim file"
            raise BadInput(message, code="unreadable-file")
    whole = pa.concat_tables(tables).unify_dictionaries()
    chromosome, name, _, position, counted, other = (column.combine_chunks() for column in whole.columns)
    positions = np.frombuffer(position.buffers()[1], np.int64, len(position))
    return Variants(_lines(name), _labels(chromosome), positions, _labels(counted), _labels(other))
