"""Principal components of a variable, for any coordinator to await.

A computation that uses this lists `SITE_STEPS` among its own, and adds `MAX_ROUNDS` for each variable.
"""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array
from computations.catalogue.multivariate import columns, eigenvectors, rare_pairs
from computations.catalogue.multivariate.columns import PooledColumns, standardised
from computations.catalogue.multivariate.eigenvectors import inner
from computations.catalogue.multivariate.rare_pairs import require_judged
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput, Refusal
from computations.opening import census, from_triangle
from computations.sites import Sites
from computations.values import bounded

NARROW = 1000
"""Up to this many columns, the whole correlation matrix is summed in one round."""


def upper_products(z: Array, rows: int) -> Array:
    """The upper triangle of ZᵀZ, for columns whose pooled mean square is at most 1."""
    return bounded((z.T @ z)[np.triu_indices(z.shape[1])], 2 * rows)


@site_step.sum("Sums of products of every two columns")
def column_products(cohort: Cohort, name: str, rows: int) -> Array:
    require_judged(cohort, [name])
    return upper_products(standardised(cohort, name), rows)


@site_step.sum(
    "The sums of products of the columns, multiplied by trial components. With as many of those as there are people, "
    "the aggregator can work out the sum of products of every two columns"
)
def scatter_product(cohort: Cohort, name: str, vectors: Array, mark: Array, rows: int) -> tuple[Array, Array]:
    require_judged(cohort, [name])
    z = standardised(cohort, name)
    return bounded(inner(vectors, z) @ z, rows * np.sqrt(z.shape[1])), mark


def require_anonymous(cohort: Cohort, unit_scores: Array) -> None:
    """Refuse components that describe individuals. Pooled, the columns of `unit_scores` are orthonormal."""
    cohort.rules.require_model_size(unit_scores.shape[1])
    cohort.rules.require_leverage(float(np.einsum("ij,ij->i", unit_scores, unit_scores).max()))


def keep_unit_scores(cohort: Cohort, name: str, unit_scores: Array) -> None:
    require_anonymous(cohort, unit_scores)
    cohort.remember(f"scores.{name}", unit_scores * np.sqrt(cohort.pooled(census)["rows"] - 1))


def scores(cohort: Cohort, name: str) -> Array:
    """Rows × the principal components that the site has checked. Pooled, each has the mean 0 and the variance 1."""
    if (found := cohort.recall(f"scores.{name}")) is None:
        raise Refusal("steps", "the components must be checked before their scores are used")
    return np.asarray(found)


@site_step.each("A check that the people support this many components, and that none is a single person")
def check_components(cohort: Cohort, name: str, unit_weights: Array) -> None:
    keep_unit_scores(cohort, name, inner(unit_weights, standardised(cohort, name)).T)


@site_step.each("A check that the people support this many components")
def check_count(cohort: Cohort, count: int) -> None:
    cohort.rules.require_model_size(count)


SITE_STEPS = (
    *columns.SITE_STEPS,
    *rare_pairs.SITE_STEPS,
    check_count,
    column_products,
    scatter_product,
    check_components,
)
MAX_ROUNDS = columns.ROUNDS + rare_pairs.ROUNDS + 2 + eigenvectors.MAX_ROUNDS


@dataclass
class Components:
    pooled: PooledColumns
    scale: Array
    """What each standardised column was multiplied by: its standard deviation, or 1."""
    loadings: Array
    """Components × `pooled.columns`, orthonormal."""
    variance: Array

    @property
    def explained(self) -> Array:
        return np.asarray(self.variance / (self.scale**2).sum())

    @property
    def weights(self) -> Array:
        """These turn standardised columns into scores, which have the mean 0 and the variance `variance`."""
        return self.loadings * self.scale


async def pool_correlations(sites: Sites, pooled: PooledColumns) -> Array:
    """The correlation matrix of columns that `withhold_rare_pairs` has left."""
    return from_triangle(await sites.sum(column_products, pooled.name, sites.rows), len(pooled.sd)) / (sites.rows - 1)


async def principal_components(
    sites: Sites, pooled: PooledColumns, count: int, standardise: bool = False, tolerance: float = 1e-9
) -> Components:
    """The leading components of what `withhold_rare_pairs` has left. Fewer, with a warning, if no more exist."""
    size = len(pooled.sd)
    if count > size:
        raise BadInput(f"components: {pooled.name} has {size} usable {pooled.unit}, so ask for at most {size}")
    await sites.each(check_count, count)
    scale = np.ones(size) if standardise else pooled.sd

    async def multiply(vectors: Array, mark: Array) -> tuple[Array, Array]:
        scaled = vectors * scale
        length = np.sqrt(np.vecdot(scaled, scaled))[:, None]
        scaled /= length
        product, marks = await sites.sum(scatter_product, pooled.name, scaled, mark, sites.rows)
        product = product * scale
        product *= length / (sites.rows - 1)
        return product, marks

    if size <= NARROW:
        covariance = await pool_correlations(sites, pooled) * np.outer(scale, scale)
        variance, loadings = eigenvectors.dense_eigenvectors(covariance, count)
    else:
        variance, loadings = await eigenvectors.leading_eigenvectors(
            sites, multiply, size, count, tolerance, narrow=True
        )
    real = variance > 1e-13 * variance[0]
    if real.sum() < count:
        sites.warnings.append(f"{pooled.name} has only {int(real.sum())} components with measurable variance.")
    found = Components(pooled, scale, loadings[real], variance[real])
    await sites.each(check_components, pooled.name, found.weights / np.sqrt(found.variance * (sites.rows - 1))[:, None])
    return found
