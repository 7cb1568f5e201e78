"""Per-outcome deletion: each feature is fitted on the people who have it.

Every outcome then has a cohort of its own, on which the rules for cells, model size and leverage
are judged again. One that fails at any site is withheld, and the others go on.
"""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.least_squares import ROUNDING
from computations.catalogue.statistics.outcome_cells import cell_members
from computations.catalogue.statistics.outcomes import CONSTANT, EXPLAINED, WITHHELD, among
from computations.cohort import Cohort
from computations.contract import site_step
from computations.design import cell_columns, design_matrix
from computations.opening import levels_of, pooled_design
from computations.sites import Sites

RISK = (
    "Per-outcome deletion releases sums over a different group of people for each outcome. Where two groups differ "
    "by only a few people, the difference of their sums shows those people's covariates, and how many they are."
)


def _outcomes(cohort: Cohort) -> tuple[Array, Mask]:
    y = cohort.cached("deletion", lambda: cohort.matrix(cohort.parameters.outcomes))
    return y, np.isfinite(y)


def _standardised(cohort: Cohort) -> Array:
    return pooled_design(cohort).standardise(cohort.design())


def _allowed(cohort: Cohort) -> Mask:
    return np.asarray(cohort.pooled(objections) == 0)


@site_step.count("For each outcome, how many people have it, in all and in each group of the model", once=True)
def available(cohort: Cohort) -> dict[str, Integers]:
    y, present = _outcomes(cohort)
    cells = cell_columns(cohort.parameters.design_formula.terms, levels_of(cohort.variables, cohort.roster))
    values = design_matrix(cells, len(cohort), cohort.values).T[:, :, None]
    members = cell_members(cohort)[0][:, :, None]
    groups = [y != 0, y != 1, *(cell != 0 for cell in values), *(cell != np.median(cell) for cell in values)]
    return {
        "sizes": np.array([cohort.people(present & cell) for cell in members], int).reshape(-1, y.shape[1]),
        "within": np.array(
            [cohort.people(present & cell & (y != usual)) for cell in members for usual in (0, 1)], int
        ).reshape(-1, 2, y.shape[1]),
        "rows": present.sum(axis=0),
        "people": cohort.people(present),
        "groups": np.array([cohort.people(present & group) for group in groups]),
    }


@site_step.count("For each outcome, how many sites' rules forbid its release")
def objections(cohort: Cohort, inverse: Array | None) -> Integers:
    """Asked first on counts alone, and again with the inverse Gram matrices of the outcomes that passed."""
    counts = cohort.pooled(available)
    allowed = cohort.rules.supports(cohort.design().shape[1], counts["people"]) & (counts["people"] > 0)
    allowed &= ~cohort.rules.too_few(np.vstack([counts["groups"], counts["people"]])).any(axis=0)
    judged = counts["sizes"][:, None] >= cohort.rules.min_cell
    allowed &= ~(cohort.rules.too_few(counts["within"]) & judged).any(axis=(0, 1))
    if inverse is not None:
        z, passed = _standardised(cohort), _allowed(cohort)
        highest = [
            np.einsum("ij,ij->i", z[rows] @ own, z[rows]).max(initial=0)
            for rows, own in zip(_outcomes(cohort)[1].T[passed], inverse, strict=True)
        ]
        allowed &= among(passed, np.array(highest) <= cohort.rules.max_leverage)
    cohort.remember("deletion.judged", inverse is not None)
    return (~allowed).astype(np.int64)


@site_step.sum(
    "For each outcome, its sum, and sums and products of the model's terms over those who have it", once=True
)
def design_products(cohort: Cohort) -> tuple[Array, Array, Array]:
    z = _standardised(cohort)
    y, present = (part[:, _allowed(cohort)] for part in _outcomes(cohort))
    gram = np.stack([present.T @ (z * column[:, None]) for column in z.T], axis=1)
    return gram, present.T @ z, np.where(present, y, 0).sum(axis=0)


@site_step.sum("Sums of squares of the outcomes, and of their products with the model's terms", once=True)
def outcome_products(cohort: Cohort, shift: Array) -> tuple[Array, Array]:
    y, present = (part[:, _allowed(cohort) & cohort.recall("deletion.judged")] for part in _outcomes(cohort))
    y = np.where(present, y - shift, 0)
    return y.T @ _standardised(cohort), (y**2).sum(axis=0)


SITE_STEPS = (available, objections, design_products, outcome_products)
ROUNDS = 5


@dataclass
class SeparateFits:
    """Like a `Fit`, for the `columns` of the layout, with a covariance and degrees of freedom for each."""

    columns: Mask
    notes: dict[str, Mask]
    rows: Integers
    """Of every column of the layout; zero where it is withheld."""
    design_mean: Array
    estimate: Array
    unscaled: Array
    variance: Array
    df: Array
    r_squared: Array


async def fit_separately(sites: Sites) -> SeparateFits:
    design = sites.design
    rows = (await sites.sum(available))["rows"]
    counted = await sites.sum(objections, None) == 0
    gram, design_sums, sums = await sites.sum(design_products)
    inverse = np.linalg.pinv(gram, 1e-11, hermitian=True)
    columns = await sites.sum(objections, inverse) == 0
    gram, design_sums, sums, inverse = (part[columns[counted]] for part in (gram, design_sums, sums, inverse))
    n = rows[columns]
    shift = sums / n * design.has_intercept
    products, squares = await sites.sum(outcome_products, shift)

    standardised = np.einsum("mij,mj->mi", inverse, products)
    residual = squares - (standardised * products).sum(axis=1)
    residual[residual < ROUNDING * squares] = 0
    transform, df = design.to_original, n - len(design.columns)
    estimate = transform @ standardised.T
    estimate[0] += shift
    constant = squares - (sums - n * shift) ** 2 / n <= n * (1e-14 * shift) ** 2 + ROUNDING * squares
    singular = (np.linalg.matrix_rank(gram, rtol=1e-11, hermitian=True) < len(design.columns)) | (df < 1)
    estimate[:, constant | singular] = residual[constant | singular] = np.nan
    notes = {
        WITHHELD: ~columns & (rows > 0),
        "not estimable: nobody has a value": rows == 0,
        EXPLAINED: among(columns, residual == 0),
        "not estimable: the design is collinear among those who have it": among(columns, singular),
        CONSTANT: among(columns, constant),
    }
    mean = design_sums.T / n * design.scale[:, None] + design.centre[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        variance, r_squared = residual / df, 1 - residual / squares
    unscaled = transform @ inverse @ transform.T
    return SeparateFits(columns, notes, rows * columns, mean, estimate, unscaled, variance, df * 1.0, r_squared)
