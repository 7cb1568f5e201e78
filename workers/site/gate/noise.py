"""The only way out of a private step: clip, round to a grid, add discrete noise, and keep count.

The noise of the sites that do not collude is a sum of discrete Gaussians. Its ρ exceeds that of one
discrete Gaussian of the same variance by at most 10 × entries × sites × exp(−π²σ²), for each site's σ
in grid steps (Kairouz, Liu and Steinke 2021). With σ of at least MIN_STEPS, no float can hold that excess.
"""

import math
from typing import Any, get_args

import numpy as np

from computations.arrays import Array, Integers
from computations.cohort import Cohort
from computations.errors import Refusal
from computations.opening import held_out_rows
from computations.private import gaussian_measurement, pure_share_left, site_noise
from computations.values import Among, Bounded, Noised, Perturbed
from workers.protocol.packing import flatten, leaves, rebuild

GRID = 2.0**22
"""Grid steps in the length to which a person is clipped."""
MIN_STEPS = 16
MIN_SHARE = 1e-7
_PARTS = get_args(Among)


def spend(spent: Array | None, value: Any, verb: str, parameters: Any) -> Array:
    """Add a reply's shares to `spent`: shares of ρ and of pure ε, by the part of the cohort that pays."""
    spent = np.zeros((2, len(_PARTS))) if spent is None else spent.copy()
    for leaf in leaves(value):
        if not isinstance(leaf, Noised if verb == "sum" else Perturbed):
            raise Refusal("noise", "a step with epsilon may send only noised values. Its computation must be corrected")
        if not (leaf.share >= MIN_SHARE or (leaf.share == 0 and isinstance(leaf, Perturbed))):
            raise Refusal("noise", f"a release must take at least {MIN_SHARE:g} of the step's budget. Use fewer")
        divided = getattr(parameters, "holdout", None) is not None
        spent[int(isinstance(leaf, Perturbed)), _PARTS.index(leaf.among) if divided else 0] += leaf.share
    for gaussian, pure in (spent[:, :1] + spent[:, 1:]).T:
        if gaussian and pure:
            gaussian = 1 - pure_share_left(parameters, gaussian)
        if gaussian + pure > 1 + 1e-9:
            raise Refusal("epsilon_budget", "the step has spent its epsilon. Further answers need a new run")
    return spent


def add_noise(value: Any, cohort: Cohort, colluders: int) -> Any:
    def protect(leaf: Noised | Perturbed) -> Any:
        if isinstance(leaf, Perturbed):
            return np.array(leaf.values, float) if leaf.share else np.zeros(np.shape(leaf.values))
        if not 0 < leaf.clip < math.inf:
            raise Refusal("noise", "a noised value needs a clipping length above zero")
        sites = len(cohort.roster)
        total = _clipped_sum(leaf, cohort) if leaf.by_row else np.asarray(leaf.values, float) / leaf.clip
        if not np.isfinite(total).all():
            raise Refusal("noise", "a noised total must be a finite number. Its computation must be corrected")
        # Rounding, and the error of the floats before it, move each entry by less than two steps between neighbours.
        sensitivity = GRID + 2 * math.sqrt(total.size)
        scale = max(sensitivity * site_noise(cohort.parameters, leaf.share, sites, colluders), MIN_STEPS)
        steps = discrete_gaussian(np.rint(total * GRID).astype(np.int64), scale)
        # This bound makes one step of the ring one step of the grid, so that nothing is rounded after the noise.
        step = leaf.clip / GRID
        return Bounded(steps * step, step * 2.0**62 / sites, 64)

    return rebuild(flatten(value, protect), lambda leaf: leaf)


def discrete_gaussian(steps: Integers, scale: float) -> Integers:
    """OpenDP draws from the operating system's entropy, so nobody can repeat or predict the noise."""
    if not steps.size:
        return steps
    return np.array(gaussian_measurement(scale)(steps.ravel().copy()), np.int64).reshape(steps.shape)


def _people(cohort: Cohort, among: Among) -> tuple[int, Integers]:
    """The number of rows, and the first of each person."""
    person, held = cohort.person, held_out_rows(cohort)
    if among != "everyone" and held is not None:
        person = person[held == (among == "held out")]
    return len(person), np.flatnonzero(np.diff(person, prepend=-1))


def _clipped_sum(leaf: Noised, cohort: Cohort) -> Array:
    """In units of the clipping length. A person with a NaN is left out, since an error would tell of them."""
    count, starts = cohort.cached(f"noise.people.{leaf.among}", lambda: _people(cohort, leaf.among))
    shape = np.shape(leaf.values)[1:]
    rows = np.asarray(leaf.values, float).reshape(count, math.prod(shape))
    with np.errstate(over="ignore", invalid="ignore"):
        if len(starts) < len(rows):
            rows = np.add.reduceat(rows, starts)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    if not (finite := np.isfinite(lengths)).all():
        rows, lengths = rows[finite], lengths[finite]
    return np.asarray((1 / np.maximum(lengths, leaf.clip)) @ rows).reshape(shape)
