"""For whom a classifier works: scores, gaps and calibration by group, from counts and within the cell rule."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.learning.scores import Counts, bin_edges, class_metrics, merged_bins
from computations.figures import Plot, Trace
from computations.results import Result, Table
from computations.sites import Thresholds

Groups = Sequence[tuple[str, dict[str, Counts]]]
_CALIBRATION_BINS = 10
_SCORES = ("auc", "macro_f1", "sensitivity", "specificity", "calibration_error")


def _by_tenths(histogram: Counts) -> Array:
    """For each tenth of the probability: the negatives, the positives, and the positives that the model expects."""
    middles = bin_edges(2 * histogram.shape[1])[::2]
    tenth = (middles * _CALIBRATION_BINS).astype(int)
    return np.array([np.bincount(tenth, row, _CALIBRATION_BINS) for row in (*histogram, histogram.sum(0) * middles)])


def calibration_error(histograms: Counts) -> float:
    """The expected calibration error over tenths of the probability, as a mean over the scored classes."""
    tenths = np.array([_by_tenths(histogram) for histogram in histograms])
    return float(np.abs(tenths[:, 1] - tenths[:, 2]).sum() / histograms.sum())


def _calibration_trace(label: str, histogram: Counts, min_cell: int) -> Trace:
    tenths = _by_tenths(histogram)
    negative, positive, expected = np.add.reduceat(tenths, merged_bins(tenths[:2], min_cell), axis=1)
    people = negative + positive
    return Trace(label, expected / people, positive / people, "line" if len(people) > 1 else "points")


def withheld(sizes: Integers, thresholds: Thresholds) -> Mask:
    """Of groups × cells, the groups with a small cell, and as many more as hide those from subtraction."""
    hidden = np.asarray(thresholds.too_few(sizes).any(axis=1))
    for group in np.argsort(sizes.sum(axis=1), kind="stable"):
        if sizes[group].any() and thresholds.too_few(sizes[hidden].sum(axis=0)).any():
            hidden[group] = True
    return hidden


def _group_rows(variable: str, groups: Groups, thresholds: Thresholds) -> list[dict[str, Any]]:
    confusions = np.array([counts["confusion"] for _, counts in groups])
    hidden = withheld(confusions.sum(axis=2), thresholds)
    # A rate with the size of its class would give back a small count of errors.
    rates_hidden = [withheld(confusions[:, k], thresholds) for k in range(2)] if confusions.shape[1] == 2 else []
    rows = []
    for index, (group, counts) in enumerate(groups):
        row: dict[str, Any] = {"variable": variable, "group": group, "people": None, **dict.fromkeys(_SCORES, np.nan)}
        if hidden[index]:
            row["note"] = f"withheld: a class holds fewer than {thresholds.min_cell} here or in another group"
        else:
            row |= class_metrics(counts) | {"calibration_error": calibration_error(counts["histograms"])}
            row |= {"people": int(counts["confusion"].sum()), "note": ""}
            for k, (rate, hide) in enumerate(zip(("specificity", "sensitivity"), rates_hidden, strict=False)):
                if hide[index]:
                    row["note"] = f"a rate that rests on fewer than {thresholds.min_cell} people is withheld"
                elif size := counts["confusion"][k].sum():
                    row[rate] = counts["confusion"][k, k] / size
        rows.append(row)
    return rows


def _gap(rows: Sequence[Mapping[str, Any]], score: str) -> float:
    known = [row[score] for row in rows if np.isfinite(row[score])]
    return float(np.ptp(known)) if len(known) > 1 else np.nan


def add_fairness(
    result: Result,
    overall: dict[str, Counts],
    groups: Mapping[str, Groups],
    levels: Sequence[str],
    thresholds: Thresholds,
) -> None:
    result.metrics["calibration_error"] = calibration_error(overall["histograms"])
    present = {name: [one for one in named if one[1]["confusion"].any()] for name, named in groups.items()}
    rows = {name: _group_rows(name, named, thresholds) for name, named in present.items()}
    if rows:
        every = [row for named in rows.values() for row in named]
        columns = {name: [row[name] for row in every] for name in ("variable", "group", "people", *_SCORES, "note")}
        gaps = {"variable": list(rows)} | {score: [_gap(named, score) for named in rows.values()] for score in _SCORES}
        result.tables += [
            Table("fairness", "Scores by group", columns, "Small groups give uncertain scores."),
            Table("gaps", "Gaps between groups", gaps, "The highest group's score less the lowest group's."),
        ]
    if len(levels) > 2:
        return
    shown = {"Calibration": [("everyone", overall)]} | {
        f"Calibration by {name}": [one for one, row in zip(present[name], rows[name], strict=True) if row["people"]]
        for name in rows
    }
    for title, named in shown.items():
        if traces := [_calibration_trace(n, counts["histograms"][0], thresholds.min_cell) for n, counts in named]:
            ideal = Trace("ideal", [0, 1], [0, 1], "dashed")
            axes = f"Predicted probability of {levels[1]}", f"Share with {levels[1]}"
            result.figures.append(Plot(title, [*traces, ideal], *axes))
