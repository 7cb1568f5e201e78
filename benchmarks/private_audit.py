"""Lower bounds on ε, from telling a dataset from its neighbour by what the gate releases.

The attacker knows everybody else's data and the noise of one colluding site, so only the two other
sites' replies are drawn. The added person sits at the bounds, where the sensitivity is reached.
"""

import math
from unittest.mock import patch

import numpy as np
from scipy.optimize import brentq
from scipy.stats import beta, norm

from benchmarks.private_trials import HeldCohort, added, private_step
from computations.catalogue.privacy import joint, private_summaries, regression, stacked
from computations.sites import Call
from computations.values import noised_total
from workers.protocol.packing import leaves
from workers.site.gate import noise

DELTA = 1e-6
VARIABLES = {
    "x": {"type": "number", "bounds": [-1, 1]},
    "y": {"type": "number", "bounds": [-1, 1]},
    "label": {"type": "category", "levels": ["no", "yes"]},
}
CLASSIFIER = {"computation": "private-classifier", "features": "x", "label": "label"}
GRADIENT = Call(joint.noised_gradient, (np.zeros(1), np.ones(1), np.zeros(2), 1 / 4), {})
STEPS = {
    "describe": ({"computation": "describe", "variables": ["x"]}, [Call(private_summaries.noised_summaries, (), {})]),
    "regression": (
        {"computation": "regression", "outcomes": "y", "formula": "x"},
        [Call(regression.noised_moments, (), {})],
    ),
    "joint": (CLASSIFIER, [GRADIENT] * 4),
}


def scaled_noise(factor):
    """A deliberately faulty gate, unless the factor is 1."""
    true = noise.discrete_gaussian
    return patch.object(
        noise, "discrete_gaussian", lambda steps, scale: true(steps, factor * scale) if factor else steps
    )


def error_rates(without, with_person, threshold, alpha):
    """Clopper-Pearson upper limits of the false positive and false negative rates, which hold together."""
    wrong = (without > threshold).sum(), (with_person <= threshold).sum()
    return [beta.ppf(1 - alpha / 2, k + 1, len(without) - k) if k < len(without) else 1 for k in wrong]


def plain_bound(without, with_person, threshold, alpha, delta=DELTA):
    """It assumes nothing of the mechanism, and needs many trials."""
    positive, negative = error_rates(without, with_person, threshold, alpha)
    return math.log(max((1 - negative - delta) / positive, 1))


def gaussian_bound(without, with_person, threshold, alpha):
    """It takes the errors to trade off as a Gaussian's do (Nasr et al. 2023), and needs few trials."""
    mu = -sum(norm.ppf(error_rates(without, with_person, threshold, alpha)))

    def excess(epsilon):
        return norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu) - DELTA

    return brentq(excess, 0, 500) if mu > 0 and excess(0) > 0 else 0.0


def _values(present, label=1):
    """Values beyond the bounds, which the step must clip."""
    return {
        "x": np.full(present, 9.0),
        "y": np.full(present, 9.0),
        "label": np.full(present, label),
        "held": np.zeros(present, bool),
    }


def audit_step(name, epsilon, factor, trials, alpha=0.05):
    settings, calls = STEPS[name]
    step = private_step(VARIABLES, epsilon=epsilon, **settings)

    def release(present):
        cohorts = [HeldCohort(site, "ABC", step, _values(count)) for site, count in (("A", present), ("B", 0))]
        totals = [added([cohort.answer(call, 1) for cohort in cohorts]) for call in calls]
        return np.concatenate([np.ravel(leaf) for leaf in leaves(totals)])

    with scaled_noise(0):
        absent, shift = release(0), release(1) - release(0)
    with scaled_noise(factor):
        direction = shift / np.var([release(0) for _ in range(100)], axis=0)
        without, with_person = (
            np.array([release(present) - absent for _ in range(trials)]) @ direction for present in (0, 1)
        )
    return gaussian_bound(without, with_person, shift @ direction / 2, alpha)


def audit_gate(epsilon, factor, trials, alpha=0.05):
    """Each entry of one long reply is a trial: the gate noises them independently."""
    cohort = HeldCohort("A", "ABC", private_step(VARIABLES, epsilon=epsilon, **STEPS["describe"][0]), _values(0))

    def release(value, count):
        return added([noise.add_noise(noised_total(np.full(count, part), 1, 1), cohort, 1) for part in (value, 0.0)])

    with scaled_noise(factor):
        threshold = 2.5 * release(0.0, 5000).std()
        return plain_bound(release(0.0, trials), release(1.0, trials), threshold, alpha)


def audit_stacked(epsilon, factor, trials, alpha=0.05):
    """The paper's neighbours: one person's label is changed."""
    step = private_step(VARIABLES, epsilon=epsilon, method="stacked", ridge=100, **CLASSIFIER)
    call, true = Call(stacked.own_classifier, (np.zeros(1), np.ones(1), 1), {}), stacked.objective_noise

    def release(label, count):
        return np.array([HeldCohort("B", "ABC", step, _values(1, label)).answer(call, 1).sum() for _ in range(count)])

    with patch.object(stacked, "objective_noise", lambda size, slack: factor * true(size, slack)):
        threshold = np.quantile(release(0, 300), 0.88)
        return plain_bound(release(0, trials), release(1, trials), threshold, alpha, delta=0)
