"""PLINK 1 binary genotypes: a .bed file with its .bim and .fam, or one such set for each chromosome."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Integers
from computations.cohort import Variants
from computations.damage import reading, require_within
from computations.errors import BadInput

MAX_TEXT_BYTES = 2**31
_MAGIC = b"\x6c\x1b\x01"
# Two bits a call, low bits first: 00 two copies of the first allele, 01 missing, 10 one copy, 11 none.
_CALLS = np.array([2, -1, 1, 0], np.int8)[(np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3].view(np.uint32).ravel()


def parts_of(bed: Path) -> list[Path]:
    return [bed.with_suffix(suffix) for suffix in (".bed", ".bim", ".fam")]


def read_fields(path: Path) -> list[str]:
    """The six fields of every line, one line after another."""
    with reading(path, "a PLINK file"):
        require_within(path.stat().st_size, MAX_TEXT_BYTES, path, "bytes")
        text = path.read_text("utf-8-sig")
        fields = text.split()
        if len(fields) != 6 * (text.strip().count("\n") + 1):
            for number, line in enumerate(text.splitlines(), 1):
                if len(line.split()) not in (0, 6):
                    raise ValueError(f"row {number} has {len(line.split())} fields, not 6")
        if not fields:
            raise ValueError("it is empty")
        return fields


class FileSet:
    """Samples are known by their IID."""

    def __init__(self, beds: Sequence[Path]) -> None:
        self.beds, self.fam = beds, beds[0].with_suffix(".fam")
        self.ids = read_fields(self.fam)[1::6]
        self._width = (len(self.ids) + 3) // 4
        counts = []
        for bed in beds:
            if bed != beds[0] and read_fields(bed.with_suffix(".fam"))[1::6] != self.ids:
                raise BadInput(f"{bed.with_suffix('.fam')} lists other samples than {self.fam}", code="unreadable-file")
            with reading(bed, "PLINK genotypes"), bed.open("rb") as file:
                if file.read(3) != _MAGIC:
                    raise ValueError("it does not start as a variant-major .bed file does")
                count, rest = divmod(bed.stat().st_size - 3, self._width)
                if rest:
                    raise ValueError(f"its size does not fit the {len(self.ids)} samples of its .fam file")
            counts.append(count)
        self._starts = np.cumsum([0, *counts])

    @cached_property
    def variants(self) -> Variants:
        from workers.site.readers.bim import read_variants

        return read_variants([bed.with_suffix(".bim") for bed in self.beds], np.diff(self._starts).tolist())

    def packed(self, variants: Integers) -> NDArray[np.uint8]:
        """Each unbroken run of variants takes one read."""
        variants = np.asarray(variants)
        rows = np.empty((len(variants), self._width), np.uint8)
        file_of = np.searchsorted(self._starts, variants, "right") - 1
        breaks = np.flatnonzero((np.diff(variants, prepend=-2) != 1) | (np.diff(file_of, prepend=-1) != 0))
        runs = np.column_stack([breaks, np.append(breaks, len(variants))[1:]])
        for index in set(file_of[breaks].tolist()):
            with reading(self.beds[index], "PLINK genotypes"), self.beds[index].open("rb") as file:
                for start, stop in runs[file_of[breaks] == index].tolist():
                    file.seek(3 + int(variants[start] - self._starts[index]) * self._width)
                    if file.readinto(rows[start:stop].data) != (stop - start) * self._width:
                        raise ValueError("it is cut short")
        return rows


@dataclass(frozen=True)
class Calls:
    """`computations.cohort.Genotypes` for some of a file set's samples."""

    files: FileSet
    samples: Integers

    @property
    def variants(self) -> Variants:
        return self.files.variants

    def packed(self, variants: Integers) -> NDArray[np.uint8]:
        return self.files.packed(variants)

    def dosages(self, variants: Integers) -> Integers:
        return _CALLS.take(self.packed(variants)).view(np.int8).take(self.samples, axis=1)
