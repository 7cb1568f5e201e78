"""Genome-wide association: align the sites' variants, control their quality, and fit one model to each."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, StringConstraints
from scipy.special import ndtr, stdtr

from computations.arrays import Array
from computations.catalogue.genetics import ancestry, findings, linear, logistic
from computations.catalogue.genetics.alignment import align, variant_list
from computations.catalogue.genetics.quality import Counts, QualityControl, exclusions, genotype_counts
from computations.catalogue.genetics.scan import FAILURES, covariate_products, pool_covariates
from computations.catalogue.multivariate.loadings import component_names
from computations.catalogue.statistics.outcomes import among
from computations.contract import computation
from computations.errors import BadInput
from computations.formula import parse_formula
from computations.parameters import Terms, Uses
from computations.results import Result, Table
from computations.sites import Sites
from computations.variables import Variable


class Gwas(QualityControl):
    genotypes: Annotated[str, Uses("genotypes")] = Field(description="The variants to test.")
    outcome: Annotated[str, Uses("number", "category")] = Field(
        description="A number for a linear model, or a category of two levels for a logistic one."
    )
    formula: Annotated[str, Terms(), StringConstraints(min_length=1)] = Field(
        "1", description="The covariates, such as age + sex + site."
    )
    ancestry: int = Field(0, ge=0, le=50, description="How many ancestry components to add as covariates.")
    ancestry_variants: int = Field(
        20_000, ge=500, le=500_000, description="At most this many common variants, evenly spread, inform ancestry."
    )
    match_by: Literal["name", "position"] = Field("name", description="How variants are matched across sites.")

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        formula = parse_formula(self.formula)
        if self.outcome == "site" or len(variables[self.outcome].levels) > 2:
            raise BadInput(f"outcome: {self.outcome} must be a number, or a declared category of two levels")
        if self.outcome in formula.variables() or not formula.intercept:
            raise BadInput("formula: name only covariates; the outcome is set apart, and the intercept must stay")


@computation(
    "gwas",
    title="Genome-wide association",
    site_steps=[
        variant_list,
        genotype_counts,
        *ancestry.SITE_STEPS,
        covariate_products,
        *linear.SITE_STEPS,
        *logistic.SITE_STEPS,
    ],
    max_rounds=3 + ancestry.MAX_ROUNDS + max(linear.MAX_ROUNDS, logistic.MAX_ROUNDS),
)
async def gwas(sites: Sites, parameters: Gwas) -> Result:
    """Tests every variant that the sites share for association with an outcome."""
    if sites.rows > sites.people:
        raise BadInput("gwas takes one row a person, and some have several visits. Choose one visit with where")
    aligned = align(await sites.collect(variant_list), parameters.match_by == "position")
    groups = await sites.sum(genotype_counts, aligned.places, aligned.swapped)
    counts = Counts(groups[0])
    excluded = exclusions(sites, parameters, aligned.autosomal, counts, Counts(groups[-1]))
    passed = ~np.any(list(excluded.values()), axis=0)
    if not passed.any():
        reasons = "; ".join(f"{int(which.sum()):,} {reason}" for reason, which in excluded.items() if which.any())
        raise BadInput(f"{parameters.genotypes}: no variant passes quality control ({reasons})")

    result, variants = Result(warnings=aligned.warnings), np.flatnonzero(passed)
    adjustment = [parameters.formula] if len(sites.design.columns) > 1 else []
    if parameters.ancestry:
        explained, used = await ancestry.fit_ancestry(
            sites, aligned, counts, passed, parameters.ancestry, parameters.ancestry_variants
        )
        names = component_names("PC", len(explained))
        result.tables.append(Table("ancestry", "Ancestry components", {"component": names, "explained": explained}))
        adjustment.append(f"{len(explained)} principal components of {used:,} evenly spread common variants")
    gram = await pool_covariates(sites)
    if sites.variables[parameters.outcome].levels:
        scan = await logistic.logistic_scan(sites, parameters.outcome, gram, variants)
        p = 2 * ndtr(-np.abs(scan.estimate / scan.se))
    else:
        scan = await linear.linear_scan(sites, parameters.outcome, gram, counts, variants)
        p = 2 * stdtr(sites.rows - len(gram) - 1, -np.abs(scan.estimate / scan.se))

    excluded |= {reason: among(passed, scan.failure == code) for code, reason in enumerate(FAILURES) if code}
    fitted = scan.failure == 0
    numbers = {"estimate": scan.estimate, "se": scan.se, "statistic": scan.estimate / scan.se, "p": p}
    numbers = {name: values[fitted] for name, values in numbers.items()}
    findings.add_findings(result, sites, aligned, counts, variants[fitted], numbers, excluded)
    result.methods = _methods(sites, parameters, adjustment, p[fitted])
    return result


def _methods(sites: Sites, parameters: Gwas, adjustment: list[str], p: Array) -> str:
    model, among_whom = f"linear regression of {parameters.outcome}", ""
    if levels := sites.variables[parameters.outcome].levels:
        model = f"logistic regression of {parameters.outcome} ({levels[1]} against {levels[0]})"
        among_whom = " in controls"
    adjusted = f", adjusted for {' and '.join(adjustment)}" if adjustment else ""
    inflation = f" Genomic inflation was λ = {findings.genomic_inflation(p):.3f}." if len(p) else ""
    return (
        f"We tested {len(p):,} variants by additive {model}{adjusted}, in {sites.people:,} people at "
        f"{len(sites.names)} sites. Alleles were aligned across sites, and strand-ambiguous variants were dropped. On "
        f"pooled counts, we excluded variants with a minor allele frequency below {parameters.min_frequency:g}, more "
        f"than {100 * parameters.max_missing:g}% missing calls, an exact Hardy-Weinberg p{among_whom} below "
        f"{parameters.hardy_weinberg:g}, or fewer than {sites.thresholds.min_cell} carriers. Missing calls took the "
        "pooled mean dosage. Sites released only masked sums, whose totals give the estimates of a pooled analysis."
        f"{inflation}"
    )
