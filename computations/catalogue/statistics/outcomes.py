"""Many outcomes at once: which may be released, and their pooled moments with the design.

A site reads its outcomes once, streamed, and answers every round from the moments that it kept.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from computations.arrays import Array, Integers, Mask
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.layout import Layout
from computations.opening import pooled_design
from computations.parameters import Attachment, Parameters, Uses
from computations.sites import Sites, Thresholds

WITHHELD = "withheld: it would single out too few people"
CONSTANT = "not estimable: the same for everyone"
EXPLAINED = "not estimable: the terms explain it exactly"
REPEATED_VISITS = (
    "Some people have several visits, which this model treats as independent. "
    "The computation mixed-effects accounts for them."
)


class Outcomes(Parameters):
    outcomes: Annotated[str, Uses("number", "features", "image")] = Field(description="What is to be explained.")
    mask: Attachment = Field(None, description="An image that is non-zero at the voxels to analyse.")
    mask_threshold: float | None = Field(None, description="Analyse the voxels whose pooled mean is above this.")

    @model_validator(mode="after")
    def _one_mask(self) -> Self:
        if self.mask is not None and self.mask_threshold is not None:
            raise ValueError("give either mask or mask_threshold")
        return self


@dataclass
class Moments:
    """Of outcomes Y and a design X, each about its own mean."""

    rows: int
    mean: Array
    products: Array
    """(X − mean)ᵀ(Y − mean)."""
    squares: Array

    def select(self, columns: Mask) -> "Moments":
        return Moments(self.rows, self.mean[columns], self.products[:, columns], self.squares[columns])

    @property
    def varies(self) -> Mask:
        return np.asarray(self.squares > self.rows * (1e-14 * self.mean) ** 2)


def local_moments(cohort: Cohort) -> tuple[Moments, Integers]:
    """This site's moments of the candidate columns, and how many people differ from 0 and from 1."""
    return cohort.cached(
        "moments", lambda: read_moments(cohort, cohort.parameters.outcomes, cohort.recall("candidates"))
    )


def read_moments(cohort: Cohort, name: str, candidates: Mask) -> tuple[Moments, Integers]:
    x = cohort.design()
    weights = np.column_stack([np.ones(len(x)), x - x.mean(axis=0)])
    size = int(candidates.sum())
    sums, squares, shift = np.zeros((weights.shape[1], size)), np.zeros(size), None
    differing = _Differing(cohort.person, size)
    for rows, y in cohort.blocks(name, candidates):
        differing.add(rows, y)
        shift = y[0].copy() if shift is None else shift
        y -= shift  # Any of the values is near enough to the mean to keep the squares from cancelling.
        sums += weights[rows].T @ y
        squares += np.einsum("ij,ij->j", y, y)
    offset = sums[0] / len(x)
    products = sums[1:] - np.outer(weights[:, 1:].sum(axis=0), offset)
    return Moments(len(x), offset + shift, products, squares - sums[0] * offset), differing.total()


class _Differing:
    """Counts the people who differ from 0 and from 1 in each column. Rows come person by person."""

    def __init__(self, person: Integers, size: int) -> None:
        self._first_visit = np.diff(person, prepend=-1) != 0
        self._seen, self._now = np.zeros((2, 2, size), bool)
        # Adding bytes is several times faster than widening each row, so wide counts are updated seldom.
        self._recent, self._earlier = np.zeros((2, size), np.uint8), np.zeros((2, size), np.int32)

    def add(self, rows: slice, y: Array) -> None:
        for row, values in zip(range(rows.start, rows.stop), y, strict=True):
            now = self._seen if self._first_visit[row] else self._now
            np.not_equal(values, 0, out=now[0])
            np.not_equal(values, 1, out=now[1])
            if now is self._now:
                now &= ~self._seen
                self._seen |= now
            self._recent += now.view(np.uint8)
            if row % 255 == 254:
                self.total()

    def total(self) -> Integers:
        self._earlier += self._recent
        self._recent[:] = 0
        return self._earlier


