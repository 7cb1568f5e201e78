"""Adapting to a site with few labels. Both steps happen at that site, and send nothing."""

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.learning.learner import Noise
from computations.catalogue.learning.normalisation import mean_and_variance
from computations.catalogue.learning.shards import Role, roles, row_keys
from computations.cohort import Cohort
from computations.contract import site_step

_EVENNESS = 0.1
"""How far variances are shrunk towards their mean, lest a nearly silent feature be magnified."""


@site_step.each("At the site to adapt to, a scaling that gives its features the other sites' means and variances")
def align_features(cohort: Cohort, pooled: Array) -> None:
    """The others' moments are the pooled ones less the site's own, so no sum ever lacks a site."""
    (own,) = cohort.recall("own_moments")
    if cohort.site != cohort.parameters.adapt_to or min(own[0].max(), (pooled - own)[0].max()) < 2:
        return
    (own_mean, own_variance), (mean, variance) = mean_and_variance(own), mean_and_variance(pooled - own)
    floor = _EVENNESS * variance.mean() + 1e-30
    ratio = np.sqrt((variance + floor) / (own_variance + floor))
    scaling = cohort.parameters.site_network(cohort).scaling
    cohort.remember("scaling", (own_mean - (mean - scaling.mean) / ratio, scaling.gain * ratio))


def evenly(guess: Integers, confidence: Array, sure: Mask) -> Mask:
    """The same share of each predicted class, its surest first (Zou et al. 2018).

    Otherwise the class of which the model is surer would, on training again, draw in the whole site.
    """
    classes = [np.flatnonzero(guess == one) for one in np.unique(guess)]
    share, chosen = min(sure[members].mean() for members in classes), np.zeros_like(sure)
    for members in classes:
        chosen[members[np.argsort(-confidence[members], kind="stable")[: round(share * len(members))]]] = True
    return chosen


def within_cell_rule(person: Integers, confidence: Array, chosen: Mask, min_cell: int) -> Mask:
    """Drop the least sure people until neither those with a pseudo-label nor those without are too few."""
    chosen, everyone = chosen.copy(), len(set(person))
    while 0 < everyone - len(set(person[chosen])) < min_cell and chosen.any():
        chosen &= person != person[chosen][confidence[chosen].argmin()]
    return chosen & (len(set(person[chosen])) >= min_cell)


@site_step.each("At the site to adapt to, labels for the unlabelled scans of which the model is sure")
def pseudo_label(cohort: Cohort, weights: Array) -> None:
    parameters, rows = cohort.parameters, np.flatnonzero(roles(cohort) == Role.UNLABELLED)
    if not len(rows):
        return
    noise = Noise(row_keys(cohort)[rows], parameters.seed)
    probabilities = parameters.learner(cohort).sampled(weights, rows, noise, parameters.samples).mean(axis=0)
    guess, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    sure = confidence > parameters.confidence
    sure = sure & (guess > 0) if parameters.is_baseline else evenly(guess, confidence, sure)
    chosen = within_cell_rule(cohort.person[rows], confidence, sure, cohort.rules.min_cell)
    labels = np.full(len(cohort), -1)
    labels[rows[chosen]] = guess[chosen]
    cohort.remember("pseudo_labels", labels)
