"""Principal components of the genotypes, as covariates. Scores stay at the sites, and loadings are not published."""

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.genetics.alignment import Aligned
from computations.catalogue.genetics.quality import Counts, released_calls
from computations.catalogue.multivariate import eigenvectors
from computations.catalogue.multivariate.components import check_count, require_anonymous
from computations.catalogue.multivariate.loadings import component_names, scores_table
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput, Refusal
from computations.figures import Plot, Trace
from computations.results import Result
from computations.sites import Sites
from computations.values import bounded

COMMON = 0.05
"""The least minor allele frequency of a variant that informs ancestry."""


def binomial_sd(mean: Array) -> Array:
    return np.asarray(np.sqrt(mean * (1 - mean / 2)))


def ancestry_scores(cohort: Cohort, variants: Integers, vectors: Array) -> Array:
    calls, mean = released_calls(cohort, variants)
    weights = (vectors / binomial_sd(mean)).T
    scores = np.asarray(sum(tile.T @ weights[part] for part, tile in calls.dosages(variants, mean)))
    return np.asarray(scores[calls.genotypes.samples] - mean @ weights)


@site_step.sum(
    "The sums of products of common variants, multiplied by trial ancestry components. With as many of those as there "
    "are people, the aggregator can work out the sum of products of every two variants"
)
def ancestry_product(cohort: Cohort, variants: Integers, vectors: Array, mark: Array, rows: int) -> tuple[Array, Array]:
    calls, mean = released_calls(cohort, variants)
    products = calls.products(variants, mean, ancestry_scores(cohort, variants, vectors))
    # A dosage's variance is at most twice the binomial one.
    return bounded(products.T / binomial_sd(mean), 4 * rows * np.sqrt(len(variants))), mark


@site_step.each("Each subject's ancestry scores")
def keep_ancestry(cohort: Cohort, variants: Integers, vectors: Array, rows: int) -> None:
    if cohort.recall("scaling") is not None:
        raise Refusal("steps", "the covariates of a scan are fixed before it starts")
    scores = ancestry_scores(cohort, variants, vectors)
    require_anonymous(cohort, scores / np.sqrt(rows))
    cohort.remember("ancestry", scores)
    result = Result("This site's subjects on the pooled ancestry components. None of this has left the site.")
    result.tables.append(scores_table(cohort.subjects, component_names("PC", len(vectors)), scores))
    if len(vectors) > 1:
        result.figures.append(Plot("Ancestry", [Trace("", scores[:, 0], scores[:, 1], "points")], "PC1", "PC2"))
    cohort.workspace.keep(result)


SITE_STEPS = (check_count, ancestry_product, keep_ancestry)
MAX_ROUNDS = eigenvectors.MAX_ROUNDS + 2


async def fit_ancestry(
    sites: Sites, aligned: Aligned, counts: Counts, passed: Mask, components: int, most: int
) -> tuple[Array, int]:
    """Leave scores of mean square 1 at the sites. Returns each component's share of variance, and the variants used."""
    common = np.flatnonzero(passed & aligned.autosomal & (counts.mean >= 2 * COMMON))
    if len(common) < 10 * components:
        raise BadInput(
            f"ancestry: {components} components need at least {10 * components} common autosomal variants, "
            f"and {len(common)} passed quality control"
        )
    along = common[np.lexsort((aligned.positions[common], aligned.chromosomes[common]))]
    variants = np.sort(along[np.linspace(0, len(along) - 1, min(most, len(along))).round().astype(int)])
    await sites.each(check_count, components)

    async def multiply(vectors: Array, mark: Array) -> tuple[Array, Array]:
        return await sites.sum(ancestry_product, variants, vectors, mark, sites.rows)

    squares, vectors = await eigenvectors.leading_eigenvectors(sites, multiply, len(variants), components, 1e-8)
    if squares[-1] < 1e-10 * squares[0]:
        raise BadInput(f"ancestry: the genotypes have fewer than {components} independent components")
    await sites.each(keep_ancestry, variants, vectors * np.sqrt(sites.rows / squares)[:, None], sites.rows)
    total = (counts.squares[variants] / binomial_sd(counts.mean[variants]) ** 2).sum()
    return squares / total, len(variants)
