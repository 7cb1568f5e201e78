"""Means and spreads of the inputs, pooled over the people who train."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask
from computations.catalogue.learning.shards import Role, members, own_shards, roles
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.saved_model import SavedModel
from computations.sites import Sites, Thresholds

_BLOCK = 2**17
_SAMPLE = 128
"""Rows enough for their median to be a value that nearly everyone has."""


@dataclass(frozen=True)
class Scaling:
    mean: Array
    gain: Array
    """Zero for a column that is constant or withheld."""

    @classmethod
    def of(cls, sums: Array, evenness: float = 0, what: str = "every input") -> "Scaling":
        """From `moment_sums`. `evenness` shrinks each variance towards their mean, all the way at 1."""
        mean, variance = mean_and_variance(sums)
        if not (varies := variance > 0).any():
            raise BadInput(f"{what} is the same for all who train", shareable=True)
        spread = np.sqrt((1 - evenness) * variance + evenness * variance[varies].mean())
        return cls(mean, np.divide(1, spread, out=np.zeros_like(mean), where=varies))

    @classmethod
    def at(cls, cohort: Cohort) -> "Scaling":
        return cls(*cohort.recall("scaling"))

    @classmethod
    def saved_in(cls, model: SavedModel) -> "Scaling":
        return cls(model.arrays["input.mean"], model.arrays["input.gain"])

    @property
    def arrays(self) -> dict[str, Array]:
        return {"input.mean": self.mean, "input.gain": self.gain}

    def __call__(self, values: Array) -> Array:
        centred = values - self.mean
        centred *= self.gain
        return centred

    def __getitem__(self, columns: slice) -> "Scaling":
        return Scaling(self.mean[columns], self.gain[columns])

    async def share(self, sites: Sites) -> "Scaling":
        await sites.each(adopt_scaling, self.mean, self.gain)
        return self


def moment_sums(observations: Array, rows: Integers) -> Array:
    """3 × columns: the number of rows, and the sums of each row's mean and mean square."""
    sums = np.zeros((3, observations.shape[2]))
    for part in np.array_split(rows, 1 + len(rows) // (16 + _BLOCK // observations.shape[2])):
        vectors = observations[part].astype(float, copy=False)
        sums[0] += len(part)
        sums[1:] += np.array([vectors.sum(axis=(0, 1)), np.einsum("ijk,ijk->k", vectors, vectors)]) / vectors.shape[1]
    return sums


def mean_and_variance(sums: Array) -> tuple[Array, Array]:
    mean, square = sums[1:] / np.maximum(sums[0], 1)
    return mean, np.where(square - mean**2 > 1e-12 * square, square - mean**2, 0)


def _grouped(cohort: Cohort) -> list[Integers]:
    """The rows of each group of shards. Unlabelled people may join the first, unless they are too few."""
    rows = [members(cohort, group) for group in cohort.recall("moment_groups")]
    if cohort.recall("with_unlabelled") and not cohort.rules.too_few(np.array(own_shards(cohort)[0].unlabelled)):
        rows[0] = np.union1d(rows[0], np.flatnonzero(roles(cohort) == Role.UNLABELLED))
    return rows


def people_marked(cohort: Cohort, rows: Integers, marked: Mask) -> Integers:
    """For each column of `marked`, which has only these rows, how many people have a mark."""
    firsts = np.flatnonzero(np.diff(cohort.person[rows], prepend=-1))
    return np.asarray((marked if len(firsts) == len(rows) else np.logical_or.reduceat(marked, firsts)).sum(axis=0))


@site_step.count("For how many of the people who train each input is not 0, not 1, and not the site's median")
def count_inputs(cohort: Cohort, groups: list[Integers], with_unlabelled: bool) -> Integers:
    """Groups × 3 × columns. An input that is the same for all but a few singles them out, whatever that value is."""
    cohort.remember("with_unlabelled", with_unlabelled)
    cohort.remember("moment_groups", groups)
    cohort.rules.require_update(int(own_shards(cohort)[0].people.sum()))
    observations, judged = cohort.parameters.observations(cohort), _grouped(cohort)
    if with_unlabelled and cohort.recall("own_moments") is not None:
        # The earlier sums could be subtracted.
        judged.append(np.setdiff1d(judged[0], members(cohort, groups[0])))
    sample = np.sort(observations[:: 1 + len(observations) // _SAMPLE, 0], axis=0)
    differing = [(observations != usual).any(axis=1) for usual in (0, 1, sample[len(sample) // 2])]
    return np.array([[people_marked(cohort, rows, differs[rows]) for differs in differing] for rows in judged])


def withheld_inputs(counts: Integers, min_cell: int) -> Mask:
    return np.asarray(Thresholds(min_cell=min_cell).too_few(counts).any(axis=(0, 1)))


def releasable(cohort: Cohort) -> Mask:
    return ~withheld_inputs(cohort.pooled(count_inputs), cohort.rules.min_cell)


@site_step.sum("The sum and the sum of squares of each input over the people who train")
def input_moments(cohort: Cohort) -> Array:
    observations = cohort.parameters.observations(cohort)
    groups = _grouped(cohort)
    sums = np.stack([moment_sums(observations, rows) for rows in groups]) * releasable(cohort)
    cohort.remember("own_moments", sums)
    return sums


def last_scaled(cohort: Cohort) -> dict[str, NDArray[Any]]:
    """For keeping scaled inputs from round to round. A new scaling empties it."""
    return cohort.cached("last scaled", dict)


@site_step.each("The pooled mean and spread of each input")
def adopt_scaling(cohort: Cohort, mean: Array, gain: Array) -> None:
    """A private step has no exact counts, and needs none."""
    last_scaled(cohort).clear()
    cohort.remember("scaling", (mean, gain if cohort.parameters.is_private else gain * releasable(cohort)))


SITE_STEPS = (count_inputs, input_moments, adopt_scaling)


async def pool_moments(sites: Sites, groups: list[Integers], with_unlabelled: bool = False) -> Array:
    """Groups × `moment_sums`, with zeros for the columns that the cell rule withholds."""
    await sites.sum(count_inputs, groups, with_unlabelled)
    return await sites.sum(input_moments)
