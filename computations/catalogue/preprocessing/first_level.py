"""One run's response to a task, by nilearn's general linear model."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from computations.arrays import Array
from computations.catalogue.preprocessing.time_courses import LEAST_FREEDOM
from computations.damage import reading
from computations.errors import BadInput

Events = dict[str, list[tuple[float, float, float]]]


def read_events(path: Path) -> Events:
    """Onset, duration and height, by trial type. Without that column, all events are of the type `task`."""
    events: Events = {}
    with reading(path, "BIDS events"), path.open(newline="", encoding="utf-8-sig") as file:
        for line, row in enumerate(csv.DictReader(file, delimiter="\t", restval=""), 2):
            if (condition := row.get("trial_type", "task").strip()) in ("", "n/a"):
                continue
            try:
                onset, duration = float(row["onset"]), float(row["duration"].replace("n/a", "0"))
            except (KeyError, ValueError):
                onset = duration = np.nan
            if not (np.isfinite(onset) and 0 <= duration < np.inf):
                raise BadInput(f"line {line} of {path} has no onset and duration in seconds", code="acquisition")
            events.setdefault(condition, []).append((onset, duration, 1))
    return events


def fit_contrasts(
    values: Array, times: Array, events: Events, nuisance: Array, contrasts: Mapping[str, Mapping[str, float]]
) -> Iterator[tuple[str, Array, Array]]:
    """Each contrast's name, effect and t, under SPM's haemodynamic response and AR(1) noise."""
    from nilearn.glm import compute_contrast
    from nilearn.glm.first_level import compute_regressor, run_glm

    expected = {name: compute_regressor(np.transpose(trials), "spm", times)[0][:, 0] for name, trials in events.items()}
    expected = {name: response for name, response in expected.items() if np.ptp(response) > 1e-6}
    design = np.column_stack([*expected.values(), nuisance, np.ones(len(times))])
    for name, weights in contrasts.items():
        for condition in set(weights) - set(expected):
            raise BadInput(f'the contrast {name} needs "{condition}" events within the run', code="acquisition")
    if np.linalg.matrix_rank(design) < design.shape[1] or len(design) - design.shape[1] < LEAST_FREEDOM:
        raise BadInput("the conditions cannot be told from each other or from the confounds", code="acquisition")
    labels, fits = run_glm(values.astype(float), design, "ar1")
    for name, weights in contrasts.items():
        vector = np.zeros(design.shape[1])
        vector[: len(expected)] = [weights.get(condition, 0) for condition in expected]
        contrast = compute_contrast(labels, fits, vector, "t")
        yield name, contrast.effect_size().ravel(), contrast.stat()
