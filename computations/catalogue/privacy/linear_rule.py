"""What both private classifiers produce, and its noised scores on the held-out people."""

from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.learning import scores
from computations.catalogue.privacy.scaling import features_of, octaves, part_of, shrunk
from computations.cohort import Cohort
from computations.contract import site_step
from computations.figures import Plot, Trace
from computations.private import noise_sd
from computations.results import Result
from computations.sites import Sites
from computations.values import noised

Rule = dict[str, Array]
"""`weights` with the intercept last. A stacked rule applies them to soft labels, from the sites' `first` weights."""

BINS, SIZE_SHARE = 10, 0.1
_OCTAVES = 3.0


def with_intercept(x: Array, constant: float = 1) -> Array:
    wider = np.empty((len(x), x.shape[1] + 1), order="F")
    wider[:, :-1], wider[:, -1] = x, constant
    return wider


def soft_labels(x: Array, first: Array) -> Array:
    return np.asarray(np.tanh(with_intercept(x) @ np.reshape(first, (-1, x.shape[1] + 1)).T))


def margins(rule: Rule, x: Array) -> Array:
    """Positive for the second level of the label. `x` is in the units of `within_bounds`."""
    return np.asarray(
        with_intercept(soft_labels(x, rule["first"]) if "first" in rule else x) @ np.ravel(rule["weights"])
    )


def signs(cohort: Cohort) -> Array:
    return np.asarray(2.0 * cohort.category(cohort.parameters.label) - 1)


def _held_out(cohort: Cohort, rule: Rule) -> tuple[Array, Array, Array]:
    rows = part_of(cohort, held_out=True)
    x, weight = features_of(cohort, held_out=True)
    return margins(rule, x), signs(cohort)[rows], weight


@site_step.sum("A noised count of the held-out people, and the noised size of their scores", once=True)
def score_size(cohort: Cohort, rule: Rule, guess: float) -> Array:
    margin, _, weight = _held_out(cohort, rule)
    rows = with_intercept(octaves(np.abs(margin), guess, _OCTAVES)[:, None] / _OCTAVES, 0.5)
    return noised(weight * rows, 1.12, SIZE_SHARE, "held out")


@site_step.sum("A noised histogram of the held-out people's scores, by class", once=True)
def score_counts(cohort: Cohort, rule: Rule, size: float) -> Array:
    margin, sign, weight = _held_out(cohort, rule)
    cell = (sign > 0) * BINS + np.digitize(margin, 0.7 * float(size) * np.arange(1 - BINS // 2, BINS // 2), right=True)
    return noised(weight * np.eye(2 * BINS)[cell], 1, 1 - SIZE_SHARE, "held out")


SITE_STEPS = (score_size, score_counts)


async def held_out_scores(sites: Sites, parameters: Any, rule: Rule, guess: float) -> Result:
    """`guess` is the size that a margin is expected to have."""
    doublings, half = await sites.sum(score_size, rule, guess)
    noise = noise_sd(sites, parameters, 1.12, SIZE_SHARE)
    people = max(2 * half, 2 * noise)
    size = guess * 2 ** (_OCTAVES * np.clip(shrunk(np.array([doublings / people]), noise / people, 0.5)[0], -1, 1))
    histogram = (await sites.sum(score_counts, rule, float(size))).reshape(2, BINS)

    result = Result(
        metrics={"auc": scores.auc(histogram), "macro_f1": scores.macro_f1(scores.binary_confusion(histogram))}
    )
    # Each count of the histogram moves the AUC by its bin's rank within the other class, which is near uniform.
    classes = np.maximum(histogram.sum(axis=1), 1)
    blur = noise_sd(sites, parameters, 1, 1 - SIZE_SHARE) * np.sqrt(BINS / 8 * np.sum(classes**-2.0))
    result.metrics["auc_noise_sd"] = min(float(blur), 0.5)
    if blur > 0.05:
        result.warnings.append(
            "The held-out scores are rough beside their noise. Hold out more people, or raise epsilon."
        )
    traces = [scores.roc_trace("held out", histogram, 1), Trace("chance", [0, 1], [0, 1], "dashed")]
    caption = "From a noised histogram of the held-out people's scores."
    result.figures.append(Plot("ROC curve", traces, "False positive rate", "True positive rate", caption=caption))
    return result
