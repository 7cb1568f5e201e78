"""Many outcomes at once: which may be released, and their pooled moments with the design.

A site reads its outcomes once, streamed, and answers every round from the moments that it kept.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.moments import Moments, read_moments
from computations.catalogue.statistics.outcome_cells import at_risk, cell_members, differing_by_cell, too_few_in_a_cell
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.layout import Layout
from computations.opening import census, pooled_design
from computations.parameters import Attachment, Parameters, Uses
from computations.sites import Sites, Thresholds
from computations.values import bounded

SMALLEST_SQUARES = 1e-26
"""The secure sum resolves about 1e-34, and would keep too few digits of less than this."""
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


def local_moments(cohort: Cohort) -> tuple[Moments, Integers]:
    """This site's moments of the candidate columns, and how many people differ from 0 and from 1."""
    return cohort.cached(
        "moments", lambda: read_moments(cohort, cohort.parameters.outcomes, cohort.recall("candidates"))
    )


@site_step.count("For each outcome, how many people have a value other than 0, and other than 1", once=True)
def outcome_counts(cohort: Cohort, candidates: Mask) -> Integers:
    cohort.remember("candidates", candidates)
    with np.errstate(invalid="ignore"):
        moments, differing = local_moments(cohort)
    return np.vstack([differing, ~np.isfinite(moments.squares)])


def releasable(counts: Integers, thresholds: Thresholds) -> Mask:
    """The rows count people who differ from 0, people who differ from 1, sites with gaps, and then any groups.

    A 0/1 outcome is an indicator, so the few who lack it are as exposed as the few who have it.
    """
    return np.asarray(~thresholds.too_few(np.delete(counts, 2, axis=0)).any(axis=0) & (counts[2] == 0))


def among(outer: Mask, inner: Mask) -> Mask:
    """`inner` picks from the columns that `outer` picks."""
    columns = outer.copy()
    columns[outer] = inner
    return columns


@site_step.count("For outcomes with many zeros, the same counts within each group of the model", once=True)
def outcome_cells(cohort: Cohort) -> tuple[Integers, ...]:
    """The outcomes at risk, alike at every site; the groups' sizes and counts; and whether this site's own fail."""
    counts, everyone, least = cohort.pooled(outcome_counts), cohort.pooled(census), cohort.rules.min_cell
    members, of_site = cell_members(cohort)
    judged = np.append(everyone["inside"], everyone["outside"])
    has_random_site = any(random.group == "site" for random in cohort.parameters.design_formula.random)
    smallest = least if has_random_site else judged[judged > 0].min(initial=everyone["people"])
    doubtful = at_risk(counts[:2], everyone["rows"], everyone["people"], smallest, least)
    doubtful &= releasable(counts, Thresholds(min_cell=least))
    own, sizes = (
        differing_by_cell(cohort, members, among(cohort.recall("candidates"), doubtful)),
        cohort.people(members.T),
    )
    objections = cohort.rules.too_few(own[of_site & (sizes >= least)]).any(axis=(0, 1))
    return np.flatnonzero(doubtful), sizes[~of_site], own[~of_site], objections.astype(int)


def _passing(counts: Integers, cells: tuple[Integers, ...], sites: int, thresholds: Thresholds) -> Mask:
    allowed, (positions, sizes, by_cell, objections) = releasable(counts, thresholds), cells
    allowed[positions // sites] = ~too_few_in_a_cell(sizes, by_cell, thresholds) & (objections == 0)
    return allowed


def _allowed(cohort: Cohort, chosen: Mask | None) -> Mask:
    thresholds = Thresholds(min_cell=cohort.rules.min_cell)
    allowed = _passing(cohort.pooled(outcome_counts), cohort.pooled(outcome_cells), len(cohort.roster), thresholds)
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


@site_step.sum("The sum of squares of each outcome", once=True)
def outcome_squares(cohort: Cohort, chosen: Mask, mean: Array) -> Array:
    local = released_moments(cohort, chosen)
    return np.asarray(local.squares + len(cohort) * (local.mean - mean) ** 2)


@site_step.sum("Sums of products of the outcomes with the model's terms", once=True)
def outcome_products(cohort: Cohort, chosen: Mask, mean: Array, sd: Array) -> Array:
    """Of standardised values, whose products the number of rows bounds, so that a narrow ring keeps every digit."""
    local, design = released_moments(cohort, chosen), pooled_design(cohort)
    terms = slice(design.has_intercept, None)
    products = np.outer(len(cohort) * (cohort.design().mean(axis=0) - design.mean)[terms], local.mean - mean)
    products += local.products[terms]
    products /= design.scale[terms, None]
    products /= sd
    return bounded(products, 2 * design.rows)


SITE_STEPS = (outcome_counts, outcome_cells, outcome_sums, outcome_squares, outcome_products)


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
    nonzero: Integers
    """For each of `columns`, the people who have a value other than zero. Analysts must not see it."""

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
    cells = await sites.sum(outcome_cells)
    released = among(candidates, _passing(counts, cells, len(sites.names), sites.thresholds))
    incomplete = among(candidates, counts[2] > 0)
    background = np.zeros(layout.size)
    background[released] = mean = await sites.sum(outcome_sums) / sites.rows
    chosen = np.ones(mean.size, bool) if layout.names or parameters.mask else counts[0, released[candidates]] > 0
    if parameters.mask_threshold is not None:
        chosen = mean > parameters.mask_threshold
    if not chosen.any() and not layout.names:
        raise BadInput(f"{parameters.outcomes}: no voxel is left to analyse; check mask and mask_threshold")
    squares = await sites.sum(outcome_squares, chosen, mean[chosen])
    tiny = (squares > sites.rows * (1e-14 * mean[chosen]) ** 2) & (squares < SMALLEST_SQUARES)
    squares[tiny] = 0
    moments = Moments(sites.rows, mean[chosen], np.zeros((len(design.columns), len(squares))), squares)
    sd = np.sqrt(np.where(moments.varies, squares, np.inf) / sites.rows)
    terms = slice(design.has_intercept, None)
    moments.products[terms] = await sites.sum(outcome_products, chosen, moments.mean, sd)
    moments.products[terms] *= np.outer(design.scale[terms], np.where(moments.varies, sd, 0))
    columns = among(released, chosen)
    notes = {
        WITHHELD: candidates & ~released & ~incomplete,
        "not estimable: some values are not numbers": incomplete,
        CONSTANT: among(columns, ~moments.varies & ~tiny),
        "not estimable: its values vary too little to be summed; use smaller units": among(columns, tiny),
    }
    return PooledOutcomes(layout, columns, chosen, moments, notes, background, counts[0, columns[candidates]])
