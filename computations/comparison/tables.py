"""Joins the rows of two result tables by their labels, and says how well their tests agree."""

import csv
import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from computations.arrays import Array
from computations.figures import Plot, Trace
from computations.results import Result, Table

_TESTS = ("estimate", "se", "statistic", "p", "p_fdr")
_PLOTTED_TERMS = 6
_PLOTTED_POINTS = 2000


@dataclass
class _Read:
    labels: list[str]
    """The leading columns of text, which name a row."""
    rows: dict[tuple[str, ...], int]
    numbers: dict[str, Array]

    def column(self, name: str, keys: list[tuple[str, ...]]) -> Array:
        return np.append(self.numbers[name], np.nan)[[self.rows.get(key, -1) for key in keys]]


def _read(path: Path) -> _Read | None:
    """None where the rows have no labels of their own."""
    with path.open(newline="", encoding="utf-8") as file:
        columns = {column[0]: column[1:] for column in zip(*csv.reader(file), strict=True)}
    numbers = {}
    for name, cells in list(columns.items())[1:]:
        try:
            numbers[name] = np.array([cell or "nan" for cell in cells], float)
        except ValueError:
            continue
    numbers = {name: values for name, values in numbers.items() if not np.isnan(values).all()}
    labels = list(itertools.takewhile(lambda name: name not in numbers and name != "note", columns))
    keys = list(zip(*(columns[name] for name in labels), strict=True))
    rows = {key: row for row, key in enumerate(keys)}
    return _Read(labels, rows, numbers) if len(rows) == len(keys) else None


def compare_table(result: Result, title: str, first: Path, second: Path) -> None:
    one, other = _read(first), _read(second)
    if one is None or other is None or one.labels != other.labels or one.rows.keys().isdisjoint(other.rows):
        return
    keys = list(one.rows | other.rows)
    names = [name for name in one.numbers if name in other.numbers]
    names = [name for name in names if name in _TESTS] if "estimate" in names else names
    pairs = {name: np.array([one.column(name, keys), other.column(name, keys)]) for name in names}
    labels = dict(zip(one.labels, zip(*keys, strict=True), strict=True))
    if "term" in labels and {"statistic", "p_fdr"} <= pairs.keys():
        terms = np.array(labels["term"])
        by_term = {
            term: (pairs["statistic"][:, terms == term], pairs["p_fdr"][:, terms == term])
            for term in dict.fromkeys(labels["term"])
        }
        add_agreement(result, by_term, "outcomes")
    sides = {f"{name}_{side}": pair[at] for name, pair in pairs.items() for at, side in enumerate(("first", "second"))}
    result.tables.append(Table(first.stem, title, {**labels, **sides}, "A cell is empty where that run lacks the row."))


def add_agreement(result: Result, by_term: dict[str, tuple[Array, Array]], unit: str) -> None:
    """For each term, its statistics and their p (FDR), each as the two runs × outcomes."""
    rows, figures = [], []
    for term, (statistic, p_fdr) in by_term.items():
        both = np.isfinite(statistic).all(axis=0)
        if not both.any():
            continue
        statistic, (first, second) = statistic[:, both], p_fdr[:, both] < 0.05
        varies = (np.ptp(statistic, axis=1) > 0).all()
        counts = (first & second, first & ~second, second & ~first, first & second & (statistic.prod(axis=0) < 0))
        rows.append(
            (term, int(both.sum()), np.asarray(np.corrcoef(statistic))[0, 1] if varies else None, *map(np.sum, counts))
        )
        if varies and term != "intercept" and not term.startswith(("site[", "site-")):
            x, y = statistic[:, :: -(-statistic.shape[1] // _PLOTTED_POINTS)]
            ends = [statistic.min(), statistic.max()]
            traces = [Trace(unit.capitalize(), x, y, "points"), Trace("Equal", ends, ends, "dashed")]
            figures.append(Plot(term, traces, "Statistic in the first run", "Statistic in the second run"))
    if rows:
        names = ("term", unit, "correlation", "in_both", "first_only", "second_only", "opposite_signs")
        caption = f"The correlation of the test statistics, and how many {unit} have p (FDR) below 0.05."
        result.tables.insert(
            1, Table("agreement", "Agreement", dict(zip(names, zip(*rows, strict=True), strict=True)), caption)
        )
        result.figures += figures[:_PLOTTED_TERMS]