@site_step.count("For each outcome, how many people have a value other than 0, and other than 1", once=True)
def outcome_counts(cohort: Cohort, candidates: Mask) -> Integers:
    cohort.remember("candidates", candidates)
    with np.errstate(invalid="ignore"):
        moments, differing = local_moments(cohort)
    return np.vstack([differing, ~np.isfinite(moments.squares)])


def releasable(counts: Integers, thresholds: Thresholds) -> Mask:
    """A 0/1 outcome is an indicator, so the few who lack it are as exposed as the few who have it."""
    return np.asarray(~thresholds.too_few(counts[:2]).any(axis=0) & (counts[2] == 0))


def among(outer: Mask, inner: Mask) -> Mask:
    """`inner` picks from the columns that `outer` picks."""
    columns = outer.copy()
    columns[outer] = inner
    return columns


def _allowed(cohort: Cohort, chosen: Mask | None) -> Mask:
    allowed = releasable(cohort.pooled(outcome_counts), Thresholds(min_cell=cohort.rules.min_cell))
    return allowed if chosen is None else among(allowed, chosen)


def released_columns(cohort: Cohort, chosen: Mask) -> Mask:
    """The columns of the layout that the cell rule lets out, narrowed to those `chosen` among them."""
    return among(cohort.recall("candidates"), _allowed(cohort, chosen))


def released_moments(cohort: Cohort, chosen: Mask | None = None) -> Moments:
    """The moments of `released_columns`."""
    allowed, moments = _allowed(cohort, chosen), local_moments(cohort)[0]
    return moments if allowed.all() else moments.select(allowed)


@site_step.sum("The sum of each outcome", once=True)
def outcome_sums(cohort: Cohort) -> Array:
    return released_moments(cohort).mean * len(cohort)


@site_step.sum("Sums of squares of the outcomes, and of their products with the model's terms", once=True)
def outcome_products(cohort: Cohort, chosen: Mask, mean: Array) -> tuple[Array, Array]:
    local, design = released_moments(cohort, chosen), pooled_design(cohort)
    offset = local.mean - mean
    products = local.products + np.outer(len(cohort) * (cohort.design().mean(axis=0) - design.mean), offset)
    return products / design.scale[:, None], local.squares + len(cohort) * offset**2


SITE_STEPS = (outcome_counts, outcome_sums, outcome_products)


@dataclass
class PooledOutcomes:
    layout: Layout
    columns: Mask
    """The columns of the layout that `moments` describes."""
    chosen: Mask
    """The same among the released columns, which is how `released_moments` takes them."""
    moments: Moments
    notes: dict[str, Mask]
    """Why other columns of the layout were left out."""
    background: Array
    """The mean of every released column, and zero elsewhere."""

    def widened(self, fitted: Mask) -> Mask:
        """A choice among `columns`, as one among all columns of the layout."""
        return among(self.columns, fitted)


async def pool_outcomes(sites: Sites, parameters: Outcomes) -> PooledOutcomes:
    layout, design = sites.layouts[parameters.outcomes], sites.design
    candidates = np.ones(layout.size, bool)
    if parameters.mask:
        from computations.images import read_mask

        candidates = read_mask(sites.attachment(parameters.mask), parameters.mask, layout)

    counts = await sites.sum(outcome_counts, candidates)
    released = among(candidates, releasable(counts, sites.thresholds))
    incomplete = among(candidates, counts[2] > 0)
    background = np.zeros(layout.size)
    background[released] = mean = await sites.sum(outcome_sums) / sites.rows
    chosen = np.ones(mean.size, bool) if layout.names or parameters.mask else counts[0, released[candidates]] > 0
    if parameters.mask_threshold is not None:
        chosen = mean > parameters.mask_threshold
    if not chosen.any() and not layout.names:
        raise BadInput(f"{parameters.outcomes}: no voxel is left to analyse; check mask and mask_threshold")
    products, squares = await sites.sum(outcome_products, chosen, mean[chosen])
    moments = Moments(sites.rows, mean[chosen], products * design.scale[:, None], squares)
    columns = among(released, chosen)
    notes = {
        WITHHELD: candidates & ~released & ~incomplete,
        "not estimable: some values are not numbers": incomplete,
        CONSTANT: among(columns, ~moments.varies),
    }
    return PooledOutcomes(layout, columns, chosen, moments, notes, background)
