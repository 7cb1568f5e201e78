"""Principal component analysis of features or images."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import gammaincc

from computations.arrays import Array
from computations.catalogue.multivariate import components, rare_pairs
from computations.catalogue.multivariate.columns import pool_columns
from computations.catalogue.multivariate.loadings import add_loadings, component_names, component_ticks, scores_table
from computations.cohort import Cohort
from computations.contract import computation, site_step
from computations.figures import Plot, Trace
from computations.parameters import Attachment, Output, Parameters, Uses
from computations.results import Result, Table
from computations.sites import Sites
from computations.variables import Variable


class Pca(Parameters):
    features: Annotated[str, Uses("features", "image")] = Field(description="What is to be decomposed.")
    components: int = Field(ge=1, le=500, description="How many components to find.")
    standardise: bool = Field(False, description="Give every column the variance 1 first, as for mixed units.")
    mask: Attachment = Field(None, description="An image that is non-zero at the voxels to analyse.")
    mask_threshold: float | None = Field(None, description="Analyse the voxels whose pooled mean is above this.")
    output: Output = None

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {self.output: Variable(type="features")} if self.output else {}


@site_step.each("Each subject's scores")
def keep_scores(cohort: Cohort, sd: Array) -> None:
    scores, names = components.scores(cohort, cohort.parameters.features) * sd, component_names("PC", len(sd))
    if cohort.parameters.output:
        cohort.workspace.add_values(cohort.parameters.output, cohort.subjects, scores, names)
    text = "This site's subjects on the pooled components. None of this has left the site."
    cohort.workspace.keep(Result(text, [scores_table(cohort.subjects, names, scores)]))


@computation(
    "pca",
    title="Principal component analysis",
    site_steps=[*components.SITE_STEPS, keep_scores],
    max_rounds=components.MAX_ROUNDS + 1,
)
async def pca(sites: Sites, parameters: Pca) -> Result:
    """Finds the patterns over columns or voxels along which people differ most. Scores stay at the sites."""
    pooled = await pool_columns(sites, parameters.features, parameters.mask, parameters.mask_threshold)
    (pooled,) = await rare_pairs.withhold_rare_pairs(sites, pooled)
    found = await components.principal_components(sites, pooled, parameters.components, parameters.standardise)
    await sites.each(keep_scores, np.sqrt(found.variance))

    count, size = found.loadings.shape
    names, numbers = component_names("PC", count), np.arange(1, count + 1)
    statistic, p = tracy_widom_test(found.variance, float((found.scale**2).sum()), sites.rows, size)
    variance = {"variance": found.variance, "explained": found.explained, "cumulative": found.explained.cumsum()}
    caption = "p asks whether a component exceeds the largest of independent noise, given those before it."
    result = Result(warnings=pooled.warnings())
    columns: dict[str, Any] = {"component": names, **variance, "tracy_widom": statistic, "p": p}
    columns["note"] = np.where(np.isnan(p), "not tested: nothing remains to compare it with", "").tolist()
    result.tables.append(Table("variance", "Explained variance", columns, caption))
    traces = [
        Trace("Component", numbers, 100 * found.explained, "bars"),
        Trace("Cumulative", numbers, 100 * variance["cumulative"]),
    ]
    ticks = component_ticks(count)
    result.figures.append(Plot("Explained variance", traces, "Component", "Variance explained (%)", ticks))
    add_loadings(result, pooled, "loadings", "Loadings", names, found.loadings)
    scaling = np.vstack([pooled.mean, pooled.sd])
    add_loadings(result, pooled, "scaling", "Pooled mean and standard deviation", ["mean", "sd"], scaling, plot=False)
    how = (
        f"the pooled {'correlation' if parameters.standardise else 'covariance'} matrix"
        if size <= components.NARROW
        else "products of the pooled scatter matrix with trial vectors (block Lanczos iteration)"
    )
    result.methods = (
        f"We computed {count} principal components of {parameters.features} ({size:,} {pooled.unit}, "
        f"{'standardised' if parameters.standardise else 'centred'} with pooled statistics) in {sites.people:,} people "
        f"at {len(sites.names)} sites. They explained {found.explained.sum():.1%} of the variance. Sites released only "
        f"masked sums, whose totals give {how}, and kept their subjects' scores. Each component was tested against "
        "independent Gaussian noise of equal variance by the Tracy-Widom law (Johnstone, 2001)."
    )
    return result


def tracy_widom_test(variance: Array, total: float, rows: int, columns: int) -> tuple[Array, Array]:
    """Each eigenvalue as the largest of white noise, once the earlier components are removed.

    The law is approximated by a shifted gamma distribution (Chiani, 2014).
    """
    earlier = np.arange(len(variance))
    n, m = rows - 1 - earlier, columns - earlier
    remaining = total - np.cumsum(variance) + variance
    root_n, root_m = np.sqrt(n - 0.5), np.sqrt(m - 0.5)
    spread = (root_n + root_m) * np.cbrt(1 / root_n + 1 / root_m)
    statistic = np.where(m > 1, (variance / remaining * n * m - (root_n + root_m) ** 2) / spread, np.nan)
    return statistic, gammaincc(46.446, np.maximum(statistic + 9.84801, 0) / 0.186054)
