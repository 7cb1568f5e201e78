"""The released columns of a wide variable that vary, with their pooled means and standard deviations.

After `pool_columns`, a site step reads just these columns through `standardised`.
"""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.multivariate.released import (
    RELEASE_STEPS,
    Released,
    first_pass,
    held,
    read_columns,
    release_columns,
    released_moments,
)
from computations.catalogue.statistics.outcomes import Moments, among
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.sites import Sites


@site_step.sum("The sum of squares of each column")
def column_squares(cohort: Cohort, name: str, mean: Array) -> Array:
    local = released_moments(cohort, name)
    return np.asarray(local.squares + len(cohort) * (local.mean - mean) ** 2)


@site_step.each("The pooled mean and standard deviation of each column")
def column_scaling(cohort: Cohort, name: str, chosen: Mask, mean: Array, sd: Array) -> None:
    if cohort.recall(f"scaling.{name}") is not None:
        raise BadInput(f"the columns of {name} are scaled once", shareable=True)
    released = among(cohort.recall(f"candidates.{name}"), cohort.recall(f"allowed.{name}"))
    cohort.remember(f"scaling.{name}", (among(released, chosen), mean, sd))


def scaled_columns(cohort: Cohort, name: str) -> Mask:
    """`PooledColumns.columns`."""
    return np.asarray(cohort.recall(f"scaling.{name}")[0])


def narrow(cohort: Cohort, name: str, kept: Mask) -> None:
    """Keep only some of the scaled columns."""
    if not kept.all():
        columns, mean, sd = cohort.recall(f"scaling.{name}")
        cohort.remember(f"scaling.{name}", (among(columns, kept), mean[kept], sd[kept]))


def values_of(cohort: Cohort, name: str, chosen: Mask) -> Array:
    """Rows × those `chosen` among the scaled columns, as they were measured."""
    if not chosen.any():
        return np.empty((len(cohort), 0))
    return read_columns(cohort, name, among(scaled_columns(cohort, name), chosen))


def people_at_0_and_1(cohort: Cohort, name: str) -> Integers:
    """2 × the scaled columns: the people who have that value at any visit."""
    chosen = scaled_columns(cohort, name)[cohort.recall(f"candidates.{name}")]
    if len(cohort) == cohort.people():
        return len(cohort) - first_pass(cohort, name)[1][:, chosen]
    values = values_of(cohort, name, chosen[chosen])
    return np.array([cohort.people(values == 0), cohort.people(values == 1)])


def standardised(cohort: Cohort, name: str) -> Array:
    """Rows × `PooledColumns.columns`, less the pooled mean and over the pooled standard deviation."""
    columns, mean, sd = cohort.recall(f"scaling.{name}")

    def read() -> Array:
        matrix = read_columns(cohort, name, columns)
        held(cohort).pop(name, None)
        for rows in np.array_split(matrix, -(-matrix.size // 2**17)):
            rows -= mean
            rows /= sd
        matrix.flags.writeable = False
        return matrix

    return cohort.cached(f"standardised.{name}.{len(mean)}", read)


SITE_STEPS = (*RELEASE_STEPS, column_squares, column_scaling)
ROUNDS = len(SITE_STEPS)


@dataclass
class PooledColumns(Released):
    """The released columns that vary."""

    sd: Array
    background: Array
    """The mean of every released column, and zero elsewhere."""


async def pool_columns(
    sites: Sites, name: str, mask: str | Mask | None = None, threshold: float | None = None, hold: bool = True
) -> PooledColumns:
    """With `threshold`, only the columns whose pooled mean is above it."""
    released = await release_columns(sites, name, mask, hold)
    mean = released.mean
    squares = await sites.sum(column_squares, name, mean)
    varies = Moments(sites.rows, mean, np.empty((0, mean.size)), squares).varies
    wanted = np.ones_like(varies) if threshold is None else mean > threshold
    chosen = wanted & varies
    if not chosen.any():
        raise BadInput(f"{name}: none of the {released.unit} both varies and may be released; check the data and mask")
    sd = np.sqrt(squares[chosen] / (sites.rows - 1))
    await sites.each(column_scaling, name, chosen, mean[chosen], sd)
    # The empty space around a head is not worth a warning.
    constant = wanted & ~varies & (bool(released.layout.names) | (mean != 0))
    notes = released.notes | {"left out: the same for everyone": among(released.columns, constant)}
    background = np.nan_to_num(released.spread(mean))
    return PooledColumns(name, released.layout, among(released.columns, chosen), mean[chosen], notes, sd, background)
