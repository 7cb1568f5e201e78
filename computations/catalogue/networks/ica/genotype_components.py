"""Principal components of the common variants that all sites share, for ICA to unmix."""

import numpy as np

from computations.arrays import Array, Integers
from computations.catalogue.genetics import ancestry, quality
from computations.catalogue.genetics.alignment import align, variant_list
from computations.catalogue.multivariate import components, eigenvectors
from computations.catalogue.multivariate.columns import PooledColumns
from computations.catalogue.networks.ica.subject_sources import Principal, require_columns
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.layout import Layout
from computations.sites import Sites

MAX_VARIANTS = 100_000


@site_step.each("A check that the people support this many components, and that none is a single person")
def check_variants(cohort: Cohort, name: str, variants: Integers, unit_weights: Array) -> None:
    components.keep_unit_scores(cohort, name, ancestry.ancestry_scores(cohort, variants, unit_weights))


SITE_STEPS = (variant_list, quality.genotype_counts, ancestry.ancestry_product, check_variants)


async def genotype_components(sites: Sites, name: str, count: int) -> Principal:
    """Dosages count the minor allele, over their binomial standard deviation. A missing call counts as the mean."""
    if sites.rows > sites.people:
        raise BadInput(f"{name}: genotypes take one row a person, and some have several visits. Choose one with where")
    aligned = align(await sites.collect(variant_list), by_position=False)
    counts = quality.Counts((await sites.sum(quality.genotype_counts, aligned.places, aligned.swapped))[0])
    control = quality.QualityControl(min_frequency=ancestry.COMMON)
    excluded = quality.exclusions(sites, control, aligned.autosomal, counts, counts)
    passed = np.flatnonzero(aligned.autosomal & ~np.any(list(excluded.values()), axis=0))
    variants = passed[:: -(-len(passed) // MAX_VARIANTS) or 1]
    listed = len(aligned.names) + sum(aligned.dropped.values())
    sites.warnings += [
        *aligned.warnings,
        f"{name}: {len(variants):,} of {listed:,} variants were used: autosomal ones that align across sites, pass "
        f"quality control and have a minor allele frequency of at least {ancestry.COMMON:g}"
        + f", thinned evenly to at most {MAX_VARIANTS:,}" * (len(variants) < len(passed))
        + ".",
    ]
    minor = aligned.alleles[counts.first_is_major[variants].astype(int), variants]
    layout = Layout(names=tuple(aligned.names[variants] + "_" + minor))
    mean = counts.mean[variants]
    pooled = PooledColumns(name, layout, np.ones(len(mean), bool), mean, {}, ancestry.binomial_sd(mean), mean)
    require_columns(pooled, count)
    await sites.each(components.check_count, count)

    async def multiply(vectors: Array, mark: Array) -> tuple[Array, Array]:
        return await sites.sum(ancestry.ancestry_product, variants, vectors, mark, sites.rows)

    squares, vectors = await eigenvectors.leading_eigenvectors(sites, multiply, len(variants), count, 1e-7)
    if not squares[-1] > 1e-10 * squares[0]:
        raise BadInput(f"components: {name} holds fewer than {count} distinct patterns; ask for fewer")
    await sites.each(check_variants, name, variants, vectors / np.sqrt(squares)[:, None])
    variance, total = squares / (sites.rows - 1), (counts.squares[variants] / pooled.sd**2).sum() / (sites.rows - 1)
    return Principal(pooled, vectors, variance, float(total))
