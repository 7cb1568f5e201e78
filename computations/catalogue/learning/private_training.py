"""DP-SGD (Abadi et al. 2016) on full batches, and private held-out scores.

The accountant gives no credit for sampling, so a step on everyone costs what a step on a batch would.
"""

import math
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.learning.adam import adam_state, adam_step
from computations.catalogue.learning.evaluation import Classifier, scored_people
from computations.catalogue.learning.learner import Shapes, penalised, size_of
from computations.catalogue.learning.normalisation import Scaling, adopt_scaling
from computations.catalogue.learning.scores import auc, binary_confusion, macro_f1, score_histogram
from computations.catalogue.learning.shards import held_out
from computations.catalogue.learning.training import Trained
from computations.catalogue.privacy import scaling
from computations.cohort import Cohort
from computations.contract import site_step
from computations.private import middle_and_reach, noise_sd, visit_weights
from computations.results import Result
from computations.sites import Sites, State
from computations.values import noised_total

_LARGEST_WEIGHT = 100.0
_BINS, _REACH = 8, 2.0
"""Few bins, since each gets noise."""


def tamed(weights: Array, shapes: Shapes) -> Array:
    """Whether a step fails must depend on nobody, so weights that would misfit or overflow are dealt with first."""
    return np.asarray(
        np.clip(np.nan_to_num(np.reshape(weights, size_of(shapes)).astype(float)), -_LARGEST_WEIGHT, _LARGEST_WEIGHT)
    )


@site_step.sum("The sum of each person's clipped gradient, with noise")
def noisy_gradient(cohort: Cohort, weights: Array, share: float) -> Array:
    parameters, rows = cohort.parameters, np.flatnonzero(~held_out(cohort))
    network = parameters.learner(cohort)
    shares = visit_weights(cohort)[rows]
    total = network.clipped_gradient(tamed(weights, network.shapes), rows, parameters.clip, shares)
    return noised_total(total, parameters.clip, share, "training")


async def train_privately(
    sites: Sites, parameters: Classifier, shapes: Shapes, weights: Array, people: float, share: float
) -> Trained:
    """Spend `share` of the budget. `people` is a private estimate of how many train."""
    plan, decaying = parameters.schedule, penalised(shapes)

    async def step(state: State) -> bool:
        sites.status = f"private step {state['adam']['steps'] + 1} of {plan.epochs}"
        gradient = await sites.sum(noisy_gradient, state["weights"], share / plan.epochs) / people
        gradient += plan.weight_decay * decaying * state["weights"]
        adam_step(state["weights"], gradient, state["adam"], plan.learning_rate)
        return bool(state["adam"]["steps"] >= plan.epochs)

    end = await sites.loop(step, {"weights": weights.copy(), "adam": adam_state(weights)})
    return Trained(end["weights"], plan.epochs, stopped_early=False)


@site_step.sum("How many held-out people have each label and score, with noise", once=True)
def noisy_scores(cohort: Cohort, weights: Array) -> dict[str, Array]:
    """With two classes a person is in one cell. With more, in one of each class's histogram and of the confusion."""
    weights = tamed(weights, cohort.parameters.learner(cohort).shapes)
    probabilities, rows = scored_people(cohort, weights, np.flatnonzero(held_out(cohort)))
    labels, classes = cohort.category(cohort.parameters.label)[rows], probabilities.shape[1]
    scored = range(classes == 2, classes)
    counts = {
        "histograms": np.stack([score_histogram(probabilities[:, k], labels == k, _BINS, _REACH) for k in scored])
    }
    if classes > 2:
        confusion = np.bincount(labels * classes + probabilities.argmax(axis=1), minlength=classes**2)
        counts["confusion"] = confusion.reshape(classes, classes)
    cells = {"histograms": len(scored), "confusion": 1}
    return {
        name: noised_total(values.astype(float), np.sqrt(cells[name]), 1 / len(counts), "held out")
        for name, values in counts.items()
    }


async def evaluate_privately(sites: Sites, parameters: Classifier, weights: Array) -> Result:
    if not parameters.holdout:
        return Result()
    counts = await sites.sum(noisy_scores, weights)
    confusion = counts.get("confusion", binary_confusion(counts["histograms"][0]))
    metrics = {"auc": float(np.mean([auc(one) for one in counts["histograms"]])), "macro_f1": macro_f1(confusion)}
    spread = noise_sd(sites, parameters, np.sqrt(len(counts["histograms"])), 1 / len(counts))
    warning = f"The held-out scores rest on counts that each have noise with a standard deviation of {spread:.2g}."
    return Result(metrics=metrics, warnings=[warning])


async def scale_privately(sites: Sites, parameters: Any) -> tuple[Scaling, float, float]:
    """The scaling, about how many people train, and the share of the budget that is left.

    Images are too wide to be located at a useful price, so their bounds alone scale them.
    """
    layout, (middle, reach) = sites.layouts[parameters.features], middle_and_reach(sites.variables[parameters.features])
    size = math.prod(parameters.coarse_shape(layout))
    if layout.grid:
        people, spent = max(float(await sites.sum(scaling.training_people)), 1), scaling.COUNT
        centre, scale = np.zeros(size), np.ones(size)
    else:
        found = await scaling.private_scaling(sites, parameters)
        people, spent, centre, scale = found.people, found.spent, found.centre, found.scale / math.sqrt(size)
    return await Scaling(middle + reach * centre, 1 / (reach * scale)).share(sites), people, 1 - spent


SITE_STEPS = (*scaling.SITE_STEPS, adopt_scaling, noisy_gradient, noisy_scores)
