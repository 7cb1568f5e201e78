"""Pooled genotype counts, and what follows from them: the cell rule, quality control and mean dosages."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from computations.arrays import Array, Integers, Mask
from computations.catalogue.genetics.alignment import sorted_alleles, step_genotypes
from computations.catalogue.genetics.calls import Calls
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import Refusal
from computations.parameters import Parameters
from computations.sites import Sites


class QualityControl(Parameters):
    min_frequency: float = Field(0.01, ge=0, le=0.5, description="The least pooled minor allele frequency.")
    max_missing: float = Field(0.05, ge=0, le=0.5, description="The largest pooled share of missing calls.")
    hardy_weinberg: float = Field(
        1e-6, ge=0, le=0.05, description="Variants whose exact Hardy-Weinberg p is below this are excluded."
    )


@dataclass
class Counts:
    """People with two, one and no copies of each variant's first allele."""

    people: Integers

    @cached_property
    def called(self) -> Integers:
        return np.asarray(self.people.sum(axis=0))

    @cached_property
    def first_is_major(self) -> Mask:
        return np.asarray(self.people[0] > self.people[2])

    @cached_property
    def mean(self) -> Array:
        """The mean dosage of the minor allele."""
        return np.asarray(
            (2 * np.minimum(self.people[0], self.people[2]) + self.people[1]) / np.maximum(self.called, 1)
        )

    @cached_property
    def squares(self) -> Array:
        """The sum of squares of the dosages about their mean, to which a missing call adds nothing."""
        return np.asarray(4 * np.minimum(self.people[0], self.people[2]) + self.people[1] - self.called * self.mean**2)

    @cached_property
    def differing(self) -> Integers:
        """People without the commonest genotype. For a rare variant, those are its carriers."""
        return np.asarray(self.called - self.people.max(axis=0))


def _aligned_calls(cohort: Cohort) -> Calls:
    genotypes = step_genotypes(cohort)
    places, swapped = cohort.recall("alignment")
    reordered = cohort.cached("alleles", lambda: sorted_alleles(genotypes.variants))[2]
    return Calls(genotypes, places, swapped ^ reordered[places])


@site_step.count("For each variant, how many people have each genotype, and how many of the controls do", once=True)
def genotype_counts(cohort: Cohort, places: dict[str, Integers], swapped: dict[str, Mask]) -> Integers:
    cohort.remember("alignment", (places[cohort.site], swapped[cohort.site]))
    groups, outcome = [np.ones(len(cohort), bool)], getattr(cohort.parameters, "outcome", None)
    if outcome and cohort.variables[outcome].levels:
        groups.append(cohort.category(outcome) == 0)
    return _aligned_calls(cohort).counts(np.arange(len(places[cohort.site])), np.array(groups))[:, :3]


def pooled_counts(cohort: Cohort) -> Counts:
    """By the site's own totals."""
    return cohort.cached("counts", lambda: Counts(cohort.pooled(genotype_counts)[0]))


def released_calls(cohort: Cohort, variants: Integers) -> tuple[Calls, Array]:
    """Calls that count the minor allele, and the mean dosages of `variants`."""
    counts = pooled_counts(cohort)

    def prepare() -> Calls:
        calls = _aligned_calls(cohort)
        return Calls(calls.genotypes, calls.places, calls.reversed ^ counts.first_is_major)

    calls = cohort.cached("calls", prepare)
    if (counts.differing[variants] < cohort.rules.min_cell).any():
        raise Refusal("min_cell", f"sums over a variant need at least {cohort.rules.min_cell} carriers")
    return calls, counts.mean[variants]


def out_of_equilibrium(counts: Counts, threshold: float) -> Mask:
    """Where the exact test of Hardy-Weinberg proportions (Wigginton et al., 2005) has p below `threshold`."""
    n, observed = counts.called, counts.people[1]
    rare = 2 * np.minimum(counts.people[0], counts.people[2]) + observed
    log_factorial = np.fromiter(map(math.lgamma, range(1, 2 * n.max() + 2)), float)

    def probability(n: Integers, rare: Integers, mixed: Integers) -> Array:
        pure = (rare - mixed) // 2
        arrangements = log_factorial[n] - log_factorial[pure] - log_factorial[mixed] - log_factorial[n - mixed - pure]
        alleles = log_factorial[2 * n] - log_factorial[rare] - log_factorial[2 * n - rare]
        return np.asarray(np.exp(arrangements + mixed * np.log(2) - alleles))

    # p adds up the tables that are no likelier than the observed one, which bounds it on both sides.
    own = probability(n, rare, observed)
    failed = own * (rare // 2 + 1) < threshold
    for j in np.flatnonzero(~failed & (own < threshold)):
        tables = probability(n[j], rare[j], np.arange(rare[j] % 2, rare[j] + 1, 2))
        failed[j] = tables[tables <= own[j] * (1 + 1e-9)].sum() < threshold
    return np.asarray(failed)


def exclusions(
    sites: Sites, parameters: QualityControl, autosomal: Mask, counts: Counts, controls: Counts
) -> dict[str, Mask]:
    """Each variant under the first reason that excludes it."""
    checks = {
        "withheld: it would single out too few people": sites.thresholds.too_few(counts.differing),
        "excluded: too many missing calls": sites.rows - counts.called > parameters.max_missing * sites.rows,
        "not estimable: the same for everyone": counts.differing == 0,
        "excluded: the minor allele is too rare": counts.mean < 2 * parameters.min_frequency,
        "excluded: not in Hardy-Weinberg equilibrium": (
            autosomal & out_of_equilibrium(controls, parameters.hardy_weinberg)
        ),
    }
    earlier = np.zeros(len(autosomal), bool)
    for failed in checks.values():
        failed &= ~earlier
        earlier |= failed
    return checks
