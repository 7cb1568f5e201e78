"""Parallel ICA (Liu et al., 2009): the sources of two modalities, and the links between their loadings."""

from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from computations.arrays import Array
from computations.catalogue.multivariate import components
from computations.catalogue.multivariate.columns import pool_columns
from computations.catalogue.multivariate.loadings import component_names
from computations.catalogue.networks.ica import genotype_components
from computations.catalogue.networks.ica.coupling import couple, loading_correlations, strongest_links
from computations.catalogue.networks.ica.subject_sources import (
    SITE_STEPS,
    Principal,
    SubjectSources,
    column_components,
    keep_loadings,
)
from computations.cohort import Cohort
from computations.contract import computation, site_step
from computations.errors import BadInput
from computations.figures import Heatmap
from computations.parameters import Attachment, Output, Parameters, Terms, Uses
from computations.results import Result, Table
from computations.sites import Sites
from computations.variables import Variable


class ParallelIca(Parameters):
    x: Annotated[str, Uses("image", "features", "genotypes")] = Field(description="The first modality.")
    y: Annotated[str, Uses("image", "features", "genotypes")] = Field(description="The second modality.")
    components: int = Field(ge=2, le=100, description="How many sources to find in each modality.")
    y_components: int | None = Field(None, ge=2, le=100, description="Another number of sources for y.")
    x_mask: Attachment = Field(None, description="An image that is non-zero at the voxels of x to analyse.")
    y_mask: Attachment = Field(None, description="The same for y.")
    standardise: bool = Field(False, description="Give every column the variance 1 first, as for mixed units.")
    formula: Annotated[str | None, Terms()] = Field(
        None, description="Terms to hold constant in the correlations, such as age + site."
    )
    coupling: float = Field(1, ge=0, le=100, description="The weight of the links; 0 unmixes each modality alone.")
    restarts: int = Field(10, ge=2, le=100, description="The restarts of Infomax from which stability is judged.")
    output: Output = None

    @model_validator(mode="after")
    def _two_modalities(self) -> Self:
        if self.x == self.y:
            raise ValueError("x and y must be different variables")
        return self

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        if variables[self.x].type == variables[self.y].type == "genotypes":
            raise BadInput("only one of x and y may be genotypes")
        for field, name, mask in (("x_mask", self.x, self.x_mask), ("y_mask", self.y, self.y_mask)):
            if mask and variables[name].type != "image":
                raise BadInput(f"{field}: a mask applies only to images, and {name} is not one")

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {f"{self.output}.{side}": Variable(type="features") for side in "xy"} if self.output else {}


@site_step.sum("Sums of products of the two modalities' principal scores, and of the model's terms", once=True)
def score_products(cohort: Cohort, mean: Array, scale: Array) -> Array:
    x, y = (components.scores(cohort, name) for name in (cohort.parameters.x, cohort.parameters.y))
    values = np.hstack([x, y, (cohort.design() - mean) / scale])
    return values.T @ values


@computation(
    "parallel-ica",
    title="Parallel ICA",
    site_steps=[*SITE_STEPS, *genotype_components.SITE_STEPS, score_products],
    max_rounds=2 * components.MAX_ROUNDS + 2,
)
async def parallel_ica(sites: Sites, parameters: ParallelIca) -> Result:
    """Finds the independent sources of two modalities, and the pairs of them that vary together between people."""
    from scipy.special import stdtr

    from computations.catalogue.statistics.estimates import false_discovery

    counts = parameters.components, parameters.y_components or parameters.components
    x_principal = await _principal(sites, parameters.x, counts[0], parameters.x_mask, parameters.standardise)
    y_principal = await _principal(sites, parameters.y, counts[1], parameters.y_mask, parameters.standardise)
    x, y = (SubjectSources.of(sites, principal, parameters.restarts) for principal in (x_principal, y_principal))
    covariance, df = await _score_covariance(sites)

    # Coupling raises the correlations that it is given, so links are tested before it.
    alone = loading_correlations(covariance, x.sources, y.sources)
    p = 2 * stdtr(df, -np.abs(alone) * np.sqrt(df / np.maximum(1 - alone**2, 1e-15)))
    p_fdr = false_discovery(p.ravel()).reshape(p.shape)
    links = strongest_links(alone, p_fdr < 0.05)
    x.sources, y.sources = couple(covariance, x.sources, y.sources, links, parameters.coupling * sites.people)
    r = loading_correlations(covariance, x.sources, y.sources)
    await sites.each(keep_loadings, [(parameters.x, "X", x.sources.mixing), (parameters.y, "Y", y.sources.mixing)])

    x_names, y_names = component_names("X", r.shape[0]), component_names("Y", r.shape[1])
    columns = {"x": np.repeat(x_names, len(y_names)), "y": np.tile(y_names, len(x_names)), "correlation": r}
    columns |= {"uncoupled": alone, "p": p, "p_fdr": p_fdr, "linked": links}
    order = np.argsort(-np.abs(r).ravel(), kind="stable")
    caption = "p is that of the uncoupled correlation, since coupling favours the pairs that it links."
    table = Table("correlations", "Links", {name: values.ravel()[order] for name, values in columns.items()}, caption)
    result = Result(tables=[table], figures=[Heatmap("Links", {"": r}, "Correlation", x_names, y_names)])
    x.add_to(result, "x_components", "X")
    y.add_to(result, "y_components", "Y")
    if sites.rows > sites.people:
        result.warnings.append("Some people have several visits, which the p values treat as independent.")
    held = f", with {parameters.formula} held constant," if parameters.formula else ""
    result.methods = (
        f"We decomposed {parameters.x} and {parameters.y} of {sites.people:,} people at {len(sites.names)} sites into "
        f"{len(x_names)} and {len(y_names)} independent sources, by pooled PCA and Infomax. Correlations between their "
        f"loadings{held} came from masked sums, and were tested with {df} degrees of freedom and the "
        f"Benjamini-Hochberg adjustment. Significant pairs in which each source was the other's strongest partner "
        f"({int(links.sum())}) were then unmixed jointly, with the weight {parameters.coupling:g} on their "
        "correlation. Sites kept their subjects' loadings."
    )
    return result


async def _principal(sites: Sites, name: str, count: int, mask: str | None, standardise: bool) -> Principal:
    if sites.variables[name].type == "genotypes":
        return await genotype_components.genotype_components(sites, name, count)
    return await column_components(sites, await pool_columns(sites, name, mask), count, standardise)


async def _score_covariance(sites: Sites) -> tuple[Array, int]:
    """The covariance of all principal scores given the formula's terms, and the degrees of freedom of a correlation."""
    mean, scale = (sites.design.mean, sites.design.scale) if sites.pooled_design else (np.empty(0), np.empty(0))
    products = await sites.sum(score_products, mean, scale) / (sites.rows - 1)
    size = len(products) - len(mean)
    terms, mixed = products[size:, size:], products[size:, :size]
    covariance = products[:size, :size] - mixed.T @ np.linalg.pinv(terms, 1e-12, hermitian=True) @ mixed
    df = sites.rows - 2 - (int(np.linalg.matrix_rank(terms, 1e-12, hermitian=True)) if terms.size else 0)
    if df < 1:
        raise BadInput("formula: it leaves no degrees of freedom for a correlation; use fewer terms")
    return covariance, df
