"""ComBat harmonisation. Sites centre their sums on their own means, so no site's mean feature is ever sent."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field, StringConstraints

from computations.arrays import Array, Mask
from computations.catalogue.multivariate import harmonised
from computations.catalogue.multivariate.released import RELEASE_STEPS, release_columns, released_moments
from computations.catalogue.multivariate.site_effects import Reference, SiteEffects, estimate_site_effects
from computations.catalogue.statistics.least_squares import least_squares
from computations.catalogue.statistics.outcomes import Moments, among
from computations.cohort import Cohort
from computations.contract import computation, site_step
from computations.design import PooledDesign, design_columns, design_matrix
from computations.errors import BadInput
from computations.formula import Formula, parse_formula
from computations.opening import levels_of
from computations.parameters import Attachment, Output, Parameters, Terms, Uses
from computations.results import Result
from computations.saved_model import NewData, SavedModel
from computations.sites import Sites
from computations.variables import Variable

FEWEST_NEW_SUBJECTS = 5


class Combat(Parameters):
    features: Annotated[str, Uses("features", "image")] = Field(description="What is to be harmonised.")
    keep: Annotated[str, Terms(), StringConstraints(min_length=1)] = Field(
        "1", description="The effects to preserve, such as age + sex + diagnosis."
    )
    mask: Attachment = Field(None, description="An image that is non-zero at the voxels to harmonise.")
    output: Output = None

    @property
    def design_formula(self) -> Formula:
        """`site` comes last, so that the kept terms are the first columns of the design."""
        kept = parse_formula(self.keep)
        return replace(kept, terms=(*kept.terms, *parse_formula("site").terms))

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        source = variables[self.features]
        return {self.output: Variable(type=source.type, unit=source.unit)} if self.output else {}

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        kept = parse_formula(self.keep)
        if "site" in kept.variables() or not kept.intercept:
            raise BadInput("keep: name the effects to preserve; site is what is removed, and the intercept must stay")


def _kept_design(cohort: Cohort) -> Array:
    return cohort.design()[:, : 1 - len(cohort.roster)]


def _local(cohort: Cohort) -> Moments:
    local = released_moments(cohort, cohort.parameters.features)
    return replace(local, products=local.products[: 1 - len(cohort.roster)])


@site_step.sum(
    "Sums of squares and products of the features and the kept terms, about each site's own means", once=True
)
def within_site_products(cohort: Cohort, scale: Array) -> tuple[Array, Array, Array]:
    x, local = _kept_design(cohort) / scale, _local(cohort)
    x = x - x.mean(axis=0)
    return x.T @ x, local.products / scale[:, None], local.squares


def _effects(cohort: Cohort) -> SiteEffects:
    chosen, *reference = cohort.recall("reference")
    return cohort.cached(
        "effects",
        lambda: estimate_site_effects(Reference(*reference), _kept_design(cohort), _local(cohort).select(chosen)),
    )


@site_step.sum("For each feature, the squared shifts of the sites, before and after harmonisation", once=True)
def squared_shifts(cohort: Cohort, chosen: Mask, columns: Mask, coefficients: Array, sd: Array) -> Array:
    cohort.remember("reference", (chosen, columns, coefficients, sd))
    effects = _effects(cohort)
    left = effects.observed_shift - effects.shift
    return len(cohort) * np.vstack([effects.observed_shift**2, left**2 / effects.variance])


@site_step.each("The harmonised values, and the site's own effects")
def harmonise(cohort: Cohort) -> None:
    harmonised.keep_at_site(cohort, _kept_design(cohort), _effects(cohort))


@computation(
    "combat",
    title="ComBat harmonisation",
    site_steps=[*RELEASE_STEPS, within_site_products, squared_shifts, harmonise],
    max_rounds=len(RELEASE_STEPS) + 3,
    depends_on_sites=True,
)
async def combat(sites: Sites, parameters: Combat) -> Result:
    """Removes each site's shift and scale from features or images, and preserves the effects named in `keep`."""
    released = await release_columns(sites, parameters.features, parameters.mask)
    design, kept = sites.design, slice(1 - len(sites.names))
    scale = design.scale[kept]
    scatter, products, squares = await sites.sum(within_site_products, scale)
    # Least squares on within-site sums gives the slopes of the model with a term for every site.
    within = PooledDesign(design.columns[kept], sites.rows, design.mean[kept], scatter * np.outer(scale, scale))
    fit = least_squares(within, Moments(sites.rows, released.mean, products * scale[:, None], squares))
    residual = np.nan_to_num(fit.variance * fit.df)
    chosen = residual > 1e-13 * squares
    if not chosen.any():
        raise BadInput(f"{parameters.features}: none of the {released.unit} varies within sites and may be released")
    sd = np.sqrt(residual[chosen] / sites.rows)
    reference = Reference(among(released.columns, chosen), fit.estimate[:, chosen], sd)
    shifts = await sites.sum(squared_shifts, chosen, reference.columns, reference.coefficients, sd)
    await sites.each(harmonise)

    result = harmonised.summary(released, reference, within.names, np.sqrt(shifts / sites.rows))
    if sites.rows > sites.people:
        result.warnings.append("Some people have several visits, which ComBat treats as independent.")
    preserving = f", preserving the effects of {parameters.keep}" if len(within.columns) > 1 else ""
    result.methods = (
        f"We harmonised {parameters.features} ({len(sd):,} {released.unit}) across {len(sites.names)} sites "
        f"({sites.people:,} people) by ComBat with parametric empirical Bayes priors (Johnson et al., 2007; Fortin et "
        f"al., 2018){preserving}. Sites released only masked sums, whose totals give the pooled model. Each site then "
        "estimated and removed its own shift and scale, and kept the harmonised values."
    )
    inputs = [parameters.features, *parse_formula(parameters.keep).variables()]
    settings = {"features": parameters.features, "keep": parameters.keep}
    return SavedModel.of(sites, "combat", inputs, vars(reference), settings).attach_to(result)


def predict(model: SavedModel, new: NewData) -> Result:
    """Move one new site to the saved reference. Its own effects are estimated from all of `new`."""
    if len(new) < FEWEST_NEW_SUBJECTS:
        raise BadInput(
            f"a new site's effects are estimated from its subjects, so give at least {FEWEST_NEW_SUBJECTS} "
            f"with complete data, not {len(new)}"
        )
    name, reference = model.settings["features"], Reference(**model.arrays)
    terms = design_columns(parse_formula(model.settings["keep"]).terms, True, levels_of(model.variables, ()))
    design, values = design_matrix(terms, len(new), new.values), new.matrix(name)
    centred = values[:, reference.columns]
    if not np.isfinite(centred).all():
        row = int(np.isfinite(centred).all(axis=1).argmin())
        raise BadInput(f"{name}: {new.subjects[row]} has values that are not numbers where the model needs them")
    centred -= (mean := centred.mean(axis=0))
    local = Moments(len(new), mean, design.T @ centred, np.einsum("ij,ij->j", centred, centred))
    effects = estimate_site_effects(reference, design, local)
    factor, offsets = effects.removal()
    return harmonised.of_new_site(new.subjects, model.layouts[name], values * factor + design @ offsets, effects)
