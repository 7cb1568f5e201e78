"""Held-out scores of a classifier from counts that add up over sites. Counts may carry noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers
from computations.figures import Plot, Trace
from computations.results import Result, Table
from computations.sites import Thresholds

BINS = 512
_LOG_ODDS = 12.0
Counts = NDArray[Any]


def bin_edges(bins: int = BINS, reach: float = _LOG_ODDS) -> Array:
    """The inner edges, as probabilities evenly spaced in log odds. An even `bins` puts one at 0.5."""
    return np.asarray(1 / (1 + np.exp(-reach * (2 * np.arange(1, bins) / bins - 1))))


def score_histogram(probability: Array, positive: NDArray[Any], bins: int = BINS, reach: float = _LOG_ODDS) -> Integers:
    """2 × bins: the negatives and the positives by score. Each row of the input is in one cell."""
    cell = np.asarray(positive, int) * bins + np.searchsorted(bin_edges(bins, reach), probability)
    return np.bincount(cell, minlength=2 * bins).reshape(2, bins)


def binary_confusion(histogram: Counts) -> Counts:
    """True class × predicted class at a probability of 0.5."""
    return np.asarray(histogram.reshape(2, 2, -1).sum(axis=2))


def class_counts(probabilities: Array, labels: Integers) -> dict[str, Integers]:
    """The confusion matrix, and a histogram of each class against the rest (of two classes, the second)."""
    classes = probabilities.shape[1]
    confusion = np.bincount(labels * classes + probabilities.argmax(axis=1), minlength=classes**2)
    scored = range(classes == 2, classes)
    return {
        "confusion": confusion.reshape(classes, classes),
        "histograms": np.stack([score_histogram(probabilities[:, k], labels == k) for k in scored]),
    }


def auc(histogram: Counts) -> float:
    """The chance that a positive outscores a negative, with a tie counting half. NaN without both."""
    negative, positive = np.asarray(histogram, float)
    if min(negative.sum(), positive.sum()) <= 0:
        return np.nan
    wins = positive @ (np.cumsum(negative) - negative / 2)
    return float(np.clip(wins / (negative.sum() * positive.sum()), 0, 1))


def macro_f1(confusion: Counts) -> float:
    """The mean F1 of the classes that occur or are predicted."""
    counts = np.maximum(confusion, 0).astype(float)
    size = counts.sum(axis=0) + counts.sum(axis=1)
    return float(np.mean(2 * np.diag(counts)[size > 0] / size[size > 0])) if size.any() else np.nan


def class_metrics(counts: dict[str, Counts]) -> dict[str, float]:
    areas = [area for area in map(auc, counts["histograms"]) if np.isfinite(area)]
    return {"auc": float(np.mean(areas)) if areas else np.nan, "macro_f1": macro_f1(counts["confusion"])}


def _publishable(counts: Counts, min_cell: int) -> bool:
    return bool(counts.any() and np.all((counts == 0) | (counts >= min_cell)))


def merged_bins(histogram: Counts, min_cell: int) -> Integers:
    """Where each run of bins starts, such that in every row a run holds nobody or at least `min_cell`."""
    starts, held = [0], np.zeros(len(histogram))
    for index, column in enumerate(histogram.T):
        if _publishable(held, min_cell) and column.any():
            starts.append(index)
            held[:] = 0
        held += column
    while len(starts) > 1 and not _publishable(histogram[:, starts[-1] :].sum(axis=1), min_cell):
        starts.pop()
    return np.array(starts)


def roc_trace(label: str, histogram: Counts, min_cell: int) -> Trace:
    """It passes through the point of the confusion table, so that the two differ by no small count either."""
    counts = np.maximum(histogram, 0)
    halves = np.array_split(counts, 2, axis=1)
    parts = halves if all(_publishable(half.sum(axis=1), min_cell) for half in halves) else [counts]
    merged = np.hstack([np.add.reduceat(part, merged_bins(part, min_cell), axis=1) for part in parts])[:, ::-1]
    rates = np.cumsum(np.pad(merged, ((0, 0), (1, 0))), axis=1) / np.maximum(merged.sum(axis=1, keepdims=True), 1)
    return Trace(label, rates[0], rates[1])


def confusion_table(confusion: Integers, levels: Sequence[str], thresholds: Thresholds) -> Table:
    """A row with a small cell is withheld whole, or subtraction would give that cell back."""
    hidden = np.asarray(thresholds.too_few(confusion).any(axis=1))
    columns = {
        f"predicted {level}": [None if hide else int(count) for count, hide in zip(column, hidden, strict=True)]
        for level, column in zip(levels, confusion.T, strict=True)
    }
    notes = [f"withheld: a cell holds fewer than {thresholds.min_cell}" if hide else "" for hide in hidden]
    return Table("confusion", "Held-out people by class", {"true": list(levels), **columns, "note": notes})


def held_out_result(counts: dict[str, Counts], levels: Sequence[str], thresholds: Thresholds) -> Result:
    """Metrics, confusion table and ROC curves from the total of `class_counts`, within the cell rule."""
    people = counts["confusion"].sum(axis=1)
    if thresholds.too_few(people).any() or np.count_nonzero(people) < 2:
        warning = (
            f"There are no held-out scores: they need two classes, and at least {thresholds.min_cell} held-out "
            "people in each class that occurs. Hold out more people."
        )
        return Result(metrics={"auc": np.nan, "macro_f1": np.nan}, warnings=[warning])
    scored = zip(levels[len(levels) == 2 :], counts["histograms"], strict=True)
    traces = [roc_trace(level, one, thresholds.min_cell) for level, one in scored if one[1].any()]
    curve = Plot(
        "ROC curve",
        [*traces, Trace("chance", [0, 1], [0, 1], "dashed")],
        "False positive rate",
        "True positive rate",
        caption=f"Held-out people. Score bins are merged until each holds nobody or at least {thresholds.min_cell}.",
    )
    table = confusion_table(counts["confusion"], levels, thresholds)
    return Result(tables=[table], figures=[curve], metrics=class_metrics(counts))
